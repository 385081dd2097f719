// Restores, for the backward pass, what rounding took from a huge log-sum-exp.
//
// If a bias of -1e9 covers a row of n keys, each weight is 1 / n. But fp32 cannot hold the log(n)
// in -1e9 + log(n), so the stored log-sum-exp alone would give weights of 1. This launch sums the
// weights of such rows again, and stores the base-2 logarithm of each sum as the row's remainder.
#pragma once

#include "attention/scoring.hpp"

namespace ckprof {

// Below this size, rounding a log-sum-exp changes a weight by at most 2^-15 of itself.
inline constexpr float coarse_lse = 1024;

template <int step_rows>
struct KeyTiles {
  int first;

  DEVICE void advance() { first += step_rows; }
};

// A block owns a tile of queries, and ends at once unless one of them has a coarse log-sum-exp.
template <class Config>
DEVICE void find_remainders(const Config& config) {
  using Product = typename Config::Product;
  using Scores = ScoreTile<Product, Config::step_rows, false>;
  using Layout = typename Scores::Layout;
  using KIterator = KeyTiles<Config::step_rows>;

  const BlockShare share(config, Sequence<Config>::masked);
  const Sequence<Config> sequence(config, share.sequence);
  const Range own = {share.tile * Config::own_rows, (share.tile + 1) * Config::own_rows};
  const auto query_place = [&](const auto& tensor, int row) INLINE_LAMBDA {
    return row_place<Config>(tensor, sequence.batch, share.head, sequence.first_query + own.first,
                             row, sequence.queries - own.first);
  };
  const auto lse_of = [&](int row) INLINE_LAMBDA {
    const auto place = query_place(config.lse, row);
    return load_global<1>(config.lse.data, place.offset, place.valid).get(0);
  };

  // Each wave looks at all the rows, so the whole block comes to the same decision.
  float coarse_rows = 0;
  for (int row = lane_index(); row < Config::own_rows; row += Target::wave_size) {
    const float lse = lse_of(row), size = maximum(lse, -lse);
    coarse_rows += size >= coarse_lse && size < infinity;
  }
  if (sum_across_lanes<Target::wave_size>(coarse_rows) == 0) return;

  const Range tiles = sequence.keys_of(own).tiles(Config::step_rows);
  KIterator iterator{tiles.first * Config::step_rows};
  load_resident<typename Config::QTile>(head_view<Config>(
      config.q, [&](int, int row) INLINE_LAMBDA { return query_place(config.q, row); }));
  const int key_head = share.head / config.heads_per_key_head;
  const auto keys = head_view<Config>(config.k, [&](const KIterator& at, int row) INLINE_LAMBDA {
    return row_place<Config>(config.k, sequence.batch, key_head, sequence.first_key + at.first, row,
                             sequence.keys - at.first);
  });
  auto loader = row_loader<Config>(iterator, copy_of<typename Config::KTile>(keys), NoCopy{});
  Pipeline<Config, decltype(loader)> pipeline(loader, tiles.end - tiles.first);
  await_residents<Config>();

  const Accumulator<Product> rows;
  const Resident<Product, typename Config::QTile> q(rows);
  const Scoring<Config, Scores> scoring{config, sequence, share.sequence, rows};
  float lse[Scores::repeats][Layout::rows_per_lane];
  float totals[Scores::repeats][Layout::rows_per_lane] = {};
  Scores::for_each_row(rows,
                       [&](int row, int down, int r) INLINE_LAMBDA { lse[down][r] = lse_of(row); });

  for_each_step(pipeline, [&](int stage_address) INLINE_LAMBDA {
    Scores scores;
    scores.template multiply<typename Config::KTile>(q, stage_address);
    scoring.adjust(scores, own, iterator.first,
                   [&](int row) INLINE_LAMBDA { return ScoreRow{own.first + row, share.head}; });
    Scores::for_each_row(rows, [&](int, int down, int r) INLINE_LAMBDA {
      UNROLL for (int i = 0; i < Scores::per_row; ++i) {
        totals[down][r] += power_of_two((scores.at(down, r, i) - lse[down][r]) * log2_e);
      }
    });
    iterator.advance();
  });

  const bool writes = Layout::lane_group(lane_index()) == 0 && rows.first_column() == 0;
  Scores::for_each_row(rows, [&](int row, int down, int r) INLINE_LAMBDA {
    constexpr int group_stride = Layout::swapped ? Layout::lane_rows : 1;
    const float remainder =
        binary_log(sum_across_lanes<Layout::lane_groups, group_stride>(totals[down][r]));
    // Anything larger is not from rounding: the caller's log-sum-exp may cover more keys than
    // these.
    const float last_place = 0x1p-23f * log2_e * maximum(lse[down][r], -lse[down][r]);
    const bool is_rounding = maximum(remainder, -remainder) <= last_place && last_place < infinity;
    const auto place = query_place(config.statistics, row);
    store_global(config.statistics.data, place.offset + 2, Vector<float, 1>{{remainder}},
                 place.valid && writes && is_rounding);
  });
}

}  // namespace ckprof
