// Both kernels turn [matrices, rows, columns, run] into [matrices, columns, rows, run].
#pragma once

#include "tile/index.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// Calls visit(pass, line, position) for this thread's vectors in `lines` lines of `length`
// elements.
template <class Config, int lines, int length, int vector, class Visit>
DEVICE void for_each_vector(Visit visit) {
  UNROLL for (int pass = 0; pass < ceil_div(lines * length / vector, Config::threads); ++pass) {
    int line = pass * Config::threads + thread_index();
    const int position = divmod(line, length / vector) * vector;
    if (lines * length % (vector * Config::threads) == 0 || line < lines)
      visit(pass, line, position);
  }
}

// Short runs pass through shared memory, so that both reads and writes are contiguous.
template <class Config>
DEVICE void transpose_tiles(const Config& config) {
  using T = typename Config::Element;
  constexpr int run = Config::run, tile_rows = Config::tile_rows,
                tile_columns = Config::tile_columns;
  constexpr int in = Config::source_vector, out = Config::target_vector;
  constexpr int word =
      smaller<int>(out, 4 / sizeof(T));  // The tile's lines are aligned no further.

  int rest = block_index();
  const int64 first_column = int64{divmod(rest, config.column_tiles)} * tile_columns;
  const int64 first_row = int64{divmod(rest, config.row_tiles)} * tile_rows;
  const int rows = smaller<int64>(config.rows - first_row, tile_rows);
  const int columns = smaller<int64>(config.columns - first_column, tile_columns);
  const int64 source = ((rest * config.rows + first_row) * config.columns + first_column) * run;
  const int64 target = ((rest * config.columns + first_column) * config.rows + first_row) * run;
  const auto address_of = [](int column, int position) INLINE_LAMBDA {
    return column * Config::line_bytes + position * int{sizeof(T)};
  };

  Vector<T, in> held[ceil_div(tile_rows * tile_columns * run / in, Config::threads)];
  for_each_vector<Config, tile_rows, tile_columns * run, in>(
      [&](int pass, int row, int position) INLINE_LAMBDA {
        held[pass] = load_global<in>(config.source, source + row * config.columns * run + position,
                                     row < rows && position < columns * run);
      });
  for_each_vector<Config, tile_rows, tile_columns * run, in>(
      [&](int pass, int row, int position) INLINE_LAMBDA {
        UNROLL for (int i = 0; i < in; ++i) {
          int column = position + i;
          const int within = divmod(column, run);
          store_shared(address_of(column, row * run + within), Vector<T, 1>{{held[pass].get(i)}});
        }
      });
  block_sync();
  for_each_vector<Config, tile_columns, tile_rows * run, out>(
      [&](int, int column, int position) INLINE_LAMBDA {
        Vector<T, out> values{};
        UNROLL for (int i = 0; i < out; i += word) {
          insert(values, i, load_shared<T, word>(address_of(column, position + i)));
        }
        store_global(config.target, target + column * config.rows * run + position, values,
                     column < columns && position < rows * run);
      });
}

// Long runs are copied as they are. There is one matrix.
template <class Config>
DEVICE void transpose_runs(const Config& config) {
  constexpr int count = Config::vectors_per_thread, vector = Config::vector;
  const auto target_of = [](int pass) INLINE_LAMBDA {
    return ((int64{block_index()} * count + pass) * Config::threads + thread_index()) * vector;
  };
  Vector<typename Config::Element, vector> held[count];
  UNROLL for (int pass = 0; pass < count; ++pass) {
    const int64 target = target_of(pass), cell = target / config.run;
    const int64 source =
        (cell % config.rows * config.columns + cell / config.rows - cell) * config.run + target;
    held[pass] = load_global<vector>(config.source, source, target < config.target.size);
  }
  UNROLL for (int pass = 0; pass < count; ++pass) {
    store_global(config.target, target_of(pass), held[pass], target_of(pass) < config.target.size);
  }
}

}  // namespace ckprof
