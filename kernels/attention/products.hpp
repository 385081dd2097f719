// The two matrix products of attention. The first, such as S = Q K^T, reduces over the head
// dimension and gives a wave's scores. The second, such as O += P V, takes those scores as its left
// operand straight from registers.
#pragma once

#include "tile/accumulator.hpp"
#include "tile/fragments.hpp"
#include "tile/tile_copy.hpp"

namespace ckprof {

template <class Tile>
DEVICE int address_in(int outer, int k) {
  return OperandTile<Tile, Tile>::address_of(outer, k);
}

// Columns are distributed over `groups` groups of lanes, `run` columns at a time. Returns the i-th
// column of a group.
template <int groups, int run>
DEVICE int lane_column(uint32 group, uint32 i) {
  return (i / run * groups + group) * run + i % run;
}

// Converts the column of a lane's element from a distribution in runs of `from` to one in runs of
// `to`.
template <int groups, int from, int to>
DEVICE int remap_column(uint32 column) {
  if constexpr (from == to) return column;
  return lane_column<groups, to>(column / from % groups,
                                 column / (from * groups) * from + column % from);
}

// The left operand of the first product, which is the same in every step. If the tile is `held` in
// registers, its shared memory may be reused once this object has been constructed.
template <class Product, class Tile>
class Resident {
  using Rows = Accumulator<Product>;
  using Layout = typename Rows::Layout;
  static constexpr int slice_depth = Tile::steps * Layout::depth;

 public:
  using Slice = typename Layout::Left[Rows::row_repeats][Tile::steps];

  DEVICE explicit Resident(const Rows& rows) : first_row_(rows.first_row(0)) {
    if constexpr (Tile::held) {
      UNROLL for (int k = 0; k < Tile::block_k; k += slice_depth) read(held_[k / slice_depth], k);
    }
  }

  // Calls visit(first k, slice).
  template <class Visit>
  DEVICE void for_each_slice(Visit visit) const {
    UNROLL for (int k = 0; k < Tile::block_k; k += slice_depth) {
      if constexpr (Tile::held) {
        visit(k, held_[k / slice_depth]);
      } else {
        Slice slice = {};
        read(slice, k);
        visit(k, slice);
      }
    }
  }

  // The operand of the index-th instruction along k, if the tile is held.
  DEVICE typename Layout::Left at(int down, int index) const {
    static_assert(Tile::held);
    return held_[index / Tile::steps][down][index % Tile::steps];
  }

 private:
  DEVICE void read(Slice& slice, int first_k) const {
    UNROLL for (int down = 0; down < Rows::row_repeats; ++down) {
      read_left<Layout, Tile::pack, true>(slice[down], [&](int row, int k) INLINE_LAMBDA {
        return address_in<Tile>(first_row_ + down * Rows::row_block_rows + row, first_k + k);
      });
    }
  }

  const int first_row_;
  Slice held_[Tile::held ? Tile::block_k / slice_depth : 1] = {};
};

// A wave's part of S, P or dS. It has the rows of the wave's `Accumulator<Product>`, and all the
// columns of a step.
//
// The first product leaves a lane's columns in runs of `column_run`, but the second product needs
// them in runs of `k_run`. If the two differ, no data moves between lanes. Instead, either the
// lines of the first product's right operand are `reordered` by `source_of` when they are loaded,
// or the second product reads the lines of its right operand in another order.
template <class Product, int columns, bool reordered>
struct ScoreTile {
  using Rows = Accumulator<Product>;
  using Layout = typename Rows::Layout;
  using T = typename Layout::Element;
  static constexpr int repeats = Rows::row_repeats, groups = Layout::lane_groups;
  static constexpr int per_row = columns / groups;
  static constexpr int steps = Product::BTile::steps;
  // On gfx11, and without a matrix unit, each lane needs all of its row.
  static constexpr bool gathers = Layout::k_groups == 1;
  static constexpr int k_run =
      gathers ? Layout::column_run : Layout::k_per_lane / Layout::left_runs * steps;
  static constexpr int run = reordered ? k_run : Layout::column_run;

  static DEVICE int source_of(int line) {
    return remap_column<groups, Layout::column_run, run>(line);
  }

  // Returns the column of this lane's i-th element, which is the same in each row.
  static DEVICE int column(int i) {
    return lane_column<groups, run>(Layout::lane_group(lane_index()), 0) +
           lane_column<groups, run>(0, i);
  }

  DEVICE float& at(int down, int r, int i) {
    constexpr int each = Layout::columns_per_lane;
    return sums[down][i / each].words[r * each + i % each];
  }

  // Calls visit(row in the block's tile, down, r) for each of this lane's rows.
  template <class Visit>
  static DEVICE void for_each_row(const Rows& rows, Visit visit) {
    UNROLL for (int down = 0; down < repeats; ++down) {
      UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
        visit(rows.first_row(down) + Layout::sum_row(lane_index(), r), down, r);
      }
    }
  }

  // The first product: this += left * Right^T.
  template <class Right, class Left>
  DEVICE void multiply(const Left& left, int stage_address) {
    constexpr int count = columns / Layout::columns;
    constexpr int together = read_together(count, Right::steps);
    left.for_each_slice([&](int first_k, const auto& slice) INLINE_LAMBDA {
      UNROLL for (int across = 0; across < count; across += together) {
        typename Layout::Right right[together][Right::steps] = {};
        read_right<Layout, Right::pack, true>(right, [&](int column, int k) INLINE_LAMBDA {
          return stage_address + address_in<Right>(across * Layout::columns + column, first_k + k);
        });
        multiply_all(sums, across, slice, right);
      }
    });
  }

  // The second product: results += this * Results::BTile.
  template <class Results>
  DEVICE void add_product_to(Accumulator<Results>& results, int stage_address) {
    using Right = typename Results::BTile;
    constexpr int count = Accumulator<Results>::column_repeats,
                  interleaving = Accumulator<Results>::interleaving;
    constexpr int together = larger(read_together(count, steps), interleaving);
    UNROLL for (int first = 0; first < columns / Layout::depth; first += steps) {
      typename Layout::Left left[repeats][steps];
      UNROLL for (int down = 0; down < repeats; ++down) {
        UNROLL for (int step = 0; step < steps; ++step) {
          left[down][step] = operand(down, first + step);
        }
      }
      UNROLL for (int across = 0; across < count; across += together) {
        typename Layout::Right right[together][steps] = {};
        read_right<Layout, Right::pack, Right::k_contiguous, interleaving>(
            right, [&](int column, int k) INLINE_LAMBDA {
              return stage_address +
                     address_in<Right>(results.first_column() + across * Layout::columns + column,
                                       line_of(first * Layout::depth) + line_of(k));
            });
        multiply_all(results.sums, across, left, right);
      }
    }
  }

  // Rounds the scores that form the left operand of the index-th instruction along k.
  DEVICE typename Layout::Left operand(int down, int index) {
    constexpr int per_lane = Layout::depth / groups, piece = per_lane / Layout::left_runs;
    Vector<float, per_lane * Layout::rows_per_lane> exact;
    UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
      UNROLL for (int i = 0; i < per_lane; ++i) {
        // A lane's runs alternate between its rows.
        const int position = (i / piece * Layout::rows_per_lane + r) * piece + i % piece;
        exact.set(position, at(down, r, index * per_lane + i));
      }
    }
    if constexpr (gathers) {
      return gathered(round_to<T, true>(exact));
    } else if constexpr (sizeof(T) == 1) {
      typename Layout::Left rounded;
      UNROLL for (int i = 0; i < rounded.size; i += 4) {
        insert(rounded, i, pack_in_range<T>(slice<4>(exact, i)));
      }
      return rounded;
    } else {
      return round_to<T, true>(exact);
    }
  }

  typename Layout::Sums sums[repeats][columns / Layout::columns] = {};

 private:
  static DEVICE int line_of(int k) { return remap_column<groups, k_run, run>(k); }

  // The number of right operands to read at once: what one ldmatrix gives, or else up to 16
  // registers' worth.
  static DEVICE constexpr int read_together(int count, int steps) {
    const int most = Layout::quads ? 2 : 64 / (steps * sizeof(typename Layout::Right));
    return smaller(count & -count, most);
  }

  // The scheduling barrier lets the compiler overlap these products with the next reads only. That
  // limits the registers that it spends on reading ahead.
  template <class Sums, class Left, class Right, int together, int count>
  static DEVICE void multiply_all(Sums& sums, int across, const Left& left,
                                  const Right (&right)[together][count]) {
    schedule_barrier();
    UNROLL for (int step = 0; step < count; ++step) {
      UNROLL for (int down = 0; down < repeats; ++down) {
        UNROLL for (int i = 0; i < together; ++i) {
          Layout::multiply(sums[down][across + i], left[down][step], right[i][step]);
          // The compiler would move plain multiply-adds across the barriers.
          if constexpr (!Layout::swapped) settle(sums[down][across + i]);
        }
      }
    }
  }

  template <int per_lane>
  static DEVICE typename Layout::Left gathered(const Vector<T, per_lane>& part) {
    constexpr int words = Vector<T, per_lane>::word_count;
    const int lane = lane_index(), group = Layout::lane_group(lane);
    Vector<uint32, groups * words> all;
    UNROLL for (int i = 0; i < words; ++i) {
      const uint32 word = bit_cast<uint32>(part.words[i]);
      if constexpr (Layout::swapped) {
        const uint32 other = from_lane_xor<Layout::lane_rows>(word);
        all.set(i, group ? other : word);
        all.set(words + i, group ? word : other);
      } else {
        UNROLL for (int g = 0; g < groups; ++g) {
          all.set(g * words + i, from_lane(word, lane - group + g));
        }
      }
    }
    return bit_cast<typename Layout::Left>(all);
  }
};

}  // namespace ckprof
