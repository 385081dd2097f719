// Attention forward. A block owns a tile of queries, and streams the keys and values that they see.
// The heads of Q that share a head of K take turns along its rows, so one query each fills a tile.
#pragma once

#include "attention/scoring.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

template <int step_rows>
struct KeyWalk {
  int first;

  DEVICE void advance() { first += step_rows; }
};

// Finds keys or values, also in a cache. A page holds whole steps, and an index out of range gives
// zeros.
template <class Config>
class KeyFinder {
 public:
  DEVICE KeyFinder(const Config& config, const Sequence<Config>& sequence, int index, int head)
      : config_(config), sequence_(sequence), index_(index), head_(head), batch_(sequence.batch) {
    if constexpr (requires { config.cache_entries; }) {
      batch_ = load_global<1>(config.cache_entries, index, true).get(0);
    }
  }

  template <class Strides>
  DEVICE auto place(const Strides& tensor, int first, int row) const {
    int batch = batch_, start = sequence_.first_key + first, rows = sequence_.keys - first;
    if constexpr (requires { config_.pages; }) {
      const auto& pages = config_.pages;
      int page = first;
      start = take(page, pages.size);
      batch = load_global<1>(pages.table, int64{index_} * pages.per_sequence + page, true).get(0);
    }
    if constexpr (requires { config_.cache_size; }) {
      const bool exists = inside(batch, config_.cache_size);
      auto place = row_place<Config>(tensor, exists ? batch : 0, head_, start, row, rows);
      place.valid &= exists;
      return place;
    } else {
      return row_place<Config>(tensor, batch, head_, start, row, rows);
    }
  }

 private:
  const Config& config_;
  const Sequence<Config>& sequence_;
  const int index_, head_;
  int batch_;
};

template <class Config>
DEVICE void attend(const Config& config) {
  using Product = typename Config::OProduct;
  using Scores = ScoreTile<Product, Config::step_rows, true>;
  using Layout = typename Scores::Layout;
  using Softmax = OnlineSoftmax<Layout, Config::weight_bits, Config::slack>;
  using Walk = KeyWalk<Config::step_rows>;

  const BlockShare share(config, Sequence<Config>::masked);
  const Sequence<Config> sequence(config, share.sequence);
  const int first_row = share.tile * Config::own_rows;
  const auto row_of = [&](int row) INLINE_LAMBDA {
    row += first_row;
    const int member = take(row, config.packed_heads);
    return ScoreRow{row, share.head * config.packed_heads.value + member};
  };
  const auto query_place = [&](const auto& tensor, int batch, int row) INLINE_LAMBDA {
    return row_place<Config>(tensor, batch, row_of(row).head, sequence.first_query,
                             row_of(row).index, sequence.queries);
  };
  const Range queries = {row_of(0).index, row_of(Config::own_rows - 1).index + 1};
  if (queries.first >= sequence.queries) return;

  const Range tiles = sequence.keys_of(queries).tiles(Config::step_rows);
  const StepRange steps = slice_of(tiles.end - tiles.first, share.slice, config.grid.slices.value);
  Walk walk{(tiles.first + steps.first) * Config::step_rows};

  int key_head = share.head;
  take(key_head, config.heads_per_key_head);
  const KeyFinder<Config> finder(config, sequence, share.sequence, key_head);
  const auto keys = head_view<Config>(config.k, [&](Walk at, int line) INLINE_LAMBDA {
    return finder.place(config.k, at.first, Scores::source_of(line));
  });
  const auto values = head_view<Config, true>(config.v, [&](Walk at, int row) INLINE_LAMBDA {
    return finder.place(config.v, at.first, row);
  });
  load_resident<typename Config::QTile>(head_view<Config>(
      config.q,
      [&](int, int row) INLINE_LAMBDA { return query_place(config.q, sequence.batch, row); }));
  auto loader = row_loader<Config>(walk, copy_of<typename Config::KTile>(keys),
                                   copy_of<typename Product::BTile>(values));
  Pipeline<Config, decltype(loader)> pipeline(loader, steps.count);
  await_residents<Config>();

  Accumulator<Product> o;
  const Resident<Product, typename Config::QTile> q(o);
  float scale_log2 = config.scale_log2, gain = config.gain;
  if constexpr (requires { config.q_descale; }) {
    scale_log2 *= load_global<1>(config.q_descale, 0, true).get(0) *
                  load_global<1>(config.k_descale, 0, true).get(0);
    gain *= load_global<1>(config.v_descale, 0, true).get(0);
  }
  const Scoring<Config, Scores> scoring{config, sequence, share.sequence, o, scale_log2};
  Softmax softmax[Scores::repeats];
  // A wave without queries only helps to load.
  const bool busy = !Config::padded_rows || row_of(o.first_row(0)).index < sequence.queries;

  for_each_step(pipeline, [&](int stage_address) INLINE_LAMBDA {
    if (!busy) return;
    Scores scores;
    scores.template multiply<typename Config::KTile>(q, stage_address);
    scoring.adjust(scores, queries, walk.first, row_of);
    Softmax::weigh(softmax, scores.sums, o.sums, scoring.scale());
    if constexpr (Scoring<Config, Scores>::drops) {
      scoring.drop(scores, share.head, first_row, walk.first, [](float) { return 0.0f; });
    }
    scores.add_product_to(o, stage_address);
    walk.advance();
  });

  // Slices follow each other along the batch.
  const int batch = sequence.batch + share.slice * config.batch;
  UNROLL for (int down = 0; down < Scores::repeats; ++down) {
    softmax[down].normalise(o.sums[down], gain);
  }
  if constexpr (requires { config.lse; }) {
    const bool writes = Layout::lane_group(lane_index()) == 0 && o.first_column() == 0;
    Scores::for_each_row(o, [&](int row, int down, int r) INLINE_LAMBDA {
      const auto place = query_place(config.lse, batch, row);
      const Vector<float, 1> lse = {{softmax[down].log_sum_exp(r)}};
      store_global(config.lse.data, place.offset, lse, place.valid && writes);
    });
  }
  store_rows(o, config.o, [&](int row) INLINE_LAMBDA { return query_place(config.o, batch, row); });
}

}  // namespace ckprof
