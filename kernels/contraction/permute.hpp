// Copies a tensor into another order of its modes. `source` and `target` list the same modes, as
// `rows` and `columns`, each with its own strides.
#pragma once

#include "contraction/modes.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// Calls visit(pass, line, position) for this thread's vectors in a square tile.
template <class Config, int vector, class Visit>
DEVICE void for_each_in_square(Visit visit) {
  UNROLL for (int pass = 0; pass < Config::tile * Config::tile / vector / Config::threads; ++pass) {
    int line = pass * Config::threads + thread_index();
    const int position = divmod(line, Config::tile / vector) * vector;
    visit(pass, line, position);
  }
}

template <class Config, class Side>
DEVICE PredicatedOffset<int64> place_of(const Config& config, const Side& side, int row,
                                        int column) {
  return {offset_along<int64>(side.rows, row) + offset_along<int64>(side.columns, column),
          row < config.rows && column < config.columns};
}

// The source runs along the columns and the target along the rows, so tiles turn in shared memory.
template <class Config>
DEVICE void permute_tiles(const Config& argument) {
  const Config& config = in_place(argument);
  using T = typename Config::Element;
  constexpr int tile = Config::tile, in = Config::Source::vector, out = Config::Target::vector;
  int rest = block_index();
  const int first_row = divmod(rest, ceil_div(config.rows, tile)) * tile,
            first_column = rest * tile;
  const auto address_of = [](int row, int column) INLINE_LAMBDA {
    return row * Config::line_bytes + column * int{sizeof(T)};
  };

  Vector<T, in> held[tile * tile / in / Config::threads];
  for_each_in_square<Config, in>([&](int pass, int row, int column) INLINE_LAMBDA {
    const auto place = place_of(config, config.source, first_row + row, first_column + column);
    held[pass] = load_global<in>(config.source.tensor, place.offset, place.valid);
  });
  for_each_in_square<Config, in>([&](int pass, int row, int column) INLINE_LAMBDA {
    constexpr int piece = smaller(in, Vector<T, in>::per_word);
    UNROLL for (int i = 0; i < in; i += piece) {
      store_shared(address_of(row, column + i), slice<piece>(held[pass], i));
    }
  });
  block_sync();
  for_each_in_square<Config, out>([&](int, int column, int row) INLINE_LAMBDA {
    Vector<T, out> values{};
    UNROLL for (int i = 0; i < out; ++i) {
      values.set(i, load_shared<T, 1>(address_of(row + i, column)).get(0));
    }
    const auto place = place_of(config, config.target, first_row + row, first_column + column);
    store_global(config.target.tensor, place.offset, values, place.valid);
  });
}

// Both run along the columns, which then hold every mode.
template <class Config>
DEVICE void permute_runs(const Config& argument) {
  const Config& config = in_place(argument);
  constexpr int count = Config::vectors_per_thread, vector = Config::Source::vector;
  const auto column_of = [](int pass) INLINE_LAMBDA {
    return ((block_index() * count + pass) * Config::threads + thread_index()) * vector;
  };
  Vector<typename Config::Element, vector> held[count];
  UNROLL for (int pass = 0; pass < count; ++pass) {
    const auto place = place_of(config, config.source, 0, column_of(pass));
    held[pass] = load_global<vector>(config.source.tensor, place.offset, place.valid);
  }
  UNROLL for (int pass = 0; pass < count; ++pass) {
    const auto place = place_of(config, config.target, 0, column_of(pass));
    store_global(config.target.tensor, place.offset, held[pass], place.valid);
  }
}

}  // namespace ckprof
