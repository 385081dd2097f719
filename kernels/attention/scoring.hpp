// Everything that modifies the scores between the two products: the soft cap, the bias, the mask
// and dropout. The rows of a `ScoreTile` may be queries and its columns keys, or the other way
// round.
#pragma once

#include "attention/philox.hpp"
#include "attention/products.hpp"
#include "attention/softmax.hpp"
#include "attention/views.hpp"

namespace ckprof {

// The query or key that a row of scores belongs to, and the head of Q.
struct ScoreRow {
  int index, head;
};

template <int N, class T, class Offset>
DEVICE Vector<float, N> load_bias(const Global<T>& bias, Offset offset, bool valid) {
  return widen(load_global<N>(bias, offset, valid));
}

// A boolean mask is read as bytes, because only 0 and 1 are valid values of a `bool`.
template <int N, class Offset>
DEVICE Vector<float, N> load_bias(const Global<bool>& mask, Offset offset, bool valid) {
  const Global<uint8> bytes{reinterpret_cast<uint8*>(mask.data), mask.size};
  const auto kept = load_global<N>(bytes, offset, valid);
  Vector<float, N> bias;
  UNROLL for (int i = 0; i < N; ++i) bias.set(i, kept.get(i) ? 0 : -infinity);
  return bias;
}

template <class Config, class Scores>
struct ScoreModifiers {
  using Layout = typename Scores::Layout;
  static constexpr bool of_keys = Config::rows_are_keys;
  static constexpr bool drops = present<decltype(Config::dropout)>;
  // True if the scores stay in natural units instead of base 2. `OnlineSoftmax` says why.
  static constexpr bool natural = Config::adds_bias;

  const Config& config;
  const Sequence<Config>& sequence;
  const int sequence_index;
  const typename Scores::Rows& rows;
  const float scale_log2 = config.scale_log2;

  // The positive factor that still has to be applied to the scores before exponentiation.
  DEVICE float scale() const { return Config::scales_early ? 1 : scale_log2; }

  // Applies the scale and the soft cap to one product, if the scores are scaled early.
  DEVICE float scaled(float product) const {
    constexpr float unit = natural ? ln_2 : 1;
    if constexpr (present<decltype(config.cap)>) {
      // tanh(x) = 1 - 2 / (1 + e^2x), which is right at both infinities.
      const float power = power_of_two(product * (scale_log2 * config.cap.twice_inverse));
      const float cap = config.cap.log2 * unit;
      return cap - 2 * cap * reciprocal(1 + power);
    } else {
      return product * (scale_log2 * unit);
    }
  }

  // `row_of(row)` returns the `ScoreRow` of a row of the block's tile.
  template <class RowOf>
  DEVICE void apply_bias(Scores& scores, int first_column, RowOf row_of) const {
    if constexpr (Config::scales_early) {
      Scores::for_each_row(rows, [&](int row, int down, int r) INLINE_LAMBDA {
        const auto bias = bias_of(row_of(row), first_column);
        UNROLL for (int i = 0; i < Scores::per_row; ++i) {
          scores.at(down, r, i) = scaled(scores.at(down, r, i)) + bias(Scores::column(i));
        }
      });
    }
  }

  // Adds the bias, and sets masked scores to minus infinity. All rows lie in `row_range`.
  // With `out_of_line`, the masking is moved aside, so that a step without it takes no branch.
  template <bool out_of_line = false, class RowOf>
  DEVICE void apply_bias_and_mask(Scores& scores, Range row_range, int first_column,
                                  RowOf row_of) const {
    apply_bias(scores, first_column, row_of);
    if constexpr (Sequence<Config>::masked || Config::padded_rows) {
      const Range columns = {first_column, first_column + Config::step_rows};
      if (of_keys ? columns.end <= sequence.queries && sequence.is_unmasked(columns, row_range)
          : out_of_line ? __builtin_expect(sequence.is_unmasked(row_range, columns), true)
                        : sequence.is_unmasked(row_range, columns)) {
        return;
      }
      Scores::for_each_row(rows, [&](int row, int down, int r) INLINE_LAMBDA {
        const Range one = {row_of(row).index, row_of(row).index + 1};
        const Range seen = of_keys ? sequence.visible_queries(one) : sequence.visible_keys(one);
        const int first = seen.first - first_column, count = larger(seen.end - seen.first, 0);
        const int sinks = sequence.visible_sinks(one) - first_column;
        UNROLL for (int i = 0; i < Scores::per_row; ++i) {
          float& score = scores.at(down, r, i);
          const bool is_sink = Sequence<Config>::has_sinks && !of_keys && Scores::column(i) < sinks;
          score = inside(Scores::column(i) - first, count) || is_sink ? score : -infinity;
        }
      });
    }
  }

  // Replaces each dropped element of P by `dropped(element)`. All rows must belong to one head. One
  // lane computes each square of the dropout mask, and the others fetch its bits by a shuffle.
  template <class Dropped>
  DEVICE void drop(Scores& weights, int head, int first_row, int first_column,
                   Dropped dropped) const {
    constexpr int squares_down = Layout::rows / 4, span = Target::wave_size / squares_down * 4;
    constexpr int each = span / Scores::groups, piece = smaller(Scores::run, 4);
    static_assert(each % Scores::run == 0);
    const uint32 lane = lane_index();
    UNROLL for (int down = 0; down < Scores::repeats; ++down) {
      UNROLL for (int first = 0; first < Scores::per_row; first += each) {
        const int top = first_row + rows.first_row(down) + lane % squares_down * 4;
        const int left = first_column + first * Scores::groups + lane / squares_down * 4;
        const uint32 square = kept_in_square(config.dropout, sequence_index, head,
                                             of_keys ? left : top, of_keys ? top : left);
        UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
          UNROLL for (int i = 0; i < smaller(each, Scores::per_row - first); i += piece) {
            const uint32 row = Layout::sum_row(lane, r), column = Scores::column(i);
            const uint32 kept = from_lane(square, column / 4 * squares_down + row / 4) >>
                                (of_keys ? column % 4 * 4 + row % 4 : row % 4 * 4 + column % 4);
            UNROLL for (int j = 0; j < piece; ++j) {
              float& weight = weights.at(down, r, first + i + j);
              weight = kept >> (of_keys ? 4 * j : j) & 1 ? weight : dropped(weight);
            }
          }
        }
      }
    }
  }

  // Replaces an element of dP by that of dS. An element of P that dropout has negated becomes zero.
  DEVICE void differentiate(float& p, float& dp, float delta) const {
    if constexpr (drops) {
      dp = p * (p < 0 ? delta : dp * config.gain - delta);
      p = p < 0 ? 0 : p;
    } else {
      dp = p * (dp - delta);
    }
  }

  // If several waves hold the same scores, only the first stores them.
  template <class Strides, class RowOf>
  DEVICE void store(Scores& scores, const Strides& tensor, int first_column, RowOf row_of) const {
    using T = typename decltype(tensor.data)::Element;
    if (rows.first_column() > 0) return;
    Scores::for_each_row(rows, [&](int row, int down, int r) INLINE_LAMBDA {
      UNROLL for (int i = 0; i < Scores::per_row; ++i) {
        const auto where = locate_pair(tensor, row_of(row), first_column + Scores::column(i));
        const Vector<float, 1> score = {{scores.at(down, r, i)}};
        store_global(tensor.data, where.offset, round_to<T>(score), where.valid);
      }
    });
  }

 private:
  // Locates an element of a tensor that is indexed by query and key, such as the bias.
  template <class Strides>
  DEVICE auto locate_pair(const Strides& tensor, ScoreRow row, int column) const {
    const int query = of_keys ? column : row.index, key = of_keys ? row.index : column;
    auto where = locate_row<Config>(tensor, sequence_index, row.head, 0, query, sequence.queries);
    where.offset += key;
    where.valid &= !Config::padded_rows || key < sequence.keys;
    return where;
  }

  // Returns a function that maps a column of the tile to its bias, in the units of the scores.
  DEVICE auto bias_of(ScoreRow row, int first_column) const {
    if constexpr (present<decltype(config.bias)>) {
      return [this, row, first_column](int column) INLINE_LAMBDA {
        const auto where = locate_pair(config.bias, row, first_column + column);
        return load_bias<1>(config.bias.data, where.offset, where.valid).get(0);
      };
    } else if constexpr (present<decltype(config.alibi)>) {
      const auto& alibi = config.alibi;
      const int64 index = int64{sequence_index} * alibi.batch_stride + row.head;
      const float slope = -log2_e * load_global<1>(alibi.slopes, index, true).get(0);
      const int diagonal = alibi.from_bottom ? sequence.keys - sequence.queries : 0;
      const int nearest = row.index + (of_keys ? -diagonal : diagonal) - first_column;
      return [slope, nearest](int column) INLINE_LAMBDA {
        const float distance = nearest - column;
        return slope * maximum(distance, -distance);
      };
    } else {
      return [](int) INLINE_LAMBDA { return -0.0f; };
    }
  }
};

}  // namespace ckprof
