// The epilogue hands a block's accumulator to a writer (see tile/concepts.hpp), in vectors of at
// most `CTile::vector` neighbouring columns. The values have the type `CTile::Staged`, which is the
// output's own type unless the writer has more to compute.
#pragma once

#include "tile/accumulator.hpp"
#include "tile/concepts.hpp"

namespace ckprof {

namespace epilogue {
struct direct {};   // Each lane stores the few neighbouring values that it holds.
struct shuffle {};  // They pass through shared memory, and leave as wide, contiguous stores.
}  // namespace epilogue

// The writer that only stores.
template <IsResultView View>
struct Store {
  const View& view;

  template <class Values>
  DEVICE void operator()(int row, int column, const Values& values) const {
    const auto start = view.row(row);
    store_global(view.tensor, start.offset + column, values, start.valid && column < view.columns);
  }
};

// The vectors that `store_tile` gives to its writer.
template <class Config>
using WrittenValues = Vector<typename Config::CTile::Staged,
                             is_same<typename Config::Epilogue, epilogue::shuffle>
                                 ? Config::CTile::vector
                                 : smaller(Accumulator<Config>::column_run, Config::CTile::vector)>;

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

// Reuses the pipeline's shared memory, for as many row blocks at a time as fit.
template <class Config, class Writer>
DEVICE void store_shuffled(const Accumulator<Config>& accumulator, const Writer& write) {
  using Sums = Accumulator<Config>;
  using C = typename Config::CTile;
  using T = typename C::Staged;
  constexpr int run = smaller(Sums::column_run, widest<T>);
  constexpr int rows = C::staged_row_blocks * Sums::row_block_rows;
  constexpr int vectors = rows * Config::BTile::extent / C::vector;
  constexpr int passes = ceil_div(vectors, Config::threads);
  static_assert(Config::BTile::extent * sizeof(T) <= C::staged_row_bytes);
  static_assert(rows * C::staged_row_bytes <= Config::shared_bytes);
  const auto address_of = [](int row, int column) INLINE_LAMBDA {
    return row * C::staged_row_bytes + column * int{sizeof(T)};
  };

  UNROLL for (int first = 0; first < Sums::row_repeats; first += C::staged_row_blocks) {
    const int first_row = first * Sums::row_block_rows;
    block_sync();
    UNROLL for (int repeat = first; repeat < first + C::staged_row_blocks; ++repeat) {
      accumulator.template for_each_run<run>(
          repeat, [&](int row, int column, auto sums) INLINE_LAMBDA {
            store_shared(address_of(row - first_row, column), round_to<T>(sums));
          });
    }
    block_sync();
    const auto visit_pass = [&](int pass, auto visit) INLINE_LAMBDA {
      int row = pass * Config::threads + thread_index();
      if (vectors % Config::threads && row >= vectors) return;
      const int column = divmod(row, Config::BTile::extent / C::vector) * C::vector;
      visit(first_row + row, column, address_of(row, column));
    };
    if constexpr (IsFetchingWriter<Writer, Vector<T, C::vector>>) {
      constexpr int together = smaller(passes & -passes, 8);
      NO_UNROLL for (int pass = 0; pass < passes; pass += together) {
        decltype(write.template fetch<C::vector>(0, 0)) fetched[together] = {};
        UNROLL for (int i = 0; i < together; ++i) {
          visit_pass(pass + i, [&](int row, int column, int) INLINE_LAMBDA {
            fetched[i] = write.template fetch<C::vector>(row, column);
          });
        }
        UNROLL for (int i = 0; i < together; ++i) {
          visit_pass(pass + i, [&](int row, int column, int address) INLINE_LAMBDA {
            write(row, column, load_shared<T, C::vector>(address), fetched[i]);
          });
        }
      }
    } else {
      _Pragma("unroll 4") for (int pass = 0; pass < passes; ++pass) {
        visit_pass(pass, [&](int row, int column, int address) INLINE_LAMBDA {
          write(row, column, load_shared<T, C::vector>(address));
        });
      }
    }
  }
}

template <class Config, IsWriter<WrittenValues<Config>> Writer>
DEVICE void store_tile(const Accumulator<Config>& accumulator, const Writer& write) {
  if constexpr (is_same<typename Config::Epilogue, epilogue::shuffle>) {
    store_shuffled(accumulator, write);
  } else {
    store_direct(accumulator, write);
  }
}

}  // namespace ckprof
