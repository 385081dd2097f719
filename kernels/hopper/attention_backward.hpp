// Attention's backward pass on Hopper. Each of two consumer warpgroups owns 64 keys of the block's
// tile, and keeps their dK and dV in registers while tiles of queries stream past. S is computed
// transposed, so that P and dS are already in the register layout of a left operand.
//
// dQ sums over the keys of both warpgroups, so dS also goes to shared memory. Each warpgroup
// computes half of dQ = dS K, and a TMA reduction adds it to the workspace.
#pragma once

#include "hopper/attention_bias.hpp"
#include "hopper/attention_workspace.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

template <class Config>
struct BackwardLayout : GradientWorkspace<Config> {
  using T = typename Config::Element;
  static constexpr int block_keys = 2 * warpgroup_rows, waves = block_keys / wave_rows;
  using Keys = HeadTile<T, block_keys, Config::head>;
  using Queries = HeadTile<T, Config::block_queries, Config::head>;
  using DsTile = HeadTile<T, block_keys, Config::block_queries>;
  // A stage of the key ring holds K and V. A stage of the query ring holds Q and dO, and has a
  // separate buffer for their statistics.
  using KeyRing = StageRing<Config::key_stages, Config::key_barriers, waves>;
  using QueryRing = StageRing<Config::stages, Config::query_barriers, waves, 1, true>;
  static constexpr int statistics_bytes = BackwardLayout::statistics * sizeof(float);

  static constexpr int staging = Config::Result::CTile::offset;
  static_assert(2 * Config::stages * Queries::bytes <= Config::key_offset);
  static_assert(Config::key_offset + 2 * Config::key_stages * Keys::bytes <= Config::ds_offset);
  static_assert(Config::ds_offset + 2 * DsTile::bytes <= staging);
  static_assert(staging + waves * Config::wave_buffer_bytes <= Config::statistics_offset);
  static_assert(Config::statistics_offset + Config::stages * statistics_bytes <=
                Config::query_barriers);
  static_assert(Config::query_barriers + Config::stages * stage_barrier_bytes <=
                Config::key_barriers);
  static_assert(Config::key_barriers + Config::key_stages * stage_barrier_bytes <=
                Config::shared_bytes);

  static DEVICE Keys keys(int stage, int which) {
    return Keys(Config::key_offset + (2 * stage + which) * Keys::bytes);
  }
  static DEVICE Queries queries(int stage, int which) {
    return Queries((2 * stage + which) * Queries::bytes);
  }
  static DEVICE int statistics_address(int stage) {
    return Config::statistics_offset + stage * statistics_bytes;
  }
};

// One tile of keys. It visits the queries of every head that shares those keys. A slice of split-K
// takes some of those heads, and some of the queries of each.
template <class Config>
struct BackwardWorkTile {
  Sequence<Config> sequence;
  int index, key_head, first_key, slice = 0;
  VisitedTiles<false> tiles;  // The tiles of queries.
  Range heads;                // Counted from the first head that shares the keys.

  DEVICE bool fetch(AttentionScheduler<Config, 1>& scheduler, const Config& config) {
    constexpr int block_keys = BackwardLayout<Config>::block_keys;
    do {
      if (!scheduler.pop()) return false;
      sequence = Sequence<Config>(config, scheduler.sequence);
      first_key = scheduler.tile * block_keys;
    } while (first_key >= sequence.keys);
    tiles = {
        sequence.visible_queries({first_key, first_key + block_keys}).tiles(Config::block_queries)};
    heads = {0, config.heads_per_key};
    index = scheduler.sequence;
    key_head = scheduler.head;
    if constexpr (present<decltype(config.split)>) {
      const auto& split = config.split;
      int tile_slice = slice = divmod(key_head, split.slices);
      heads.first = divmod(tile_slice, split.head_slices) * split.heads;
      heads.end = heads.first + split.heads;
      const StepRange steps = slice_of(tiles.end - tiles.first, tile_slice, split.tile_slices);
      tiles.first += steps.first;
      tiles.end = tiles.first + steps.count;
    }
    return true;
  }

  DEVICE MaskRows<Config> mask_rows(const Config& config, int head) const {
    return {config, index, head, static_cast<uint32>(first_key)};
  }

  DEVICE VisibleTile next_visible(const Config& config, int head, int tile) const {
    return mask_rows(config, head).template next_visible<Config::block_queries>(tiles, tile);
  }

  // Calls visit(head, tile, the tile's number in the workspace), which returns the next tile.
  // Before a head's first step, it calls begin(head, the first tile).
  template <class Visit, class... Begin>
  DEVICE void for_each_step(const Config& config, Visit visit, Begin... begin) const {
    const int first_head = key_head * config.heads_per_key;
    NO_UNROLL for (int head = first_head + heads.first; head < first_head + heads.end; ++head) {
      const int first_slot = (index * config.query_heads.value + head) * config.query_tiles.value;
      const VisibleTile first = next_visible(config, head, tiles.first);
      if (first.tile < tiles.end) (begin(head, first), ...);
      NO_UNROLL for (int tile = first.tile; tile < tiles.end;) tile =
          visit(head, tile, first_slot + tile);
    }
  }

  template <class Map>
  DEVICE MappedRows key_rows(const Map& map) const {
    return {map, sequence.batch, key_head, sequence.first_key, sequence.keys};
  }
};

template <class Config>
DEVICE void produce_kv(const Config& config) {
  using Layout = BackwardLayout<Config>;
  AttentionScheduler<Config, 1> scheduler(config);
  typename Layout::KeyRing ring;
  for (BackwardWorkTile<Config> work_tile; work_tile.fetch(scheduler, config);) {
    const int stage = ring.claim(2 * Layout::Keys::bytes);
    Layout::keys(stage, 0).load(ring.full(stage), config.k, work_tile.key_rows(config.k_rows),
                                work_tile.first_key);
    Layout::keys(stage, 1).load(ring.full(stage), config.v, work_tile.key_rows(config.v_rows),
                                work_tile.first_key);
  }
}

template <class Config>
DEVICE void produce_q_and_do(const Config& config) {
  using Layout = BackwardLayout<Config>;
  AttentionScheduler<Config, 1> scheduler(config);
  typename Layout::QueryRing ring;
  for (BackwardWorkTile<Config> work_tile; work_tile.fetch(scheduler, config);) {
    work_tile.for_each_step(config, [&](int head, int tile, int64 slot) INLINE_LAMBDA {
      const int stage = ring.claim(2 * Layout::Queries::bytes + Layout::statistics_bytes);
      const auto load = [&](int which, const TensorMap& map, const auto& rows) INLINE_LAMBDA {
        const auto& sequence = work_tile.sequence;
        Layout::queries(stage, which)
            .load(ring.full(stage), map,
                  {rows, sequence.batch, head, sequence.first_query, sequence.queries},
                  tile * Config::block_queries);
      };
      load(0, config.q, config.q_rows);
      load(1, config.d_o, config.d_o_rows);
      bulk_load(Layout::statistics_address(stage), ring.full(stage), config.statistics,
                slot * Layout::statistics, Layout::statistics_bytes);
      return work_tile.next_visible(config, head, tile + 1).tile;
    });
  }
}

template <class Config>
class BackwardConsumer {
  using Layout = BackwardLayout<Config>;
  using WorkTile = BackwardWorkTile<Config>;
  using T = typename Config::Element;
  using Result = Accumulator<typename Config::Result>;
  using Scores = WaveAccumulator<Config::block_queries>;
  using Operand = WaveOperand<T, Config::block_queries>;
  using ScoreView = WaveScores<Result, Config::block_queries>;
  using Modifiers = ScoreModifiers<Config, ScoreView>;

 public:
  DEVICE BackwardConsumer(const Config& config, int wave)
      : config_(config), wave_(wave), warpgroup_(wave / 4) {}

  DEVICE void run() {
    AttentionScheduler<Config, 1> scheduler(config_);
    typename Layout::KeyRing key_ring;
    for (WorkTile work_tile; work_tile.fetch(scheduler, config_);) {
      Result d_k, d_v;
      const int key_stage = key_ring.receive();
      work_tile.for_each_step(
          config_,
          [&](int head, int tile, int slot) INLINE_LAMBDA {
            return step(work_tile, key_stage, head, tile, slot, d_k.sums[0], d_v.sums[0]);
          },
          [&](int head, VisibleTile first) INLINE_LAMBDA { fetch_bias(work_tile, head, first); });
      key_ring.release(key_stage);
      scale(d_k, config_.scale);
      if constexpr (Modifiers::drops) scale(d_v, config_.gain);
      if constexpr (present<decltype(config_.split)>) {
        store_slice_of(d_v, config_.split.d_v, work_tile);
        store_slice_of(d_k, config_.split.d_k, work_tile);
      } else {
        // The epilogue reuses dQ's buffers, so their reductions must finish first.
        WaveEpilogue<typename Config::Result> epilogue(d_k.wave);
        epilogue.finish();
        store(epilogue, d_v, config_.d_v,
              gradient_rows(work_tile, config_.d_v_rows, config_.v_rows), work_tile.first_key);
        store(epilogue, d_k, config_.d_k,
              gradient_rows(work_tile, config_.d_k_rows, config_.k_rows), work_tile.first_key);
      }
      // Without this, the compiler assumes that the loop diverges and keeps all its addresses in
      // vector registers.
      wave_sync();
    }
    wait_tma_stores<0>();
  }

 private:
  DEVICE int step(const WorkTile& work_tile, int key_stage, int head, int tile, int slot,
                  WaveAccumulator<Config::head>& d_k, WaveAccumulator<Config::head>& d_v) {
    const int first_query = tile * Config::block_queries;
    const int stage = query_ring_.receive();
    const auto q = Layout::queries(stage, 0), d_o = Layout::queries(stage, 1);
    const auto k = Layout::keys(key_stage, 0), v = Layout::keys(key_stage, 1);
    Scores scores, ds;
    start_scores(scores, k, warpgroup_ * warpgroup_rows, q);
    start_scores(ds, v, warpgroup_ * warpgroup_rows, d_o);

    // This reads the map while wgmma runs.
    const VisibleTile next = work_tile.next_visible(config_, head, tile + 1);
    wait_group_products<1>();
    claim_group_results(scores);
    const typename ScoreView::Rows rows{wave_};
    const Modifiers modifiers{config_, work_tile.sequence, work_tile.index, rows};
    const auto row_of = [&](int row)
                            INLINE_LAMBDA { return ScoreRow{work_tile.first_key + row, head}; };
    ScoreView p_view{scores}, ds_view{ds};
    bias_.apply(modifiers, p_view, first_query, row_of);
    if (next.tile < work_tile.tiles.end) fetch_bias(work_tile, head, next);
    mask(scores, work_tile, first_query);
    for_each_score<lse_index>(stage, [&](int block, int i, float lse) INLINE_LAMBDA {
      float& p = scores[block].words[i];
      p = Config::adds_bias ? p - lse : power_of_two(p * modifiers.scale() - lse);
    });
    if constexpr (Config::adds_bias) {
      for_each_score<remainder_index>(stage, [&](int block, int i, float remainder) INLINE_LAMBDA {
        scores[block].words[i] = power_of_two(scores[block].words[i] * log2_e - remainder);
      });
    }
    // Dropout marks a dropped element of P by negating it.
    if constexpr (Modifiers::drops) {
      modifiers.drop(p_view, head, work_tile.first_key, first_query, [](float p) { return -p; });
    }

    wait_group_products<0>();
    claim_group_results(ds);
    for_each_score<delta_index>(stage, [&](int block, int i, float delta) INLINE_LAMBDA {
      modifiers.differentiate(scores[block].words[i], ds[block].words[i], delta);
    });
    if constexpr (present<decltype(config_.dbias)>)
      modifiers.store(ds_view, config_.dbias, first_query, row_of);
    Operand p, rounded_ds;
    round_operand(rounded_ds, ds);
    round_operand(p, scores);
    start_weighted_sum(d_v, p, d_o, true);

    typename Layout::Part d_q;
    start_d_q(d_q, store_ds_to_shared(rounded_ds), k);
    start_weighted_sum(d_k, rounded_ds, q, true);
    wait_group_products<1>();
    claim_group_results(d_q);
    if (first_query + Layout::part_row(wave_) < work_tile.sequence.queries) add_to_dq(d_q, slot);
    wait_group_products<0>();
    claim_group_results(d_k);
    claim_group_results(d_v);
    query_ring_.release(stage);
    return next.tile;
  }

  DEVICE void fetch_bias(const WorkTile& work_tile, int head, VisibleTile visible) {
    bias_.fetch(work_tile.mask_rows(config_, head), wave_, visible.tile * Config::block_queries,
                work_tile.sequence.queries, visible.is_biased);
  }

  // Queries past the end need no mask, because their statistics make P zero.
  DEVICE void mask(Scores& scores, const WorkTile& work_tile, int first_query) const {
    const int key = work_tile.first_key + wave_ * wave_rows;
    const Range queries{first_query, first_query + Config::block_queries};
    if (work_tile.sequence.is_unmasked(queries, {key, key + wave_rows})) return;
    apply_mask<Sequence<Config>::masked>(scores, first_query, [&](int r) INLINE_LAMBDA {
      return work_tile.sequence.visible_queries({key + lane_row(r), key + lane_row(r) + 1});
    });
  }

  // Calls visit(block, word, statistic) for each of this lane's scores. Shared memory holds one
  // statistic of each kind for each column.
  template <Statistic which, class Visit>
  static DEVICE void for_each_score(int stage, Visit visit) {
    const int address =
        Layout::statistics_address(stage) + which * Config::block_queries * sizeof(float);
    UNROLL for (int block = 0; block < Config::block_queries / 8; ++block) {
      const auto pair = load_shared<float, 2>(address + (8 * block + lane_first_column()) * 4);
      UNROLL for (int i = 0; i < 4; ++i) visit(block, i, pair.get(i % 2));
    }
  }

  // With two buffers, one barrier per step is enough. After it, the other warpgroup has finished
  // reading the older buffer.
  DEVICE typename Layout::DsTile store_ds_to_shared(const Operand& ds) {
    using Shared = typename Layout::DsTile;
    buffer_ ^= 1;
    const Shared shared(Config::ds_offset + buffer_ * Shared::bytes);
    UNROLL for (int i = 0; i < Config::block_queries / wgmma_k; ++i) {
      store_matrices(shared.operand_address(wave_ * wave_rows, i), ds[i]);
    }
    publish_to_group_unit();
    named_barrier_sync(1, Layout::waves * Target::wave_size);
    return shared;
  }

  DEVICE void start_d_q(typename Layout::Part& d_q, const typename Layout::DsTile& ds,
                        const typename Layout::Keys& keys) const {
    const int row = Layout::part_row(4 * warpgroup_), column = Layout::part_column(4 * warpgroup_);
    begin_group_products();
    UNROLL for (int k = 0; k < Layout::block_keys; k += wgmma_k) {
      group_multiply_add<T, false, false>(ds.from(k, row), keys.from(k, column), d_q, k > 0);
    }
    commit_group_products();
  }

  DEVICE void add_to_dq(const typename Layout::Part& d_q, int64 slot) const {
    const int buffer = Layout::staging + wave_ * Config::wave_buffer_bytes;
    wait_tma_stores<0>();
    wave_sync();
    UNROLL for (int block = 0; block < Layout::part_columns / 8; ++block) {
      store_shared(buffer + (block * Target::wave_size + lane_index()) * 16, d_q[block]);
    }
    publish_to_group_unit();
    wave_sync();
    if (elect_one()) {
      bulk_reduce_add(config_.query_sums, Layout::part_offset(slot, wave_), buffer,
                      Layout::part_size * sizeof(float));
    }
  }

  static DEVICE void scale(Result& sums, float factor) {
    UNROLL for (int i = 0; i < Config::head / 2; ++i) sums.sums[0][i / 4].words[i % 4] *= factor;
  }

  // A gradient has rows of its own only if its strides may differ from its tensor's.
  template <class Own, class OfTensor>
  static DEVICE MappedRows gradient_rows(const WorkTile& work_tile, const Own& own,
                                         const OfTensor& of_tensor) {
    if constexpr (present<Own>) {
      return work_tile.key_rows(own);
    } else {
      return work_tile.key_rows(of_tensor);
    }
  }

  // The slices of split-K are stacked along the batch axis.
  template <class Slices>
  DEVICE void store_slice_of(const Result& sums, const Slices& tensor,
                             const WorkTile& work_tile) const {
    const auto& sequence = work_tile.sequence;
    const int batch = sequence.batch + work_tile.slice * config_.batch;
    store_slice(sums.sums[0], tensor.data, tensor.columns,
                [&](int r) INLINE_LAMBDA -> PredicatedOffset<int64> {
                  const int key = work_tile.first_key + wave_ * wave_rows + lane_row(r);
                  return {row_offset(tensor, batch, work_tile.key_head, sequence.first_key + key),
                          key < sequence.keys};
                });
  }

  template <class Epilogue>
  static DEVICE void store(Epilogue& epilogue, const Result& sums, const TensorMap& map,
                           const MappedRows& rows, int first_key) {
    epilogue.store(sums, TmaStore{[&](int address, int row, int column) INLINE_LAMBDA {
                     rows.store(map, address, column, first_key + row);
                   }});
  }

  const Config& config_;
  const int wave_, warpgroup_;
  typename Layout::QueryRing query_ring_;
  WaveBias<Config, 1, Config::block_queries> bias_;
  int buffer_ = 0;
};

template <class Config>
DEVICE void hopper_attention_backward(const Config& config) {
  using Layout = BackwardLayout<Config>;
  const int wave = wave_index();
  if (thread_index() == 0) {
    Layout::KeyRing::initialise();
    Layout::QueryRing::initialise();
  }
  if (wave == Layout::waves && elect_one()) prefetch_maps(config.k, config.v, config.q, config.d_o);
  specialise_warpgroups<Config, Layout::waves, 1>(
      wave,
      [&](int producer) INLINE_LAMBDA {
        if (producer == 0) produce_kv(config);
        if (producer == 1) produce_q_and_do(config);
      },
      [&]() INLINE_LAMBDA { BackwardConsumer<Config>(config, wave).run(); });
}

}  // namespace ckprof
