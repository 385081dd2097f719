// The attention reference's indexing of sequences, and its elementwise kernels. None of this code
// is shared with the kernels that the reference checks.
#pragma once

#include "arch/arch.hpp"

namespace ckprof::reference {

template <class T>
DEVICE T read(const Global<T>& tensor, int64 offset, bool exists = true) {
  return load_global<1>(tensor, offset, exists).get(0);
}

// A boolean mask is read as bytes, because only 0 and 1 are valid values of a `bool`.
DEVICE bool read(const Global<bool>& tensor, int64 offset) {
  return read(Global<uint8>{reinterpret_cast<uint8*>(tensor.data), tensor.size}, offset) != 0;
}

template <class T>
DEVICE void write(const Global<T>& tensor, int64 offset, float value) {
  store_global(tensor, offset, Vector<T, 1>{{from_float<T>(value)}}, true);
}

template <class T>
DEVICE T magnitude(T value) {
  return larger(value, -value);
}

template <class Config>
struct Rows {
  const Config& config;
  int number, batch, first_query = 0, queries, first_key = 0, keys;

  DEVICE Rows(const Config& config, int number)
      : config(config),
        number(number),
        batch(config.is_group ? 0 : number),
        queries(config.queries),
        keys(config.keys) {
    if constexpr (present<decltype(config.sequences)>) {
      first_query = read(config.sequences, 4 * number);
      queries = read(config.sequences, 4 * number + 1);
      first_key = read(config.sequences, 4 * number + 2);
      keys = read(config.sequences, 4 * number + 3);
    }
  }

  template <bool of_keys>
  DEVICE int count() const {
    return of_keys ? keys : queries;
  }

  // The row must exist.
  template <bool of_keys, class View>
  DEVICE int64 offset(const View& view, int head, int row, int column) const {
    int entry = batch;
    if constexpr (!of_keys) {
      row += first_query;
    } else if constexpr (present<decltype(config.block_table)>) {
      entry = read(config.block_table, int64{number} * config.pages + row / config.page_size);
      row %= config.page_size;
    } else if constexpr (present<decltype(config.cache_batch_idx)>) {
      entry = read(config.cache_batch_idx, number);
    } else {
      row += first_key;
    }
    return entry * view.batch + head * view.head + row * view.row + column * view.column;
  }

  // Returns zero outside the sequence and the head.
  template <bool of_keys, class View>
  DEVICE float element(const View& view, int head, int row, int column) const {
    const bool exists = row < count<of_keys>() && column < view.width;
    return to_float(read(view.tensor, offset<of_keys>(view, head, exists * row, column), exists));
  }
};

// Calls `visit(rows, head, row, column)` for each element of each sequence.
template <bool of_keys, class Config, class Visit>
DEVICE void for_each_element(const Config& config, int heads, int width, Visit visit) {
  const int longest = of_keys ? config.keys : config.queries;
  const int64 count = int64{config.batch} * heads * longest * width;
  const int64 first = int64{block_index()} * Config::threads + thread_index();
  for (int64 index = first; index < count; index += int64{block_count()} * Config::threads) {
    const Rows<Config> rows(config, index / width / longest / heads);
    const int row = index / width % longest;
    if (row < rows.template count<of_keys>())
      visit(rows, index / width / longest % heads, row, index % width);
  }
}

}  // namespace ckprof::reference

namespace ckprof {

// Copies the sequences' rows. The last `appended` ones come from `fresh`, or are left alone.
template <class Config>
DEVICE void reference_copy(const Config& config) {
  using namespace reference;
  constexpr bool of_keys = Config::of_keys;
  const auto& source = config.source;
  const auto copy = [&](const Rows<Config>& rows, int head, int row, int column) {
    const int old = rows.keys - config.appended;
    const bool is_new = of_keys && row >= old;
    const auto element = [&](int column) {
      if constexpr (present<decltype(config.fresh)>) {
        const auto& fresh = config.fresh;
        if (is_new) {
          return to_float(read(fresh.tensor, rows.number * fresh.batch + head * fresh.head +
                                                 (row - old) * fresh.row + column * fresh.column));
        }
      }
      return rows.template element<of_keys>(source, head, row, column);
    };
    if (is_new && !present<decltype(config.fresh)>) return;
    float value = element(column), slack = 0;
    if constexpr (present<decltype(config.rotary)>) {
      const auto& rotary = config.rotary;
      if ((is_new || !of_keys) && column < 2 * rotary.pairs) {
        const int pair = rotary.interleaved ? column / 2 : column % rotary.pairs;
        const bool is_second = rotary.interleaved ? column % 2 : column >= rotary.pairs;
        const int apart = rotary.interleaved ? 1 : rotary.pairs;
        const float other = is_second ? element(column - apart) : -element(column + apart);
        const int position = of_keys ? row : rotary.queries_advance ? old + row : old;
        const int64 angle = int64{position} * rotary.pairs + pair;
        const double cos = to_float(read(rotary.cos, angle)),
                     sin = to_float(read(rotary.sin, angle));
        slack = 0x1p-22f * (magnitude(value) + magnitude(other));
        value = to_float(from_float<typename Config::Element>(value * cos + other * sin));
      }
    }
    const int64 offset = rows.template offset<of_keys>(source, head, row, column);
    write(config.result, offset, value);
    if constexpr (present<decltype(config.allowed)>) write(config.allowed, offset, slack);
  };
  for_each_element<of_keys>(config, config.tensor_heads, source.width, copy);
}

// Computes delta, each row's sum of dO times O, in the layout of the log-sum-exp.
template <class Config>
DEVICE void reference_deltas(const Config& config) {
  using namespace reference;
  const auto sum = [&](const Rows<Config>& rows, int head, int row, int) {
    double delta = 0;
    for (int column = 0; column < config.o.width; ++column) {
      delta += double{rows.template element<false>(config.o, head, row, column)} *
               rows.template element<false>(config.d_o, head, row, column);
    }
    write(config.deltas, rows.template offset<false>(config.lse, head, row, 0), delta);
  };
  for_each_element<false>(config, config.heads, 1, sum);
}

// Copies a bias, and plants the masks that `AttentionReference` describes.
template <class Config>
DEVICE void reference_plant(const Config& config) {
  using namespace reference;
  const int64 step = int64{block_count()} * Config::threads;
  for (int64 index = int64{block_index()} * Config::threads + thread_index();
       index < config.result.size; index += step) {
    const int64 key = index % config.row_stride, row = index / config.row_stride % config.queries;
    const int phase = config.lowest < 0 ? row % 7 : 0;
    float value = to_float(read(config.source, index));
    if (phase == 3 || (phase == 5 && key % 3 == 0)) value = config.lowest;
    if (phase == 5 && key % 3 == 1) value = -infinity;
    const int band = row / 256 % 2, stripe = key / 128 % 3;
    if (config.sharp && band == 0 && stripe == 1) value = -infinity;
    if (config.sharp && band == 1 && stripe == 0) value = 0;
    write(config.result, index, value);
  }
}

template <class Config>
DEVICE void reference_clear(const Config& config) {
  const int64 step = int64{block_count()} * Config::threads;
  for (int64 index = int64{block_index()} * Config::threads + thread_index();
       index < config.result.size; index += step) {
    reference::write(config.result, index, 0);
    reference::write(config.allowed, index, 0);
  }
}

}  // namespace ckprof
