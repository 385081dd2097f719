// Attention forward. A block owns a tile of queries, and streams the keys and values that they see.
// The heads of Q that share a head of K take turns along its rows, so one query each fills a tile.
#pragma once

#include "attention/scoring.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

// Leads along a sequence's keys, also in a cache. A page holds whole steps, and is looked up a step
// before it is needed. An index out of range gives zeros.
template <class Config>
class KeyIterator {
 public:
  DEVICE KeyIterator(const Config& config, const Sequence<Config>& sequence, int index, int head,
                     int first)
      : config_(config),
        sequence_(sequence),
        index_(index),
        head_(head),
        first_(first),
        batch_(sequence.batch) {
    if constexpr (requires { config.cache_entries; }) {
      batch_ = load_global<1>(config.cache_entries, index, true).get(0);
    }
    find_step();
  }

  DEVICE void advance() {
    first_ += Config::step_rows;
    find_step();
  }

  template <class Strides>
  DEVICE auto place(const Strides& tensor, int row) const {
    bool exists = true;
    if constexpr (requires { config_.cache_size; }) exists = inside(batch_, config_.cache_size);
    const int rows = exists ? sequence_.keys - first_ : 0;
    auto place = row_place<Config>(tensor, exists ? batch_ : 0, head_, start_, row, rows);
    if constexpr (!Config::padded_rows) place.valid = exists;
    return place;
  }

 private:
  DEVICE void find_step() {
    if constexpr (requires { config_.pages; }) {
      const auto& pages = config_.pages;
      int page = first_;
      start_ = divmod(page, pages.size);
      const int64 entry = int64{index_} * pages.per_sequence + page;
      batch_ = load_global<1>(pages.table, entry, first_ < sequence_.keys).get(0);
    } else {
      start_ = sequence_.first_key + first_;
    }
  }

  const Config& config_;
  const Sequence<Config>& sequence_;
  const int index_, head_;
  int first_, batch_, start_;
};

template <class Config>
DEVICE void attend(const Config& config) {
  using Product = typename Config::OProduct;
  using Scores = ScoreTile<Product, Config::step_rows, true>;
  using Layout = typename Scores::Layout;
  using Softmax = OnlineSoftmax<Layout, Config::weight_bits, Config::slack, Config::adds_bias>;
  using KIterator = KeyIterator<Config>;

  const BlockShare share(config, Sequence<Config>::masked);
  const Sequence<Config> sequence(config, share.sequence);
  const int first_row = share.tile * Config::own_rows;
  const auto row_of = [&](int row) INLINE_LAMBDA {
    row += first_row;
    const int member = divmod(row, config.packed_heads);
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
  int first_key = (tiles.first + steps.first) * Config::step_rows;

  int key_head = share.head;
  divmod(key_head, config.heads_per_key_head);
  const KIterator iterator(config, sequence, share.sequence, key_head, first_key);
  const auto keys = head_view<Config>(config.k, [&](const KIterator& at, int line) INLINE_LAMBDA {
    return at.place(config.k, Scores::source_of(line));
  });
  const auto values =
      head_view<Config, true>(config.v, [&](const KIterator& at, int row)
                                            INLINE_LAMBDA { return at.place(config.v, row); });
  load_resident<typename Config::QTile>(head_view<Config>(
      config.q,
      [&](int, int row) INLINE_LAMBDA { return query_place(config.q, sequence.batch, row); }));
  auto loader = row_loader<Config>(iterator, copy_of<typename Config::KTile>(keys),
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
    scoring.adjust(scores, queries, first_key, row_of);
    Softmax::weigh(softmax, scores.sums, o.sums, scoring.scale());
    if constexpr (Scoring<Config, Scores>::drops) {
      scoring.drop(scores, share.head, first_row, first_key, [](float) { return 0.0f; });
    }
    scores.add_product_to(o, stage_address);
    first_key += Config::step_rows;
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
      if constexpr (requires { config.remainders; }) {
        const Vector<float, 1> remainder = {{softmax[down].remainder(r)}};
        store_global(config.remainders.data, place.offset, remainder, place.valid && writes);
      }
    });
  }
  store_rows(o, config.o, [&](int row) INLINE_LAMBDA { return query_place(config.o, batch, row); });
}

}  // namespace ckprof
