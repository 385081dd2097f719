// Writes a block's results to a view of global memory.
//
// An output view has a `tensor`, `row(index)`, the Place of the tile's first column in that row,
// and `columns`, how many of the tile's columns exist.
#pragma once

#include "tile/accumulator.hpp"

namespace ckprof {

namespace epilogue {
struct direct {};   // Each lane stores the few neighbouring values that it holds.
struct shuffle {};  // They pass through shared memory, and leave as wide, contiguous stores.
}  // namespace epilogue

template <class View, class Values>
DEVICE void store_run(const View& view, int row, int column, const Values& values) {
  const auto start = view.row(row);
  store_global(view.tensor, start.offset + column, values, start.valid && column < view.columns);
}

template <class Config, class View>
DEVICE void store_direct(const Accumulator<Config>& accumulator, const View& view) {
  using Sums = Accumulator<Config>;
  constexpr int run = smaller(Sums::Layout::column_run, Config::CTile::vector);
  UNROLL for (int repeat = 0; repeat < Sums::row_repeats; ++repeat) {
    accumulator.template for_each_run<run>(
        repeat, [&](int row, int column, auto sums) INLINE_LAMBDA {
          store_run(view, row, column, round_to<typename Config::CTile::Element>(sums));
        });
  }
}

// Reuses the pipeline's shared memory, for as many bands at a time as fit.
template <class Config, class View>
DEVICE void store_shuffled(const Accumulator<Config>& accumulator, const View& view) {
  using Sums = Accumulator<Config>;
  using C = typename Config::CTile;
  using T = typename C::Element;
  constexpr int run = smaller(Sums::Layout::column_run, widest<T>);
  constexpr int rows = C::staged_bands * Sums::band_rows;
  constexpr int vectors = rows * Config::BTile::extent / C::vector;
  const auto address_of = [](int row, int column) INLINE_LAMBDA {
    return row * C::staged_row_bytes + column * int{sizeof(T)};
  };

  UNROLL for (int first = 0; first < Sums::row_repeats; first += C::staged_bands) {
    const int first_row = first * Sums::band_rows;
    block_sync();
    UNROLL for (int repeat = first; repeat < first + C::staged_bands; ++repeat) {
      accumulator.template for_each_run<run>(
          repeat, [&](int row, int column, auto sums) INLINE_LAMBDA {
            store_shared(address_of(row - first_row, column), round_to<T>(sums));
          });
    }
    block_sync();
    _Pragma("unroll 4") for (int pass = 0; pass < ceil_div(vectors, Config::threads); ++pass) {
      int row = pass * Config::threads + thread_index();
      if (vectors % Config::threads && row >= vectors) break;
      const int column = take(row, Config::BTile::extent / C::vector) * C::vector;
      store_run(view, first_row + row, column, load_shared<T, C::vector>(address_of(row, column)));
    }
  }
}

template <class Config, class View>
DEVICE void store_tile(const Accumulator<Config>& accumulator, const View& view) {
  if constexpr (is_same<typename Config::Epilogue, epilogue::shuffle>) {
    store_shuffled(accumulator, view);
  } else {
    store_direct(accumulator, view);
  }
}

}  // namespace ckprof
