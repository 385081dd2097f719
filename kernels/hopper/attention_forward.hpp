// Attention's forward pass on Hopper, scheduled like FlashAttention-3. Each consumer warpgroup owns
// 64 rows of the block's tile of queries. All of them read the same keys and values, which TMA
// loads into one ring in the order K0, K1, V0, K2, V1 and so on.
//
// A step starts S = Q K^T for one tile of keys and O += P V for the previous tile, and computes the
// softmax while P V runs. The warpgroups take turns to start their steps (ping-pong), so one
// warpgroup's softmax also overlaps the wgmmas of the others. The pipeline continues from one work
// tile into the next.
#pragma once

#include "hopper/attention_bias.hpp"
#include "hopper/attention_softmax.hpp"
#include "hopper/attention_combine.hpp"

namespace ckprof {

template <class Config>
DEVICE void produce_q(const Config& config) {
  using Layout = ForwardLayout<Config>;
  typename Layout::Scheduler scheduler(config);
  typename Layout::QueryRing ring;
  for (ForwardWorkTile<Config> work_tile; work_tile.fetch(scheduler, config);) {
    const int stage = ring.claim(Layout::Queries::bytes);
    typename Layout::Queries(Layout::query_address(stage))
        .load(ring.full(stage), config.q, work_tile.query_rows(config.q_rows),
              work_tile.first_query);
  }
}

template <class Config>
DEVICE void produce_kv(const Config& config) {
  using Layout = ForwardLayout<Config>;
  typename Layout::Scheduler scheduler(config);
  typename Layout::KeyRing ring;
  const auto load = [&]<class Tile>(Tile*, const TensorMap& map, const MappedRows& rows,
                                    int first_key) INLINE_LAMBDA {
    const int stage = ring.claim(Tile::bytes);
    Tile(Layout::key_address(stage))
        .template load<Config::cluster_blocks>(ring.full(stage), map, rows, first_key,
                                               Layout::rank());
  };
  constexpr typename Layout::Keys* keys = nullptr;
  constexpr typename Layout::Values* values = nullptr;
  MappedRows pending_rows(config.v_rows, 0, 0, 0, 0);
  int pending_key = -1;
  for (ForwardWorkTile<Config> work_tile; work_tile.fetch(scheduler, config);) {
    MappedRows key_rows = work_tile.key_rows(config, config.k_rows);
    MappedRows value_rows = work_tile.key_rows(config, config.v_rows);
    NO_UNROLL for (int tile = work_tile.tiles.first; tile < work_tile.tiles.end;
                   tile = work_tile.tile_after(config, tile).tile) {
      int first_key = work_tile.first_key(tile);
      if constexpr (present<decltype(config.pages)>) {
        key_rows = work_tile.key_rows(config, config.k_rows, first_key);
        value_rows = work_tile.key_rows(config, config.v_rows, first_key);
        int page = first_key;
        first_key = divmod(page, config.pages.size);
      }
      load(keys, config.k, key_rows, first_key);
      if (pending_key >= 0) load(values, config.v, pending_rows, pending_key);
      pending_rows = value_rows;
      pending_key = first_key;
    }
  }
  if (pending_key >= 0) load(values, config.v, pending_rows, pending_key);
  ring.outlive_readers();
}

template <class Config>
class ForwardConsumer {
  using Layout = ForwardLayout<Config>;
  using WorkTile = ForwardWorkTile<Config>;
  using T = typename Config::Element;
  using Result = Accumulator<typename Config::Result>;
  using Softmax = DeferredSoftmax<typename Result::Layout, Config::adds_bias>;
  using Scores = WaveScores<Result, Config::block_keys>;
  using Modifiers = ScoreModifiers<Config, Scores>;

 public:
  DEVICE ForwardConsumer(const Config& config, int wave)
      : config_(config), wave_(wave), warpgroup_(wave / 4), epilogue_(wave) {}

  DEVICE void run() {
    typename Layout::Scheduler scheduler(config_);
    WorkTile work_tile;
    if (!work_tile.fetch(scheduler, config_)) return;
    if (warpgroup_ == Config::warpgroups - 1) pass_turn();
    receive_queries();
    step<true, false>(work_tile, work_tile.tiles.first, false);
    while (true) {
      const int second = tile_after(work_tile.tiles.first);
      NO_UNROLL for (int tile = second; tile < work_tile.tiles.end; tile = tile_after(tile)) {
        step<false, true>(work_tile, tile, tile > second);
        softmax_.rescale_output(output());
      }
      const WorkTile finished = work_tile;
      const Softmax final_softmax = softmax_;
      const bool accumulates = work_tile.tiles.end > work_tile.tiles.first + 1;
      const bool more = work_tile.fetch(scheduler, config_);
      if (more) {
        receive_queries();
        step<true, true>(work_tile, work_tile.tiles.first, accumulates);
      } else {
        finish_pv(start_pv(accumulates));
      }
      store(finished, final_softmax);
      if (!more) break;
    }
    epilogue_.finish();
  }

 private:
  // `has_pending_p` is true if the previous tile's P has not been multiplied by V yet.
  // `accumulates` is true if that product adds to O, and false if it is the first of its work tile.
  template <bool first, bool has_pending_p>
  DEVICE void step(const WorkTile& work_tile, int tile, bool accumulates) {
    const int first_key = work_tile.first_key(tile);
    if constexpr (first) {
      fetch_bias(work_tile,
                 {tile, (work_tile.mask_rows(config_).flags(first_key) & biased_flag) != 0});
    }
    WaveAccumulator<Config::block_keys> scores;
    const int key_stage = key_ring_.receive();
    const typename Layout::Keys keys(Layout::key_address(key_stage));
    await_turn();
    if constexpr (Config::holds_queries) {
      start_scores(scores, held_queries_, keys);
    } else {
      start_scores(scores, shared_queries(), warpgroup_ * warpgroup_rows, keys);
    }
    const int value_stage = has_pending_p ? start_pv(accumulates) : 0;
    pass_turn();
    next_ = work_tile.tile_after(config_, tile);  // This reads the map while wgmma runs.

    wait_group_products<has_pending_p>();
    claim_group_results(scores);
    key_ring_.release(key_stage);
    if (!Config::holds_queries && tile + 1 == work_tile.tiles.end)
      query_ring_.release(query_stage_);
    const typename Scores::Rows rows{wave_};
    const Modifiers modifiers{config_, work_tile.sequence, work_tile.index, rows};
    Scores view{scores};
    bias_.apply(modifiers, view, first_key, [&](int row) INLINE_LAMBDA {
      return ScoreRow{work_tile.query_of(row), work_tile.head_of(row)};
    });
    if (next_.tile < work_tile.tiles.end) fetch_bias(work_tile, next_);
    mask(scores, work_tile, first_key);
    softmax_.template step<first>(scores, modifiers.scale());
    if constexpr (Modifiers::drops) {
      modifiers.drop(view, work_tile.head, work_tile.first_query, first_key,
                     [](float) { return 0.0f; });
    }

    if constexpr (has_pending_p) finish_pv(value_stage);
    round_operand(p_, scores);
  }

  // The tile of the next step, given that of the last.
  DEVICE int tile_after(int tile) const {
    return MaskRows<Config>::has_map ? next_.tile : tile + 1;
  }

  DEVICE void fetch_bias(const WorkTile& work_tile, VisibleTile visible) {
    bias_.fetch(work_tile.mask_rows(config_), wave_, work_tile.first_key(visible.tile),
                work_tile.sequence.queries, visible.is_biased);
  }

  DEVICE int start_pv(bool accumulates) {
    const int stage = key_ring_.receive();
    start_weighted_sum(output(), p_, typename Layout::Values(Layout::key_address(stage)),
                       accumulates);
    return stage;
  }

  DEVICE void finish_pv(int stage) {
    wait_group_products<0>();
    claim_group_results(output());
    key_ring_.release(stage);
  }

  DEVICE void mask(WaveAccumulator<Config::block_keys>& scores, const WorkTile& work_tile,
                   int first_key) const {
    const int row = wave_ * wave_rows;
    const Range queries{work_tile.query_of(row), work_tile.query_of(row + wave_rows - 1) + 1};
    if (work_tile.sequence.is_unmasked(queries, {first_key, first_key + Config::block_keys}))
      return;
    const auto window = [&](int r) INLINE_LAMBDA {
      const int query = work_tile.query_of(row + lane_row(r));
      return work_tile.sequence.visible_keys({query, query + 1});
    };
    apply_mask<Sequence<Config>::masked, Sequence<Config>::has_sinks>(scores, first_key, window,
                                                                      work_tile.sequence.sinks);
  }

  DEVICE typename Layout::Queries shared_queries() const {
    return typename Layout::Queries(Layout::query_address(query_stage_));
  }

  DEVICE void receive_queries() {
    query_stage_ = query_ring_.receive();
    if constexpr (Config::holds_queries) {
      UNROLL for (int i = 0; i < Config::head / wgmma_k; ++i) {
        held_queries_[i] =
            load_matrices<T, 4, false>(shared_queries().operand_address(wave_ * wave_rows, i));
      }
      wave_sync();
      query_ring_.release(query_stage_);
    }
  }

  DEVICE uint32 row_in_tile(int r) const { return wave_ * wave_rows + lane_row(r); }

  DEVICE void store(const WorkTile& work_tile, Softmax final_softmax) {
    if constexpr (present<decltype(config_.sink_logits)>) {
      UNROLL for (int r = 0; r < 2; ++r) {
        const int head = work_tile.head_of(row_in_tile(r));
        const float logit = load_global<1>(config_.sink_logits, head, true).get(0);
        final_softmax.add_sink(output(), r, work_tile.slice == 0 ? logit : -infinity);
      }
    }
    final_softmax.normalise(output(), Modifiers::drops ? config_.gain : 1);
    if constexpr (Config::combines_in_cluster) {
      // The slice overwrites the ring, which the other waves' wgmma must have finished reading.
      static_assert(Config::warpgroups == 1);
      named_barrier_sync(1, Layout::waves * Target::wave_size);
      UNROLL for (int r = 0; r < 2; ++r) {
        if (!work_tile.has_row(row_in_tile(r))) continue;
        SharedSlice<Config>::store_row(output(), r, row_in_tile(r), final_softmax.log_sum_exp(r));
      }
    } else {
      store_to_global(work_tile, final_softmax);
    }
  }

  DEVICE void store_to_global(const WorkTile& work_tile, const Softmax& final_softmax) {
    // The slices of split-KV are stacked along the batch axis.
    const auto locate = [&](const auto& tensor, int r) INLINE_LAMBDA -> PredicatedOffset<int64> {
      const uint32 row = row_in_tile(r);
      const int batch = work_tile.sequence.batch + work_tile.slice * config_.batch;
      const int query = work_tile.sequence.first_query + work_tile.query_of(row);
      return {row_offset(tensor, batch, work_tile.head_of(row), query), work_tile.has_row(row)};
    };
    const auto store_statistic = [&](const auto& tensor, int r, float value) INLINE_LAMBDA {
      const auto where = locate(tensor, r);
      store_global(tensor.data, where.offset, Vector<float, 1>{{value}},
                   lane_first_column() == 0 && where.valid);
    };
    UNROLL for (int r = 0; r < 2; ++r) {
      if constexpr (present<decltype(config_.lse)>)
        store_statistic(config_.lse, r, final_softmax.log_sum_exp(r));
      if constexpr (present<decltype(config_.remainders)>)
        store_statistic(config_.remainders, r, final_softmax.remainder(r));
    }
    if constexpr (present<decltype(config_.split)>) {
      const auto& split = config_.split;
      store_slice(output(), split.o.data, split.columns,
                  [&](int r) INLINE_LAMBDA { return locate(split.o, r); });
    } else {
      const MappedRows rows = work_tile.query_rows(config_.o_rows);
      epilogue_.store(output_, TmaStore{[&](int address, int row, int column) INLINE_LAMBDA {
                        rows.store(config_.o, address, column, work_tile.query_of(row));
                      }});
    }
  }

  DEVICE void await_turn() const {
    if constexpr (Config::warpgroups > 1) named_barrier_sync(1 + warpgroup_, turn_threads);
  }

  DEVICE void pass_turn() const {
    if constexpr (Config::warpgroups > 1) {
      named_barrier_arrive(warpgroup_ == Config::warpgroups - 1 ? 1 : 2 + warpgroup_, turn_threads);
    }
  }

  DEVICE WaveAccumulator<Config::head_v>& output() { return output_.sums[0]; }

  static constexpr int turn_threads = 2 * 4 * Target::wave_size;

  const Config& config_;
  const int wave_, warpgroup_;
  typename Layout::QueryRing query_ring_;
  typename Layout::KeyRing key_ring_;
  int query_stage_;
  WaveOperand<T, Config::head> held_queries_;
  WaveOperand<T, Config::block_keys> p_;
  WaveBias<Config, Config::packed_heads, Config::block_keys> bias_;
  VisibleTile next_;
  Softmax softmax_;
  Result output_;
  WaveEpilogue<typename Config::Result> epilogue_;
};

template <class Config>
DEVICE void hopper_attention_forward(const Config& config) {
  using Layout = ForwardLayout<Config>;
  const int wave = wave_index();
  if (thread_index() == 0) {
    Layout::QueryRing::initialise();
    Layout::KeyRing::initialise();
  }
  if (wave == Layout::waves && elect_one()) prefetch_maps(config.q, config.k, config.v, config.o);
  specialise_warpgroups<Config, Layout::waves, Config::cluster_blocks>(
      wave,
      [&](int producer) INLINE_LAMBDA {
        if (producer == 0) produce_kv(config);
        if (producer == 1) produce_q(config);
      },
      [&]() INLINE_LAMBDA { ForwardConsumer<Config>(config, wave).run(); });
  if constexpr (Config::combines_in_cluster) combine_in_cluster(config);
}

}  // namespace ckprof
