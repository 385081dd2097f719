// Attention's forward loop with the `interleaved` scheduler, for AMD's waves, which issue in order.
// The products lag each other by one step, so that the softmax between them always has matrix
// instructions to hide behind. A step has two phases:
//
//   Phase    Matrix unit        Vector unit                Copies
//   scores   S = Q K(j)^T       ends the softmax of j - 1  stores V(j - 1), and loads V(j)
//   output   O += P V(j - 1)    begins the softmax of j    stores K(j + 1), and loads K(j + 2)
//
// Each phase reads one tile of LDS and writes the other, so one stage is enough. Its barrier comes
// a little before its end, and its last matrix instructions cover the next phase's first reads.
#pragma once

#include "attention/piecewise_softmax.hpp"
#include "attention/products.hpp"
#include "attention/views.hpp"
#include "tile/spread.hpp"

namespace ckprof {

// `Loader` is the `RowLoader` of K and V.
template <class Config, class Loader>
class InterleavedAttention {
  using Output = Accumulator<typename Config::OProduct>;
  using Scores = ScoreTile<typename Config::OProduct, Config::step_rows, true>;
  using Layout = typename Scores::Layout;
  using KTile = typename Config::KTile;
  using VTile = typename Config::OProduct::BTile;
  using Queries = Resident<typename Config::OProduct, typename Config::QTile>;
  static constexpr int repeats = Scores::repeats;
  static_assert(Config::stages == 1 && VTile::k_contiguous && Config::max_offset == 0);

 public:
  using Softmax = PiecewiseSoftmax<Layout, Config::rescale_threshold, Config::adds_bias>;

  // The first loads start here, so that reading Q hides their latency.
  DEVICE InterleavedAttention(Loader& loader, int steps)
      : loader_(loader), value_iterator_(loader.iterator), steps_(steps) {
    fetch(loader_.first, loader_.iterator, steps > 0);
    fetch(loader_.second, value_iterator_, steps > 0);
  }

  // `modify(scores)` applies each step's bias and mask. Other waves may still be reading shared
  // memory when this returns.
  template <class Modify>
  DEVICE void run(const Queries& q, Output& o, Softmax (&softmax)[repeats], float scale,
                  Modify modify) {
    if (steps_ <= 0) return;
    block_sync();
    loader_.first.store_to_shared(0);
    fetch(loader_.first, loader_.iterator, steps_ > 1);
    block_sync();
    UNROLL for (int i = 0; i < ahead; ++i) keys_.read(i, 0);

    const auto step = [&](auto has_scores, auto has_output, int left) INLINE_LAMBDA {
      Scores scores;
      scores_phase<has_scores, has_output>(q, o, softmax, scores, left > 0);
      if constexpr (has_scores) modify(scores);
      output_phase<has_scores, has_output>(o, softmax, scale, scores, left > 2);
    };
    step(Constant<true>{}, Constant<false>{}, steps_);
    NO_UNROLL for (int left = steps_ - 1; left > 0; --left) {
      step(Constant<true>{}, Constant<true>{}, left);
    }
    step(Constant<false>{}, Constant<true>{}, 0);
  }

 private:
  // The right operands of a phase, in the order in which it needs them. Each read of LDS gives one
  // block of columns its operands for `Tile::steps` instructions along k.
  template <class Tile, int column_blocks>
  struct Operands {
    static constexpr int reads = Tile::block_k / (Tile::steps * Layout::depth) * column_blocks;
    static constexpr int per_read = Tile::steps * repeats, products = reads * per_read;

    // The swizzle repeats in every panel and after 32 lines. The compiler does not see that, and
    // would keep an address in a register for each read.
    DEVICE void read(int index, int first_column) {
      using Shared = OperandTile<Tile, Tile>;
      int period = index % column_blocks * Layout::columns;
      int panel = index / column_blocks * Tile::steps * Layout::depth;
      const int first_line = first_column + divmod(period, 32);
      const int first_k = divmod(panel, Shared::panel_length);
      const int distance = panel * Shared::panel_bytes + period * 32 * Shared::line_bytes;
      read_right<Layout, Tile::pack, true>(all[index], [&](int column, int k) INLINE_LAMBDA {
        return address_in<Tile>(first_line + column, first_k + k) + distance;
      });
    }

    // `left.at(down, i)` is the left operand of the i-th instruction along k.
    template <class Sums, class Left>
    DEVICE void multiply(int product, Sums& sums, const Left& left) const {
      const int index = product / per_read, down = product % repeats;
      const int step = product / repeats % Tile::steps;
      Layout::multiply(sums[down][index % column_blocks],
                       left.at(down, index / column_blocks * Tile::steps + step),
                       all[index][0][step]);
    }

    typename Layout::Right all[reads][1][Tile::steps] = {};
  };
  using Keys = Operands<KTile, Config::step_rows / Layout::columns>;
  using Values = Operands<VTile, Output::column_repeats>;
  // An operand is read this many reads before it is needed.
  static constexpr int ahead = smaller(2, smaller(Keys::reads, Values::reads));

  // A row of P makes `fragments` left operands. The output phase also has to find the row max, so
  // it completes only the `early` scores, and leaves the exponents of the others.
  static constexpr int fragments = Config::step_rows / Layout::depth;
  static constexpr int per_fragment = Scores::per_row / fragments;
  static constexpr int early = (3 * fragments + 4) / 8 * per_fragment,
                       late = Scores::per_row - early;
  struct Weights {
    typename Layout::Left all[repeats][fragments];
    DEVICE typename Layout::Left at(int down, int index) const { return all[down][index]; }
  };

  template <bool has_scores, bool has_output>
  DEVICE void scores_phase(const Queries& q, const Output& o, Softmax (&softmax)[repeats],
                           Scores& scores, bool refills) {
    const auto product = [&](int i) INLINE_LAMBDA {
      if constexpr (has_scores) keys_.multiply(i, scores.sums, q);
    };
    const auto finish = [&](int down, int i)
                            INLINE_LAMBDA { weigh(softmax[down], down, early + i, early); };
    spread<Keys::products, Keys::products>(product, [&](auto slot) INLINE_LAMBDA {
      if constexpr (has_output) move<Keys, slot>(loader_.second, value_iterator_, refills);
      read_ahead<slot>(keys_, 0, values_, o.first_column());
      if constexpr (has_output) for_share<slot, late, 0, Keys::products - 1>(finish);
    });
    if constexpr (has_output) value_iterator_.advance();
  }

  template <bool has_scores, bool has_output>
  DEVICE void output_phase(Output& o, Softmax (&softmax)[repeats], float scale, Scores& scores,
                           bool refills) {
    const Weights p = weights_;
    const auto product = [&](int i) INLINE_LAMBDA {
      if constexpr (has_output) values_.multiply(i, o.sums, p);
    };
    const auto observe = [&](int down, int i) INLINE_LAMBDA {
      softmax[down].observe(i == 0, scores.at(down, 0, 2 * i), scores.at(down, 0, 2 * i + 1));
    };
    const auto exchange_max = [&](int down, int) INLINE_LAMBDA { softmax[down].exchange_max(); };
    const auto raise_max = [&](int down, int) INLINE_LAMBDA { softmax[down].raise_max(scale); };
    const auto complete = [&](int down, int i) INLINE_LAMBDA {
      exponents_.at(down, 0, i) = softmax[down].exponent(scores.at(down, 0, i), scale);
      weigh(softmax[down], down, i, 0);
    };
    const auto begin = [&](int down, int i) INLINE_LAMBDA {
      const float score = scores.at(down, 0, early + i);
      exponents_.at(down, 0, early + i) = settled(softmax[down].exponent(score, scale));
    };
    spread<Values::products, Values::products>(product, [&](auto slot) INLINE_LAMBDA {
      if constexpr (has_scores) move<Values, slot>(loader_.first, loader_.iterator, refills);
      read_ahead<slot>(values_, o.first_column(), keys_, 0);
      if constexpr (has_scores) {
        constexpr int last = Values::products - 1, exchange = last / 4, raise = 3 * last / 8;
        for_share<slot, Scores::per_row / 2, smaller(1, exchange), exchange>(observe);
        for_share<slot, 1, exchange, exchange>(exchange_max);
        for_share<slot, 1, raise, raise>(raise_max);
        for_share<slot, late, raise, last>(begin);
        for_share<slot, early, raise, last>(complete);
      }
    });
    if constexpr (has_scores) loader_.iterator.advance();
    if constexpr (has_scores && has_output) {
      UNROLL for (int down = 0; down < repeats; ++down) softmax[down].rescale_output(o.sums[down]);
    }
  }

  // Turns an exponent into a weight. A fragment's weights are summed and rounded one piece later,
  // since an exponential's result is not ready at once. The pieces of a phase start at `first`.
  DEVICE void weigh(Softmax& softmax, int down, int i, int first) {
    exponents_.at(down, 0, i) = power_of_two(exponents_.at(down, 0, i));
    const bool is_last = i + 1 == early || i + 1 == Scores::per_row;
    if (i > first) retire(softmax, down, i - 1);
    if (is_last) retire(softmax, down, i);
  }

  DEVICE void retire(Softmax& softmax, int down, int i) {
    softmax.add_weight(exponents_.at(down, 0, i));
    if ((i + 1) % per_fragment) return;
    auto& fragment = weights_.all[down][i / per_fragment];
    fragment = exponents_.operand(down, i / per_fragment);
    settle(fragment);
  }

  // A slot is the gap after one matrix instruction. If `count` pieces of work are spread evenly
  // over the slots from `first` to `last`, this is the first piece of a slot.
  static DEVICE constexpr int first_piece(int slot, int count, int first, int last) {
    return smaller(ceil_div(larger(slot - first, 0) * count, last + 1 - first), count);
  }

  // Calls visit(down, piece) for the pieces of one slot.
  template <int slot, int count, int first, int last, class Visit>
  static DEVICE void for_share(const Visit& visit) {
    constexpr int begin = first_piece(slot, count, first, last);
    constexpr int end = first_piece(slot + 1, count, first, last);
    if constexpr (begin < end) {
      UNROLL for (int i = begin * repeats; i < end * repeats; ++i) visit(i % repeats, i / repeats);
    }
  }

  template <class Phase>
  static constexpr int barrier_slot = (Phase::reads - ahead) * Phase::per_read;

  // The barrier follows this phase's last read, and precedes the first one for the next phase.
  template <int slot, class Phase, class Next>
  static DEVICE void read_ahead(Phase& own, int own_column, Next& next, int next_column) {
    constexpr int index = slot / Phase::per_read + ahead;
    if constexpr (slot == barrier_slot<Phase>) block_sync();
    if constexpr (slot % Phase::per_read == 0 && index < Phase::reads) {
      own.read(index, own_column);
    } else if constexpr (slot % Phase::per_read == 0) {
      next.read(index - Phase::reads, next_column);
    }
  }

  // The stores end well before the barrier, which would otherwise wait for them.
  template <class Phase, int slot, class Copy, class KIterator>
  static DEVICE void move(Copy& copy, const KIterator& iterator, bool exists) {
    constexpr int last = barrier_slot<Phase> * 7 / 8;
    for_each_constant<first_piece(slot + 1, Copy::moves, 0, last),
                      first_piece(slot, Copy::moves, 0, last)>(
        [&](auto i) INLINE_LAMBDA { copy.template move<i>(0, iterator, exists); });
  }

  template <class Copy, class KIterator>
  static DEVICE void fetch(Copy& copy, KIterator& iterator, bool exists) {
    copy.fetch(0, iterator, exists);
    iterator.advance();
  }

  Loader& loader_;  // Its iterator serves K, which runs ahead of V.
  decltype(Loader::iterator) value_iterator_;
  const int steps_;
  Keys keys_;
  Values values_;
  Scores exponents_;
  Weights weights_ = {};
};

}  // namespace ckprof
