// The consumer of a GEMM pipeline for instructions that take their operands in registers.
#pragma once

#include "tile/accumulator.hpp"
#include "tile/fragments.hpp"
#include "tile/tile_copy.hpp"

namespace ckprof {

namespace scheduler {
struct intrawave {};    // Each wave mixes its memory instructions in among its matrix ones.
struct interwave {};    // Each wave alternates between the two, and waves overlap each other.
struct interleaved {};  // The mix is placed by hand, and spans steps; see interleaved_loop.hpp.
}  // namespace scheduler

template <class Config>
inline constexpr bool is_interleaved = is_same<typename Config::Scheduler, scheduler::interleaved>;

template <class Config>
struct WaveMultiplier {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  using A = typename Config::ATile;
  using B = typename Config::BTile;
  static constexpr int lag = 0;
  static constexpr int steps = Config::steps_per_read;
  static constexpr int read_depth = steps * Layout::depth;
  static constexpr bool interwave = is_same<typename Config::Scheduler, scheduler::interwave>;

  Sums& accumulator;

  DEVICE void publish() {}
  DEVICE void start(int) {}
  DEVICE void drain() {}

  // Multiplies the whole step, or `depth` values of k from `start` on.
  template <int start = 0, int depth = Config::block_k>
  DEVICE void finish(int stage) {
    const int base = stage * Config::stage_bytes;
    UNROLL for (int first_k = start; first_k < start + depth; first_k += read_depth) {
      typename Layout::Left left[Sums::row_repeats][steps] = {};
      typename Layout::Right right[Sums::column_repeats][steps] = {};
      read_right<Layout, B::pack, B::k_contiguous, Sums::interleaving>(
          right, [&](int column, int k) INLINE_LAMBDA {
            return base + OperandTile<Config, B>::address_of(accumulator.first_column() + column,
                                                             first_k + k);
          });
      UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
        read_left<Layout, A::pack, A::k_contiguous>(left[down], [&](int row, int k) INLINE_LAMBDA {
          return base +
                 OperandTile<Config, A>::address_of(accumulator.first_row(down) + row, first_k + k);
        });
      }
      // Between two of these barriers lie one slice's products and the next slice's reads, which do
      // not depend on each other.
      if (!interwave && first_k > start) interleave<slice_products, slice_reads, 0>();
      schedule_barrier();
      prioritise<1>();
      if constexpr (Target::guards_subnormals && is_same<typename Layout::Element, fp16>) {
        // One vote covers all of these fragments, where `Layout::multiply` would take one each.
        static_assert(Layout::swapped);
        multiply_add_guarded(right, left, accumulator.sums);
      } else {
        UNROLL for (int step = 0; step < steps; ++step) {
          UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
            UNROLL for (int across = 0; across < Sums::column_repeats; ++across) {
              Layout::multiply(accumulator.sums[down][across], left[down][step],
                               right[across][step]);
            }
          }
        }
      }
      prioritise<0>();
    }
  }

 private:
  static constexpr int lane_depth = steps * Layout::k_per_lane;
  static constexpr int slice_products = steps * Sums::row_repeats * Sums::column_repeats;
  static constexpr int slice_reads =
      Sums::row_repeats * lane_depth / A::pack +
      Sums::column_repeats * lane_depth / (B::k_contiguous ? B::pack : Sums::interleaving);

  template <int level>
  static DEVICE void prioritise() {
    if constexpr (interwave) {
      schedule_barrier();
      set_priority<level>();
      schedule_barrier();
    }
  }
};

}  // namespace ckprof
