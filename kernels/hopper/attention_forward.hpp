// Attention's forward pass on Hopper, scheduled like FlashAttention-3. Each consumer warpgroup owns
// 64 rows of the block's tile of queries. All of them read the same keys and values, which TMA
// loads into one ring in the order K0, K1, V0, K2, V1 and so on.
//
// A step starts S = Q K^T for one tile of keys and O += P V for the previous tile, and computes the
// softmax while P V runs. The warpgroups take turns to start their steps (ping-pong), so one
// warpgroup's softmax also overlaps the wgmmas of the others. The pipeline continues from one work
// tile into the next.
#pragma once

#include "hopper/attention_softmax.hpp"

namespace ckprof {

template <class Config>
struct ForwardLayout {
  using T = typename Config::Element;
  static constexpr int rows = Config::warpgroups * warpgroup_rows, waves = rows / wave_rows;
  using Queries = HeadTile<T, rows, Config::head>;
  using Keys = HeadTile<T, Config::block_keys, Config::head>;
  using Values = HeadTile<T, Config::block_keys, Config::head_v>;
  using QueryRing = StageRing<Config::query_stages, Config::query_barriers, waves>;
  using KeyRing = StageRing<Config::stages, Config::key_barriers, waves, Config::cluster_blocks>;
  using Scheduler = AttentionScheduler<Config, Config::cluster_blocks>;
  using Staging = typename Config::Result::CTile;

  static_assert(Config::stages * larger(Keys::bytes, Values::bytes) <= Config::query_offset);
  static_assert(Config::query_offset + Config::query_stages * Queries::bytes <= Staging::offset);
  static_assert(Staging::offset + Staging::buffers * rows * Staging::chunk_columns * sizeof(T) <=
                Config::key_barriers);
  static_assert(Config::key_barriers + Config::stages * stage_barrier_bytes <=
                Config::query_barriers);
  static_assert(Config::query_barriers + Config::query_stages * stage_barrier_bytes <=
                Config::shared_bytes);

  static DEVICE int query_address(int stage) {
    return Config::query_offset + stage * Queries::bytes;
  }
  static DEVICE int key_address(int stage) { return stage * larger(Keys::bytes, Values::bytes); }
  static DEVICE int rank() { return static_cast<uint32>(block_index()) % Config::cluster_blocks; }
};

// One tile of queries. Its rows interleave `Config::packed_heads` heads that share their keys.
template <class Config>
struct ForwardWorkTile {
  using Layout = ForwardLayout<Config>;
  static constexpr int block_queries = Layout::rows / Config::packed_heads;

  Sequence<Config> sequence;
  int head, first_query;
  Range tiles;  // The tiles of keys. There is at least one, and a whole cluster has the same.

  DEVICE bool fetch(typename Layout::Scheduler& scheduler, const Config& config) {
    constexpr int cluster_queries = Config::cluster_blocks * block_queries;
    do {
      if (!scheduler.pop()) return false;
      sequence = Sequence<Config>(config, scheduler.sequence);
      first_query = scheduler.tile * cluster_queries;
    } while (first_query >= sequence.queries);
    tiles = sequence.visible_keys({first_query, first_query + cluster_queries})
                .tiles(Config::block_keys);
    tiles.end = larger(tiles.end, 1);
    first_query += Layout::rank() * block_queries;
    head = scheduler.head * Config::packed_heads;
    return true;
  }

  DEVICE int query_of(uint32 row) const { return first_query + row / Config::packed_heads; }

  template <class Map>
  DEVICE MappedRows query_rows(const Map& map) const {
    return {map, sequence.batch, head, sequence.first_query, sequence.queries};
  }

  template <class Map>
  DEVICE MappedRows key_rows(const Config& config, const Map& map) const {
    int key_head = head;
    divmod(key_head, config.heads_per_key);
    return {map, sequence.batch, key_head, sequence.first_key, sequence.keys};
  }
};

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
                                    int tile) INLINE_LAMBDA {
    const int stage = ring.claim(Tile::bytes);
    Tile(Layout::key_address(stage))
        .template load<Config::cluster_blocks>(ring.full(stage), map, rows,
                                               tile * Config::block_keys, Layout::rank());
  };
  constexpr typename Layout::Keys* keys = nullptr;
  constexpr typename Layout::Values* values = nullptr;
  MappedRows pending_rows(config.v_rows, 0, 0, 0, 0);
  int pending_tile = -1;
  for (ForwardWorkTile<Config> work_tile; work_tile.fetch(scheduler, config);) {
    const MappedRows key_rows = work_tile.key_rows(config, config.k_rows);
    const MappedRows value_rows = work_tile.key_rows(config, config.v_rows);
    NO_UNROLL for (int tile = work_tile.tiles.first; tile < work_tile.tiles.end; ++tile) {
      load(keys, config.k, key_rows, tile);
      if (pending_tile >= 0) load(values, config.v, pending_rows, pending_tile);
      pending_rows = value_rows;
      pending_tile = tile;
    }
  }
  if (pending_tile >= 0) load(values, config.v, pending_rows, pending_tile);
  ring.outlive_readers();
}

template <class Config>
class ForwardConsumer {
  using Layout = ForwardLayout<Config>;
  using WorkTile = ForwardWorkTile<Config>;
  using T = typename Config::Element;
  using Result = Accumulator<typename Config::Result>;
  using Softmax = DeferredSoftmax<typename Result::Layout>;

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
      NO_UNROLL for (int tile = work_tile.tiles.first + 1; tile < work_tile.tiles.end; ++tile) {
        step<false, true>(work_tile, tile, tile > work_tile.tiles.first + 1);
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

    wait_group_products<has_pending_p>();
    claim_group_results(scores);
    key_ring_.release(key_stage);
    if (!Config::holds_queries && tile + 1 == work_tile.tiles.end)
      query_ring_.release(query_stage_);
    mask(scores, work_tile, tile * Config::block_keys);
    softmax_.template step<first>(scores, config_.scale_log2);

    if constexpr (has_pending_p) finish_pv(value_stage);
    round_operand(p_, scores);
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
    apply_mask<Sequence<Config>::masked>(scores, first_key, [&](int r) INLINE_LAMBDA {
      const int query = work_tile.query_of(row + lane_row(r));
      return work_tile.sequence.visible_keys({query, query + 1});
    });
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

  DEVICE void store(const WorkTile& work_tile, Softmax final_softmax) {
    final_softmax.normalise(output(), 1);
    if constexpr (present<decltype(config_.lse)>) {
      UNROLL for (int r = 0; r < 2; ++r) {
        const uint32 row = wave_ * wave_rows + lane_row(r);
        const int query = work_tile.query_of(row),
                  head = work_tile.head + row % Config::packed_heads;
        const int64 offset = row_offset(config_.lse, work_tile.sequence.batch, head,
                                        work_tile.sequence.first_query + query);
        store_global(config_.lse.data, offset, Vector<float, 1>{{final_softmax.log_sum_exp(r)}},
                     lane_first_column() == 0 && query < work_tile.sequence.queries);
      }
    }
    const MappedRows rows = work_tile.query_rows(config_.o_rows);
    epilogue_.store(output_, TmaStore{[&](int address, int row, int column) INLINE_LAMBDA {
                      rows.store(config_.o, address, column, work_tile.query_of(row));
                    }});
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
}

}  // namespace ckprof
