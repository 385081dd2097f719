// Attention's forward pass, as in FlashAttention-2. A block keeps a tile of queries resident and
// streams the keys and values past it. Each step computes S = Q K^T, applies the bias and the mask,
// turns S into P by the online softmax, and adds P V to O.
//
// The heads of Q that share a head of K are interleaved along the tile's rows (GQA packing), so a
// tile can be filled even when each head has only one query.
#pragma once

#include "attention/interleaved_loop.hpp"
#include "attention/scoring.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

// Iterates over the keys of a sequence, which may lie in a paged or indexed KV cache. A page holds
// a whole number of steps, and is looked up one step before it is needed. A page or cache index
// that is out of range reads as zeros.
template <class Config>
class KeyIterator {
  using Tiles = typename Sequence<Config>::Tiles;

 public:
  DEVICE KeyIterator(const Config& config, const Sequence<Config>& sequence, int index, int head,
                     const Tiles& tiles, int first)
      : config_(config),
        sequence_(sequence),
        tiles_(tiles),
        index_(index),
        head_(head),
        first_(first),
        batch_(sequence.batch) {
    if constexpr (present<decltype(config.cache_entries)>) {
      batch_ = load_global<1>(config.cache_entries, index, true).get(0);
    }
    find_step();
  }

  DEVICE void advance() {
    first_ += Config::step_rows;
    find_step();
  }

  template <class Strides>
  DEVICE auto locate(const Strides& tensor, int row) const {
    bool exists = true;
    if constexpr (present<decltype(config_.cache_size)>)
      exists = inside(batch_, config_.cache_size);
    const int rows = exists ? sequence_.keys - first_key() : 0;
    auto where = locate_row<Config>(tensor, exists ? batch_ : 0, head_, start_, row, rows);
    if constexpr (!Config::padded_rows) where.valid = exists;
    return where;
  }

 private:
  DEVICE int first_key() const { return tiles_.start_of(first_); }

  DEVICE void find_step() {
    if constexpr (present<decltype(config_.pages)>) {
      const auto& pages = config_.pages;
      int page = first_key();
      start_ = divmod(page, pages.size);
      const int64 entry = int64{index_} * pages.per_sequence + page;
      batch_ = load_global<1>(pages.table, entry, first_key() < sequence_.keys).get(0);
    } else {
      start_ = sequence_.first_key + first_key();
    }
  }

  const Config& config_;
  const Sequence<Config>& sequence_;
  const Tiles tiles_;
  const int index_, head_;
  int first_, batch_, start_;
};

template <class Config>
DEVICE void attend(const Config& config) {
  using Product = typename Config::OProduct;
  using Scores = ScoreTile<Product, Config::step_rows, true>;
  using Layout = typename Scores::Layout;
  using Softmax = Conditional<
      Config::interleaved, PiecewiseSoftmax<Layout, Config::rescale_threshold, Config::adds_bias>,
      OnlineSoftmax<Layout, Config::max_offset, Config::rescale_threshold, Config::adds_bias>>;
  using KIterator = KeyIterator<Config>;
  static_assert(fits_in_stage<Config, typename Config::KTile, typename Product::BTile>);

  const BlockTile block(config, Sequence<Config>::masked);
  const Sequence<Config> sequence(config, block.sequence);
  const int first_row = block.tile * Config::block_rows;
  const auto row_of = [&](int row) INLINE_LAMBDA {
    row += first_row;
    const int member = divmod(row, config.packed_heads);
    return ScoreRow{row, block.head * config.packed_heads.value + member};
  };
  const auto locate_query = [&](const auto& tensor, int batch, int row) INLINE_LAMBDA {
    return locate_row<Config>(tensor, batch, row_of(row).head, sequence.first_query,
                              row_of(row).index, sequence.queries);
  };
  const Range queries = {row_of(0).index, row_of(Config::block_rows - 1).index + 1};
  if (queries.first >= sequence.queries) return;

  const auto tiles = sequence.key_tiles(queries, Config::step_rows);
  const StepRange steps = slice_of(tiles.end - tiles.first, block.slice, config.grid.slices.value);
  int position = (tiles.first + steps.first) * Config::step_rows;

  int key_head = block.head;
  divmod(key_head, config.heads_per_key_head);
  const KIterator iterator(config, sequence, block.sequence, key_head, tiles, position);
  const auto keys = head_view<Config>(config.k, [&](const KIterator& at, int line) INLINE_LAMBDA {
    return at.locate(config.k, Scores::source_of(line));
  });
  const auto values =
      head_view<Config, true>(config.v, [&](const KIterator& at, int row)
                                            INLINE_LAMBDA { return at.locate(config.v, row); });
  load_resident<Config, typename Config::QTile>(head_view<Config>(
      config.q,
      [&](int, int row) INLINE_LAMBDA { return locate_query(config.q, sequence.batch, row); }));
  auto loader = row_loader<Config>(iterator, copy_of<typename Config::KTile>(keys),
                                   copy_of<typename Product::BTile>(values));
  Conditional<Config::interleaved, InterleavedAttention<Config, decltype(loader)>,
              Pipeline<Config, decltype(loader)>>
      pipeline(loader, steps.count);
  await_residents<Config>();

  Accumulator<Product> o;
  const Resident<Product, typename Config::QTile> q(o);
  float scale_log2 = config.scale_log2, gain = config.gain;
  if constexpr (present<decltype(config.q_descale)>) {
    scale_log2 *= load_global<1>(config.q_descale, 0, true).get(0) *
                  load_global<1>(config.k_descale, 0, true).get(0);
    gain *= load_global<1>(config.v_descale, 0, true).get(0);
  }
  const ScoreModifiers<Config, Scores> modifiers{config, sequence, block.sequence, o, scale_log2};
  Softmax softmax[Scores::repeats];
  if constexpr (Config::interleaved) {
    pipeline.run(q, o, softmax, modifiers.scale(), [&](Scores& scores) INLINE_LAMBDA {
      modifiers.template apply_bias_and_mask<true>(scores, queries, tiles.start_of(position),
                                                   row_of);
      position += Config::step_rows;
    });
  } else {
    // A wave without queries only helps to load.
    const bool busy = !Config::padded_rows || row_of(o.first_row(0)).index < sequence.queries;
    for_each_step(pipeline, [&](int stage_address) INLINE_LAMBDA {
      if (!busy) return;
      const int first_key = tiles.start_of(position);
      Scores scores;
      scores.template multiply<typename Config::KTile>(q, stage_address);
      modifiers.apply_bias_and_mask(scores, queries, first_key, row_of);
      Softmax::step(softmax, scores.sums, o.sums, modifiers.scale());
      if constexpr (ScoreModifiers<Config, Scores>::drops) {
        modifiers.drop(scores, block.head, first_row, first_key, [](float) { return 0.0f; });
      }
      scores.add_product_to(o, stage_address);
      position += Config::step_rows;
    });
  }

  if constexpr (present<decltype(config.sink_logits)>) {
    if (block.slice == 0) {
      Scores::for_each_row(o, [&](int row, int down, int r) INLINE_LAMBDA {
        const float logit = load_global<1>(config.sink_logits, row_of(row).head, true).get(0);
        softmax[down].add_sink(o.sums[down], r, logit);
      });
    }
  }

  // The slices of split-KV are stacked along the batch axis.
  const int batch = sequence.batch + block.slice * config.batch;
  UNROLL for (int down = 0; down < Scores::repeats; ++down) {
    softmax[down].normalise(o.sums[down], gain);
  }
  if constexpr (present<decltype(config.lse)>) {
    const bool writes = Layout::lane_group(lane_index()) == 0 && o.first_column() == 0;
    Scores::for_each_row(o, [&](int row, int down, int r) INLINE_LAMBDA {
      const auto where = locate_query(config.lse, batch, row);
      const Vector<float, 1> lse = {{softmax[down].log_sum_exp(r)}};
      store_global(config.lse.data, where.offset, lse, where.valid && writes);
      if constexpr (present<decltype(config.remainders)>) {
        const Vector<float, 1> remainder = {{softmax[down].remainder(r)}};
        store_global(config.remainders.data, where.offset, remainder, where.valid && writes);
      }
    });
  }
  store_rows(o, config.o,
             [&](int row) INLINE_LAMBDA { return locate_query(config.o, batch, row); });
}

}  // namespace ckprof
