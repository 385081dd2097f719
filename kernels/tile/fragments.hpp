// Reading a matrix instruction's operands from shared memory.
//
// `address_of(outer, k)` locates an element, where `outer` is a row of the left operand or a column
// of the right one. In memory either k is contiguous, in packs, or `outer` is. In the first case a
// lane reads only one row of the left operand, which is its `reader_row`.
#pragma once

#include "tile/atom.hpp"

namespace ckprof {

// ldmatrix gives a lane one word, and can transpose only halves of one.
template <class T, bool k_contiguous>
inline constexpr bool by_matrix_load = k_contiguous ? sizeof(T) <= 4 : sizeof(T) == 2;

template <class Layout>
DEVICE int reader_row(uint32 lane) {
  return Layout::quads ? lane % Layout::rows : Layout::lane_row(lane);
}

// Reads a lane's fragments for `steps` instructions, at most `pack` elements at a time.
template <class Layout, int runs, int steps, int pack, class Fragment, class AddressOf>
DEVICE void read_own(Fragment (&fragments)[steps], int outer, AddressOf address_of) {
  using T = typename Layout::Element;
  constexpr int run = Layout::k_per_lane / runs;
  constexpr int piece = smaller(pack, run * steps);
  UNROLL for (int first = 0; first < Layout::k_per_lane; first += run) {
    const int k = Layout::template operand_k<runs, steps>(lane_index(), first);
    Vector<T, run * steps> values{};
    UNROLL for (int i = 0; i < run * steps; i += piece) {
      insert(values, i, load_shared<T, piece>(address_of(outer, k + i)));
    }
    UNROLL for (int step = 0; step < steps; ++step) {
      insert(fragments[step], first, slice<run>(values, step * run));
    }
  }
}

template <class Layout, int pack, bool k_contiguous, int steps, class AddressOf>
DEVICE void read_left(typename Layout::Left (&fragments)[steps], AddressOf address_of) {
  using T = typename Layout::Element;
  constexpr int runs = Layout::left_runs;
  const uint32 lane = lane_index();
  if constexpr (!Layout::quads) {
    read_own<Layout, runs, steps, k_contiguous ? pack : 1>(fragments, reader_row<Layout>(lane),
                                                           address_of);
  } else if constexpr (by_matrix_load<T, k_contiguous>) {
    static_assert(steps == 1 && Target::has_matrix_load);
    const int row = k_contiguous ? reader_row<Layout>(lane) : lane % Layout::rows / 8 * 8;
    const int k = lane / Layout::rows % runs * widest<T> + (k_contiguous ? 0 : lane % 8);
    fragments[0] =
        load_matrices<T, Layout::rows_per_lane * runs, !k_contiguous>(address_of(row, k));
  } else {
    // A lane's runs alternate between its rows.
    constexpr int run = Layout::k_per_lane / runs;
    UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
      Vector<T, Layout::k_per_lane> row[1] = {};
      read_own<Layout, runs, 1, 1>(row, Layout::sum_row(lane, r), address_of);
      UNROLL for (int i = 0; i < runs; ++i) {
        insert(fragments[0], (i * Layout::rows_per_lane + r) * run, slice<run>(row[0], i * run));
      }
    }
  }
}

// Reads right operands whose columns are contiguous in memory. Each read takes `interleaving`
// columns and gives one to each of that many instructions. The columns of their results are then
// interleaved in the same way.
template <class Layout, int interleaving, int count, int steps, class AddressOf>
DEVICE void read_interleaved(typename Layout::Right (&fragments)[count][steps],
                             AddressOf address_of) {
  const int lane = lane_index();
  UNROLL for (int first = 0; first < count; first += interleaving) {
    const int column = first * Layout::columns + interleaving * Layout::right_column(lane);
    UNROLL for (int step = 0; step < steps; ++step) {
      UNROLL for (int i = 0; i < Layout::k_per_lane; ++i) {
        const int k = Layout::template operand_k<Layout::right_runs, steps>(lane, i, step);
        const auto values =
            load_shared<typename Layout::Element, interleaving>(address_of(column, k));
        UNROLL for (int j = 0; j < interleaving; ++j) {
          fragments[first + j][step].set(i, values.get(j));
        }
      }
    }
  }
}

// Reads the right operands of `count` instructions that lie side by side.
template <class Layout, int pack, bool k_contiguous, int interleaving = 1, int count, int steps,
          class AddressOf>
DEVICE void read_right(typename Layout::Right (&fragments)[count][steps], AddressOf address_of) {
  using T = typename Layout::Element;
  constexpr int runs = Layout::right_runs;
  const uint32 lane = lane_index();
  if constexpr (Layout::quads && by_matrix_load<T, k_contiguous>) {
    static_assert(steps == 1 && Target::has_matrix_load);
    constexpr int together = count % 2 ? 1 : 2;
    const int column = lane / 8 / runs % together * Layout::columns + (k_contiguous ? lane % 8 : 0);
    const int k = lane / 8 % runs * widest<T> + (k_contiguous ? 0 : lane % 8);
    UNROLL for (int first = 0; first < count; first += together) {
      const auto all = load_matrices<T, together * runs, !k_contiguous>(
          address_of(first * Layout::columns + column, k));
      UNROLL for (int i = 0; i < together; ++i) {
        fragments[first + i][0] = slice<Layout::k_per_lane>(all, i * Layout::k_per_lane);
      }
    }
  } else if constexpr (k_contiguous) {
    UNROLL for (int i = 0; i < count; ++i) {
      const int column = i * Layout::columns + Layout::right_column(lane);
      read_own<Layout, runs, steps, pack>(fragments[i], column, address_of);
    }
  } else {
    read_interleaved<Layout, interleaving>(fragments, address_of);
  }
}

}  // namespace ckprof
