// `gemm_block` for views whose invalid elements must be left out of the sum. The main loop loads
// them as zeros, which gives the same result unless one is multiplied by an infinity or a NaN.
// tile/nan_repair.hpp explains how those results are repaired.
#pragma once

#include "tile/gemm_block.hpp"
#include "tile/nan_repair.hpp"

namespace ckprof {

// The steps are the inner loop, so that a pixel whose channels are all NaN is found early.
template <class Config, class ViewA, class ViewB, class KIterator>
DEVICE float sum_of_valid_products(const ViewA& a, int row, const ViewB& b, int column,
                                   const KIterator& start, int steps) {
  float sum = 0;
  NO_UNROLL for (int k = 0; k < Config::block_k && !is_nan(sum); ++k) {
    const auto in_a = a.cursor(row, k);
    const auto in_b = b.cursor(column, k);
    // `settle` moves the iterator to a vector register. That saves AMD's scalar registers, which
    // are nearly full when the layer's sizes are passed at launch.
    KIterator iterator = start;
    Vector<int32, 1> first_k{{iterator.k}};
    settle(first_k);
    iterator.k = first_k.get(0);
    NO_UNROLL for (int step = 0; step < steps && !is_nan(sum); ++step, iterator.advance()) {
      sum += product_if_valid(a.tensor, a.at(in_a, iterator), b.tensor, b.at(in_b, iterator));
    }
  }
  return sum;
}

// `output` is the view that `write` stores to. Without `has_absent_terms` this is `gemm_block`.
template <class Config, bool has_absent_terms, class ViewA, class ViewB, class KIterator,
          class Output, class Writer>
DEVICE void exact_gemm_block(const ViewA& a, const ViewB& b, const KIterator& iterator, int steps,
                             const Output& output, const Writer& write) {
  if constexpr (has_absent_terms && is_same<SumOf<typename Config::Element>, float>) {
    const auto accumulator = multiply_block<Config>(a, b, iterator, steps);
    const bool needs_repair = in_any_thread(has_non_finite(accumulator));
    store_tile(accumulator, write);
    if (!needs_repair) return;
    constexpr int columns = Config::BTile::extent;
    revisit_results<Config>(Config::ATile::extent * columns, [&](int row) INLINE_LAMBDA {
      const int column = divmod(row, columns);
      const auto start = output.row(row);
      const bool exists = start.valid && column < output.columns;
      if (!is_nan(load_float(output.tensor, start.offset + column, exists))) return;
      const float sum = sum_of_valid_products<Config>(a, row, b, column, iterator, steps);
      write(row, column, round_to<typename Config::CTile::Staged>(Vector<float, 1>{{sum}}));
    });
  } else {
    gemm_block<Config>(a, b, iterator, steps, write);
  }
}

}  // namespace ckprof
