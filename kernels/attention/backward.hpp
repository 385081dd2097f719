// Attention backward, which computes the scores again. A block owns a tile of one side and streams
// the other side past it.
//
// If it owns keys, it gives their dK and dV, summed over the heads of Q that share them, and may
// add its part of dQ with atomics. If it owns queries, it gives their dQ. Either way the own side
// is the rows of the scores, so that the weights and their gradients stay in registers.
#pragma once

#include "attention/rows.hpp"
#include "attention/scoring.hpp"
#include "tile/split_k.hpp"
#include "tile/wave_multiplier.hpp"

namespace ckprof {

// Round the same tiles of one head after another, each time from `start`.
template <int step_rows>
struct HeadIterator {
  Range rows;
  int start, head, first;

  DEVICE void advance() {
    first += step_rows;
    if (first == rows.end) first = rows.first;
    head += first == start;
  }
};

// The numbers that `prepare_gradients` leaves for each query. Those of columns come with each
// step, through shared memory, and those of rows stay in registers.
template <class Config, class Scores>
class Statistics {
  using Tile = typename Config::StatisticsTile;
  static constexpr int rows_per_lane = Scores::Layout::rows_per_lane;

 public:
  template <class View>
  static DEVICE auto copy(const View& view) {
    if constexpr (Config::rows_are_keys) {
      return copy_of<Tile>(view);
    } else {
      return NoCopy{};
    }
  }

  template <class Locate>
  DEVICE Statistics(const Config& config, const typename Scores::Rows& rows, Locate locate) {
    if constexpr (!Config::rows_are_keys) {
      Scores::for_each_row(rows, [&](int row, int down, int r) INLINE_LAMBDA {
        const auto place = locate(config.statistics, row);
        of_rows_[down][r] =
            load_global<Tile::block_k>(config.statistics.data, place.offset, place.valid);
      });
    }
  }

  // Calls visit(down, r, i, statistic) for each of this lane's scores.
  template <int which, class Visit>
  DEVICE void for_each(int stage_address, Visit visit) const {
    UNROLL for (int i = 0; i < Scores::per_row; ++i) {
      float of_column = 0;
      if constexpr (Config::rows_are_keys) {
        of_column =
            load_shared<float, 1>(stage_address + address_in<Tile>(Scores::column(i), which))
                .get(0);
      }
      UNROLL for (int down = 0; down < Scores::repeats; ++down) {
        UNROLL for (int r = 0; r < rows_per_lane; ++r) {
          visit(down, r, i, Config::rows_are_keys ? of_column : of_rows_[down][r].get(which));
        }
      }
    }
  }

 private:
  Vector<float, Tile::block_k> of_rows_[Scores::repeats][rows_per_lane] = {};
};

// The rows of dQ are the columns of the scores, so dS goes there through shared memory.
template <class Tile, class Scores>
DEVICE void share_scores(Scores& d_scores, const typename Scores::Rows& rows) {
  constexpr int run = Tile::k_contiguous ? 1 : Scores::run;
  if (rows.first_column() > 0) return;
  Scores::for_each_row(rows, [&](int key, int down, int r) INLINE_LAMBDA {
    UNROLL for (int first = 0; first < Scores::per_row; first += run) {
      Vector<float, run> values;
      UNROLL for (int i = 0; i < run; ++i) values.set(i, d_scores.at(down, r, first + i));
      store_shared(address_in<Tile>(Scores::column(first), key),
                   round_to<typename Scores::T, true>(values));
    }
  });
}

// dQ += dS K, by as many waves as can share it.
template <class Config, class Locate>
DEVICE void add_query_gradient(const Config& config, Locate locate) {
  using Product = typename Config::DqProduct;
  constexpr int waves = Product::waves_m * Product::waves_n;
  block_sync();
  Accumulator<Product> dq;
  if (waves * Target::wave_size < Config::threads && dq.wave >= waves) return;
  WaveMultiplier<Product>{dq}.finish(0);
  if constexpr (!Accumulator<Product>::Layout::swapped) {
    UNROLL for (auto& band : dq.sums) { UNROLL for (auto& sums : band) settle(sums); }
  }
  UNROLL for (int down = 0; down < Accumulator<Product>::row_repeats; ++down) {
    dq.template for_each_run<smaller(Accumulator<Product>::column_run, 4)>(
        down, [&](int query, int column, const auto& sums) INLINE_LAMBDA {
          const auto place = locate(query);
          const typename Config::Offset offset = place.offset + column_offset(config.dq, column);
          atomic_add_each(config.dq.data, offset, sums, place.valid);
        });
  }
}

template <class Product, class Strides, class Locate>
DEVICE void store_gradient(Accumulator<Product>& gradient, const Strides& tensor, Locate locate) {
  UNROLL for (auto& band : gradient.sums) {
    UNROLL for (auto& sums : band) { UNROLL for (float& sum : sums.words) sum *= tensor.factor; }
  }
  store_rows(gradient, tensor, [&](int row) INLINE_LAMBDA { return locate(tensor, row); });
}

// The `first` tensors of the two sides are Q and K, and the `second` ones are dO and V.
template <class Config>
DEVICE void attend_backward(const Config& config) {
  using Product = typename Config::FirstProduct;
  using Scores = ScoreTile<Product, Config::step_rows, false>;
  using KIterator = HeadIterator<Config::step_rows>;
  constexpr bool of_keys = Config::rows_are_keys, drops = Scoring<Config, Scores>::drops;
  constexpr bool adds_dq = requires { config.dq; };

  const BlockShare share(config, Sequence<Config>::masked && !of_keys);
  const Sequence<Config> sequence(config, share.sequence);
  const Range own = {share.tile * Config::own_rows, (share.tile + 1) * Config::own_rows};
  const auto place_of = [&](bool key, const auto& tensor, int batch, int head, int first,
                            int row) INLINE_LAMBDA {
    const int start = key ? sequence.first_key : sequence.first_query;
    const int length = key ? sequence.keys : sequence.queries;
    return row_place<Config>(tensor, batch, head, start + first, row, length - first);
  };
  const auto own_place = [&](const auto& tensor, int row) INLINE_LAMBDA {
    return place_of(of_keys, tensor, sequence.batch, share.head, own.first, row);
  };
  const auto other_place = [&](const auto& tensor, const KIterator& at, int row) INLINE_LAMBDA {
    return place_of(!of_keys, tensor, sequence.batch, at.head, at.first, row);
  };
  if (own.first >= (of_keys ? sequence.keys : sequence.queries)) return;

  const Range tiles =
      (of_keys ? sequence.queries_of(own) : sequence.keys_of(own)).tiles(Config::step_rows);
  const int count = tiles.end - tiles.first, sharing = config.heads_per_key_head;
  const StepRange steps =
      slice_of(count * (of_keys ? sharing : 1), share.slice, config.grid.slices.value);
  // Blocks start at different tiles, so that their atomics seldom meet.
  const int lead = Sequence<Config>::masked ? 0 : share.tile;
  const auto row_at = [&](int step) INLINE_LAMBDA {
    return (tiles.first + (lead + step) % larger(count, 1)) * Config::step_rows;
  };
  KIterator iterator{
      {tiles.first * Config::step_rows, tiles.end * Config::step_rows},
      row_at(0),
      of_keys ? share.head * sharing + steps.first / larger(count, 1) : share.head / sharing,
      row_at(steps.first)};

  const auto own_view = [&](const auto& tensor) INLINE_LAMBDA {
    return head_view<Config>(tensor,
                             [&](int, int row) INLINE_LAMBDA { return own_place(tensor, row); });
  };
  const auto other_view = [&](const auto& tensor) INLINE_LAMBDA {
    return head_view<Config>(tensor, [&](const KIterator& at, int row)
                                         INLINE_LAMBDA { return other_place(tensor, at, row); });
  };
  load_resident<typename Config::OwnFirstTile>(own_view(config.own_first));
  load_resident<typename Config::OwnSecondTile>(own_view(config.own_second));
  const auto firsts = other_view(config.other_first);
  const auto seconds = other_view(config.other_second);
  const auto of_queries = other_view(config.statistics);
  auto loader = row_loader<Config>(iterator, copy_of<typename Config::OtherFirstTile>(firsts),
                                   copy_of<typename Config::OtherSecondTile>(seconds),
                                   Statistics<Config, Scores>::copy(of_queries));
  Pipeline<Config, decltype(loader)> pipeline(loader, steps.count);
  await_residents<Config>();

  Accumulator<Product> first_gradient;
  Accumulator<typename Config::SecondProduct> second_gradient;
  const Resident<Product, typename Config::OwnFirstTile> first(first_gradient);
  const Resident<Product, typename Config::OwnSecondTile> second(first_gradient);
  const Scoring<Config, Scores> scoring{config, sequence, share.sequence, first_gradient};
  const Statistics<Config, Scores> statistics(config, first_gradient, own_place);

  for_each_step(pipeline, [&](int stage_address) INLINE_LAMBDA {
    const int head = of_keys ? iterator.head : share.head;
    const auto row_of = [&](int row) INLINE_LAMBDA { return ScoreRow{own.first + row, head}; };
    Scores weights, d_scores;
    weights.template multiply<typename Config::OtherFirstTile>(first, stage_address);
    scoring.adjust(weights, own, iterator.first, row_of);
    d_scores.template multiply<typename Config::OtherSecondTile>(second, stage_address);
    statistics.template for_each<0>(
        stage_address, [&](int down, int r, int i, float lse) INLINE_LAMBDA {
          float& weight = weights.at(down, r, i);
          weight = Config::adds_bias ? weight - lse : power_of_two(weight * scoring.scale() - lse);
        });
    if constexpr (Config::adds_bias) {
      statistics.template for_each<2>(
          stage_address, [&](int down, int r, int i, float remainder) INLINE_LAMBDA {
            weights.at(down, r, i) = power_of_two(weights.at(down, r, i) * log2_e - remainder);
          });
    }
    // A weight's sign says that it was dropped.
    if constexpr (drops) {
      scoring.drop(weights, head, own.first, iterator.first, [](float weight) { return -weight; });
    }
    statistics.template for_each<1>(
        stage_address, [&](int down, int r, int i, float delta) INLINE_LAMBDA {
          float &weight = weights.at(down, r, i), &d_score = d_scores.at(down, r, i);
          if constexpr (drops) {
            d_score = weight * (weight < 0 ? delta : d_score * config.gain - delta);
            weight = weight < 0 ? 0 : weight;
          } else {
            d_score = weight * (d_score - delta);
          }
        });
    if constexpr (requires { config.dbias; })
      scoring.store(d_scores, config.dbias, iterator.first, row_of);

    if constexpr (of_keys) weights.add_product_to(second_gradient, stage_address);
    if constexpr (adds_dq)
      share_scores<typename Config::DqProduct::ATile>(d_scores, first_gradient);
    d_scores.add_product_to(first_gradient, stage_address);
    if constexpr (adds_dq) {
      add_query_gradient(
          config, [&](int row) INLINE_LAMBDA { return other_place(config.dq, iterator, row); });
    }
    iterator.advance();
  });

  // Slices follow each other along the batch.
  const auto result_place = [&](const auto& tensor, int row) INLINE_LAMBDA {
    const int batch = sequence.batch + share.slice * config.batch;
    return place_of(of_keys, tensor, batch, share.head, own.first, row);
  };
  store_gradient(first_gradient, config.first_gradient, result_place);
  if constexpr (of_keys) store_gradient(second_gradient, config.second_gradient, result_place);
}

}  // namespace ckprof
