// Appends new keys and values to the KV cache, and applies the rotary embedding to the new keys and
// the queries. Each thread handles two vectors of one row. The two vectors hold both members of
// every pair that the thread rotates, so Q can be rewritten in place.
#pragma once

#include "attention/sequence.hpp"

namespace ckprof {

template <class Config>
struct AppendedRow {
  using Run = Vector<typename Config::Element, Config::run>;
  static constexpr int run = Config::run;

  const Config& config;
  int index, head, row, pair;

  // The two vectors are neighbours, except when the rotation pairs the first half of the head with
  // the second half.
  DEVICE int column(int member, bool rotates) const {
    if constexpr (present<decltype(config.rotary)>) {
      if (!Config::Rotary::interleaved && rotates) return pair * run + member * config.rotary.pairs;
    }
    return (2 * pair + member) * run;
  }

  DEVICE void rotate(Run (&runs)[2], int position) const {
    const auto& rotary = config.rotary;
    const int64 angles = int64{position} * rotary.pairs + pair * run;
    const Run cos = load_global<run>(rotary.cos, angles, true);
    const Run sin = load_global<run>(rotary.sin, angles, true);
    UNROLL for (int i = 0; i < run; ++i) {
      const int first = rotary.interleaved ? 2 * i : i;
      const int second = rotary.interleaved ? first + 1 : first + run;
      const float x = to_float(runs[first / run].get(first % run));
      const float y = to_float(runs[second / run].get(second % run));
      const float c = to_float(cos.get(i)), s = to_float(sin.get(i));
      runs[first / run].set(first % run, from_float<typename Run::Element>(x * c - y * s));
      runs[second / run].set(second % run, from_float<typename Run::Element>(y * c + x * s));
    }
  }

  // Columns are contiguous, except in a column-major V. For that layout, `run` is 1.
  template <bool may_rotate, class Part>
  DEVICE void move(const Part& part, int64 from, int64 to, int position) const {
    bool rotates = false;
    if constexpr (may_rotate) rotates = pair * run < config.rotary.pairs;
    Run runs[2];
    UNROLL for (int member = 0; member < 2; ++member) {
      const int at = column(member, rotates);
      runs[member] = load_global<run>(part.from.data, from + at * part.from_step, at < part.width);
    }
    if constexpr (may_rotate) {
      if (rotates) rotate(runs, position);
    }
    UNROLL for (int member = 0; member < 2; ++member) {
      const int at = column(member, rotates);
      store_global(part.to.data, to + at * part.to_step, runs[member], at < part.width);
    }
  }

  template <bool may_rotate, class Part>
  DEVICE void append(const Part& part) const {
    const Sequence<Config> sequence(config, index);
    const int key = sequence.keys - config.new_keys + row;
    if (key < 0) return;
    int entry = sequence.batch, cache_row = sequence.first_key + key;
    if constexpr (present<decltype(config.block_table)>) {
      const int64 slot = int64{index} * config.pages + key / config.page_size;
      entry = load_global<1>(config.block_table, slot, true).get(0);
      cache_row = key % config.page_size;
    } else if constexpr (present<decltype(config.cache_batch_idx)>) {
      entry = load_global<1>(config.cache_batch_idx, index, true).get(0);
    }
    // The caller supplies the tables, so an invalid entry must not cause an out-of-bounds write.
    if (!inside(entry, config.entries)) return;
    move<may_rotate>(part, row_offset(part.from, index, head, row),
                     row_offset(part.to, entry, head, cache_row), key);
  }

  // Without a mask, every query has the position of the first new key.
  DEVICE void rotate_query() const {
    const Sequence<Config> sequence(config, index);
    if (row >= sequence.queries) return;
    const int64 offset = row_offset(config.q.to, sequence.batch, head, sequence.first_query + row);
    const int first = larger(sequence.keys - config.new_keys, 0);
    move<true>(config.q, offset, offset, first + row * Sequence<Config>::masked);
  }
};

// Each of Q, K and V that has to be written gets its own range of blocks.
template <class Config>
DEVICE void append_and_rotate(const Config& config) {
  const auto with_thread_row = [&](const auto& part, auto visit) {
    int64 rest = int64{block_index() - part.first_block} * Config::threads + thread_index();
    if (rest < 0 || rest >= part.threads) return;
    const int pair = rest % part.pairs, row = (rest /= part.pairs) % part.rows;
    const int head = (rest /= part.rows) % part.heads, index = rest / part.heads;
    visit(AppendedRow<Config>{config, index, head, row, pair});
  };
  constexpr bool rotates = present<decltype(config.rotary)>;
  if constexpr (rotates) with_thread_row(config.q, [&](const auto& row) { row.rotate_query(); });
  if constexpr (present<decltype(config.k)>) {
    with_thread_row(config.k, [&](const auto& row) { row.template append<rotates>(config.k); });
    with_thread_row(config.v, [&](const auto& row) { row.template append<false>(config.v); });
  }
}

}  // namespace ckprof
