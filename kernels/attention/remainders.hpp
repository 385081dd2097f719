// Recovers the rounding error of a very large log-sum-exp, for the backward pass.
//
// If a bias of -1e9 covers a row of n keys, each element of P is 1 / n. But fp32 cannot hold the
// log(n) in -1e9 + log(n), so the stored log-sum-exp alone would give P = 1. This launch sums P
// over such rows again, and stores the base-2 logarithm of each sum as the row's remainder.
#pragma once

#include "attention/rows.hpp"
#include "attention/scoring.hpp"

namespace ckprof {

template <int step_rows>
struct StepIterator {
  int first;

  DEVICE void advance() { first += step_rows; }
};

// A block owns a tile of queries, and ends at once unless one of them has a coarse log-sum-exp.
template <class Config>
DEVICE void find_remainders(const Config& config) {
  using Product = typename Config::Product;
  using Scores = ScoreTile<Product, Config::step_rows, false>;
  using Layout = typename Scores::Layout;
  using KIterator = StepIterator<Config::step_rows>;
  static_assert(fits_in_stage<Config, typename Config::KTile>);

  const BlockTile block(config, Sequence<Config>::masked);
  const Sequence<Config> sequence(config, block.sequence);
  const Range rows = {block.tile * Config::block_rows, (block.tile + 1) * Config::block_rows};
  const auto locate_query = [&](const auto& tensor, int row) INLINE_LAMBDA {
    return locate_row<Config>(tensor, sequence.batch, block.head, sequence.first_query + rows.first,
                              row, sequence.queries - rows.first);
  };
  const auto lse_of = [&](int row) INLINE_LAMBDA {
    const auto where = locate_query(config.lse, row);
    return load_global<1>(config.lse.data, where.offset, where.valid).get(0);
  };

  // Each wave looks at all the rows, so the whole block comes to the same decision.
  float coarse_rows = 0;
  for (int row = lane_index(); row < Config::block_rows; row += Target::wave_size) {
    coarse_rows += is_coarse(lse_of(row));
  }
  if (sum_across_lanes<Target::wave_size>(coarse_rows) == 0) return;

  const auto tiles = sequence.key_tiles(rows, Config::step_rows);
  KIterator iterator{tiles.first * Config::step_rows};
  load_resident<Config, typename Config::QTile>(head_view<Config>(
      config.q, [&](int, int row) INLINE_LAMBDA { return locate_query(config.q, row); }));
  const int key_head = block.head / config.heads_per_key_head;
  const auto keys = head_view<Config>(config.k, [&](const KIterator& at, int row) INLINE_LAMBDA {
    const int first = tiles.start_of(at.first);
    return locate_row<Config>(config.k, sequence.batch, key_head, sequence.first_key + first, row,
                              sequence.keys - first);
  });
  auto loader = row_loader<Config>(iterator, copy_of<typename Config::KTile>(keys), NoCopy{});
  Pipeline<Config, decltype(loader)> pipeline(loader, tiles.end - tiles.first);
  await_residents<Config>();

  const Accumulator<Product> wave;
  const Resident<Product, typename Config::QTile> q(wave);
  const ScoreModifiers<Config, Scores> modifiers{config, sequence, block.sequence, wave};
  float lse[Scores::repeats][Layout::rows_per_lane];
  float totals[Scores::repeats][Layout::rows_per_lane] = {};
  Scores::for_each_row(wave,
                       [&](int row, int down, int r) INLINE_LAMBDA { lse[down][r] = lse_of(row); });

  for_each_step(pipeline, [&](int stage_address) INLINE_LAMBDA {
    Scores scores;
    scores.template multiply<typename Config::KTile>(q, stage_address);
    modifiers.apply_bias_and_mask(
        scores, rows, tiles.start_of(iterator.first),
        [&](int row) INLINE_LAMBDA { return ScoreRow{rows.first + row, block.head}; });
    Scores::for_each_row(wave, [&](int, int down, int r) INLINE_LAMBDA {
      UNROLL for (int i = 0; i < Scores::per_row; ++i) {
        totals[down][r] += power_of_two((scores.at(down, r, i) - lse[down][r]) * log2_e);
      }
    });
    iterator.advance();
  });

  const bool writes = Layout::lane_group(lane_index()) == 0 && wave.first_column() == 0;
  Scores::for_each_row(wave, [&](int row, int down, int r) INLINE_LAMBDA {
    constexpr int group_stride = Layout::swapped ? Layout::lane_rows : 1;
    const float remainder =
        binary_log(sum_across_lanes<Layout::lane_groups, group_stride>(totals[down][r]));
    // A remainder above one ulp is no rounding error, and is ignored. It arises when the caller's
    // log-sum-exp covers more keys than this problem has.
    const float ulp = 0x1p-23f * log2_e * maximum(lse[down][r], -lse[down][r]);
    const bool is_rounding = maximum(remainder, -remainder) <= ulp && ulp < infinity;
    const auto where = locate_query(config.remainders, row);
    store_global(config.remainders.data, where.offset,
                 Vector<float, 1>{{is_rounding ? remainder : 0}}, where.valid && writes);
  });
}

}  // namespace ckprof
