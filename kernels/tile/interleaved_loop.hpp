// The GEMM main loop of the `interleaved` scheduler, for targets whose waves issue in order and
// copy through registers. The matrix unit never waits for a phase of loads, because three steps are
// under way at once. While a wave multiplies one step, it also does the following, in this order
// and evenly spaced among the matrix instructions:
//
//   1. It reads the step's fragments, well before each is needed. It already has the first slice's.
//   2. With one stage, it waits at a barrier until no wave reads that stage any more.
//   3. It stores the next step from its registers, and refills each with the step after that.
//   4. It waits at a barrier, and reads the first slice of the next step.
//
// A store waits only for its own load, which is a whole step old. The loop has no branch: in the
// last two steps its loads are predicated off, so they give zeros that nothing multiplies. Peeling
// those steps off instead makes clang copy the accumulator between them, and spill.
#pragma once

#include "tile/spread.hpp"
#include "tile/wave_multiplier.hpp"

namespace ckprof {

template <class Config, class Loader>
class InterleavedLoop {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  using A = typename Config::ATile;
  using B = typename Config::BTile;
  static_assert(!is_async<Config> && A::k_contiguous && B::k_contiguous && Layout::swapped);
  static_assert(Config::stages * Config::stage_bytes <= Config::shared_bytes);

 public:
  DEVICE InterleavedLoop(Loader& loader, Sums& accumulator)
      : loader_(loader), accumulator_(accumulator) {}

  // Other waves may still be reading shared memory when this returns.
  DEVICE void run(int steps) {
    loader_.fetch_if(steps > 0);
    // These loads must keep the loop's order, or the compiler makes the loop wait for newer ones.
    for_each_constant<Loader::moves>([&](auto index) INLINE_LAMBDA {
      loader_.template move<decltype(index)::value>(0, steps > 1);
      schedule_barrier();
    });
    loader_.iterator.advance();
    block_sync();
    UNROLL for (int i = 0; i < slice_reads; ++i) read(first_, 0, i);
    // Otherwise scalar loads may still be in flight, and every step would start with a full wait.
    settle(first_.left[rows - 1][per_read - 1]);
    NO_UNROLL for (int left = steps; left > 0; --left) step(left > 2);
  }

 private:
  // A slice is the part of a step along k that one read of each fragment covers.
  static constexpr int per_read = Config::steps_per_read, slice_depth = per_read * Layout::depth;
  static constexpr int slices = Config::block_k / slice_depth;
  static constexpr int rows = Sums::row_repeats, columns = Sums::column_repeats;
  static constexpr int slice_reads = rows + columns, slice_products = per_read * rows * columns;
  static constexpr bool guarded =
      Target::guards_subnormals && is_same<typename Layout::Element, fp16>;

  // These number the slots of a step. Before a barrier and after the last read, some slots stay
  // empty, so that matrix instructions cover the latency of shared memory.
  static constexpr int pause = ceil_div(slices * slice_reads + Loader::moves, 16);
  // The first reads are thinned out, to about the pace at which the products free their registers.
  static constexpr int reads = (slices - 1) * slice_reads;
  static constexpr int reads_end = larger(reads, (slices - 1) * (Loader::moves + slice_reads) / 2);
  static constexpr int read_barrier = Config::stages == 1 ? reads_end + pause : -1;
  static constexpr int first_move = Config::stages == 1 ? read_barrier + 2 : reads_end;
  static constexpr int moves_end = first_move + Loader::moves;
  static constexpr int write_barrier = moves_end + pause;
  static constexpr int slots = write_barrier + 1 + slice_reads + pause;

  struct Slice {
    typename Layout::Left left[rows][per_read];
    typename Layout::Right right[columns][per_read];
  };

  DEVICE void step(bool refills) {
    Slice all[slices] = {first_};
    const int next_stage = Config::stages - 1 - stage_;
    const auto product = [&](int i) INLINE_LAMBDA {
      multiply(all[i / slice_products], i % slice_products);
    };
    spread<slices * slice_products, slots>(product, [&](auto constant) INLINE_LAMBDA {
      constexpr int slot = decltype(constant)::value;
      if constexpr (slot < reads_end) {
        constexpr int i = ceil_div(slot * reads, reads_end), slice = 1 + i / slice_reads;
        if constexpr (i < ceil_div((slot + 1) * reads, reads_end)) {
          read(all[slice], slice * slice_depth, i % slice_reads);
        }
      } else if constexpr (slot == read_barrier) {
        block_sync();
      } else if constexpr (slot >= first_move && slot < moves_end) {
        loader_.template move<slot - first_move>(next_stage, refills);
      } else if constexpr (slot == write_barrier) {
        block_sync();
        stage_ = next_stage;
      } else if constexpr (slot > write_barrier && slot <= write_barrier + slice_reads) {
        read(first_, 0, slot - write_barrier - 1);
      }
    });
    loader_.iterator.advance();
  }

  // Reads one fragment of a slice, in the order in which the products need them.
  DEVICE void read(Slice& slice, int first_k, int index) const {
    const int base = Config::stages == 1 ? 0 : stage_ * Config::stage_bytes;
    if (index == 0 || index > columns) {
      const int down = larger(index - columns, 0);
      read_left<Layout, A::pack, true>(slice.left[down], [&](int row, int k) INLINE_LAMBDA {
        return base +
               OperandTile<Config, A>::address_of(accumulator_.first_row(down) + row, first_k + k);
      });
    } else {
      const int column = accumulator_.first_column() + (index - 1) * Layout::columns +
                         Layout::right_column(lane_index());
      read_own<Layout, Layout::right_runs, per_read, B::pack>(
          slice.right[index - 1], column, [&](int outer, int k) INLINE_LAMBDA {
            return base + OperandTile<Config, B>::address_of(outer, first_k + k);
          });
    }
  }

  DEVICE void multiply(Slice& slice, int index) {
    const int across = index % columns, i = index / columns % per_read;
    const int down = index / columns / per_read;
    auto& sums = accumulator_.sums;
    if constexpr (guarded) {
      if (index == 0) take_out_subnormals(slice.right, slice.left, sums);
      multiply_add_flushing(slice.right[across][i], slice.left[down][i], sums[down][across]);
    } else {
      Layout::multiply(sums[down][across], slice.left[down][i], slice.right[across][i]);
    }
  }

  Loader& loader_;
  Sums& accumulator_;
  Slice first_ = {};
  int stage_ = 0;
};

}  // namespace ckprof
