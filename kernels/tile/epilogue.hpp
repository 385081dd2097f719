// Hands a block's results to a writer: `write(row, column, values)`, with positions inside the tile
// and `CTile::vector` neighbours at most. The values have the type `CTile::Staged`, which is the
// output's own unless the writer has more to compute.
#pragma once

#include "tile/accumulator.hpp"

namespace ckprof {

namespace epilogue {
struct direct {};   // Each lane stores the few neighbouring values that it holds.
struct shuffle {};  // They pass through shared memory, and leave as wide, contiguous stores.
}  // namespace epilogue

// The writer that only stores. An output view has a `tensor`, `row(index)`, the Place of the tile's
// first column in that row, and `columns`, how many of the tile's columns exist.
template <class View>
struct Store {
  const View& view;

  template <class Values>
  DEVICE void operator()(int row, int column, const Values& values) const {
    const auto start = view.row(row);
    store_global(view.tensor, start.offset + column, values, start.valid && column < view.columns);
  }
};

template <class Config, class Writer>
DEVICE void store_direct(const Accumulator<Config>& accumulator, const Writer& write) {
  using Sums = Accumulator<Config>;
  constexpr int run = smaller(Sums::column_run, Config::CTile::vector);
  UNROLL for (int repeat = 0; repeat < Sums::row_repeats; ++repeat) {
    accumulator.template for_each_run<run>(
        repeat, [&](int row, int column, auto sums) INLINE_LAMBDA {
          write(row, column, round_to<typename Config::CTile::Staged>(sums));
        });
  }
}

// Reuses the pipeline's shared memory, for as many bands at a time as fit.
template <class Config, class Writer>
DEVICE void store_shuffled(const Accumulator<Config>& accumulator, const Writer& write) {
  using Sums = Accumulator<Config>;
  using C = typename Config::CTile;
  using T = typename C::Staged;
  constexpr int run = smaller(Sums::column_run, widest<T>);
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
      write(first_row + row, column, load_shared<T, C::vector>(address_of(row, column)));
    }
  }
}

template <class Config, class Writer>
DEVICE void store_tile(const Accumulator<Config>& accumulator, const Writer& write) {
  if constexpr (is_same<typename Config::Epilogue, epilogue::shuffle>) {
    store_shuffled(accumulator, write);
  } else {
    store_direct(accumulator, write);
  }
}

}  // namespace ckprof
