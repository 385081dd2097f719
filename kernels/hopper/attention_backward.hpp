// Attention's backward pass on Hopper. Each of two consumer warpgroups owns 64 keys of the block's
// tile, and keeps their dK and dV in registers while tiles of queries stream past. S is computed
// transposed, so that P and dS are already in the register layout of a left operand.
//
// dQ sums over the keys of both warpgroups, so dS also goes to shared memory. Each warpgroup
// computes half of dQ = dS K, and a TMA reduction adds it to the workspace.
#pragma once

#include "hopper/attention_tiles.hpp"
#include "hopper/attention_workspace.hpp"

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

// One tile of keys. It visits the queries of every head that shares those keys.
template <class Config>
struct BackwardWorkTile {
  Sequence<Config> sequence;
  int index, key_head, first_key;
  Range tiles;  // The tiles of queries.

  DEVICE bool fetch(AttentionScheduler<Config, 1>& scheduler, const Config& config) {
    constexpr int block_keys = BackwardLayout<Config>::block_keys;
    do {
      if (!scheduler.pop()) return false;
      sequence = Sequence<Config>(config, scheduler.sequence);
      first_key = scheduler.tile * block_keys;
    } while (first_key >= sequence.keys);
    tiles =
        sequence.visible_queries({first_key, first_key + block_keys}).tiles(Config::block_queries);
    index = scheduler.sequence;
    key_head = scheduler.head;
    return true;
  }

  // Calls visit(head, tile, the tile's number in the workspace).
  template <class Visit>
  DEVICE void for_each_step(const Config& config, Visit visit) const {
    const int first_head = key_head * config.heads_per_key;
    NO_UNROLL for (int head = first_head; head < first_head + config.heads_per_key; ++head) {
      const int first_slot = (index * config.query_heads.value + head) * config.query_tiles.value;
      NO_UNROLL for (int tile = tiles.first; tile < tiles.end; ++tile) {
        visit(head, tile, first_slot + tile);
      }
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

 public:
  DEVICE BackwardConsumer(const Config& config, int wave)
      : config_(config), wave_(wave), warpgroup_(wave / 4) {}

  DEVICE void run() {
    AttentionScheduler<Config, 1> scheduler(config_);
    typename Layout::KeyRing key_ring;
    for (WorkTile work_tile; work_tile.fetch(scheduler, config_);) {
      Result d_k, d_v;
      const int key_stage = key_ring.receive();
      work_tile.for_each_step(config_, [&](int, int tile, int slot) INLINE_LAMBDA {
        step(work_tile, key_stage, tile * Config::block_queries, slot, d_k.sums[0], d_v.sums[0]);
      });
      key_ring.release(key_stage);
      UNROLL for (int i = 0; i < Config::head / 2; ++i) d_k.sums[0][i / 4].words[i % 4] *=
          config_.scale;
      // The epilogue reuses dQ's buffers, so their reductions must finish first.
      WaveEpilogue<typename Config::Result> epilogue(d_k.wave);
      epilogue.finish();
      store(epilogue, d_v, config_.d_v, work_tile.key_rows(config_.v_rows), work_tile.first_key);
      store(epilogue, d_k, config_.d_k, work_tile.key_rows(config_.k_rows), work_tile.first_key);
      // Without this, the compiler assumes that the loop diverges and keeps all its addresses in
      // vector registers.
      wave_sync();
    }
    wait_tma_stores<0>();
  }

 private:
  DEVICE void step(const WorkTile& work_tile, int key_stage, int first_query, int slot,
                   WaveAccumulator<Config::head>& d_k, WaveAccumulator<Config::head>& d_v) {
    const int stage = query_ring_.receive();
    const auto q = Layout::queries(stage, 0), d_o = Layout::queries(stage, 1);
    const auto k = Layout::keys(key_stage, 0), v = Layout::keys(key_stage, 1);
    Scores scores, ds;
    start_scores(scores, k, warpgroup_ * warpgroup_rows, q);
    start_scores(ds, v, warpgroup_ * warpgroup_rows, d_o);

    wait_group_products<1>();
    claim_group_results(scores);
    mask(scores, work_tile, first_query);
    for_each_score(
        Layout::statistics_address(stage), [&](int block, int i, float lse) INLINE_LAMBDA {
          scores[block].words[i] = power_of_two(scores[block].words[i] * config_.scale_log2 - lse);
        });

    wait_group_products<0>();
    claim_group_results(ds);
    const int deltas = Layout::statistics_address(stage) + Config::block_queries * sizeof(float);
    for_each_score(deltas, [&](int block, int i, float delta) INLINE_LAMBDA {
      ds[block].words[i] = scores[block].words[i] * (ds[block].words[i] - delta);
    });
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
  // statistic for each column at `address`.
  template <class Visit>
  static DEVICE void for_each_score(int address, Visit visit) {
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
