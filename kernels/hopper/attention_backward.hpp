// Attention's backward pass on Hopper. Each team owns 64 keys of the block's tile, and keeps their
// dK and dV in registers while tiles of queries pass by. Scores are computed transposed, so that
// the weights and their gradients are left operands as they stand.
//
// dQ sums over the keys of both teams, so the scores' gradients also go to shared memory. Each team
// takes half of that product, and the copy engine adds it to the workspace.
#pragma once

#include "hopper/attention_tiles.hpp"
#include "hopper/attention_workspace.hpp"

namespace ckprof {

template <class Config>
struct BackwardPlan : GradientWorkspace<Config> {
  using T = typename Config::Element;
  static constexpr int block_keys = 2 * team_rows, waves = block_keys / wave_rows;
  using Keys = HeadTile<T, block_keys, Config::head>;
  using Queries = HeadTile<T, Config::block_queries, Config::head>;
  using ScoreGradients = HeadTile<T, block_keys, Config::block_queries>;
  // A stage holds K and V, or else Q and dO, with their rows' statistics in another place.
  using KeyRing = StageRing<Config::key_stages, Config::key_barriers, waves>;
  using QueryRing = StageRing<Config::stages, Config::query_barriers, waves, 1, true>;
  static constexpr int statistics_bytes = BackwardPlan::statistics * sizeof(float);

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

// One tile of keys, which meets the queries of every head that shares them.
template <class Config>
struct BackwardWorkTile {
  Sequence<Config> sequence;
  int index, key_head, first_key;
  Range tiles;  // Of queries.

  DEVICE bool take_from(TileQueue<Config, 1>& queue, const Config& config) {
    constexpr int block_keys = BackwardPlan<Config>::block_keys;
    do {
      if (!queue.pop()) return false;
      sequence = Sequence<Config>(config, queue.sequence);
      first_key = queue.tile * block_keys;
    } while (first_key >= sequence.keys);
    tiles = sequence.queries_of({first_key, first_key + block_keys}).tiles(Config::block_queries);
    index = queue.sequence;
    key_head = queue.head;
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
DEVICE void feed_keys_and_values(const Config& config) {
  using Plan = BackwardPlan<Config>;
  TileQueue<Config, 1> queue(config);
  typename Plan::KeyRing ring;
  for (BackwardWorkTile<Config> work_tile; work_tile.take_from(queue, config);) {
    const int stage = ring.claim(2 * Plan::Keys::bytes);
    Plan::keys(stage, 0).load(ring.full(stage), config.k, work_tile.key_rows(config.k_rows),
                              work_tile.first_key);
    Plan::keys(stage, 1).load(ring.full(stage), config.v, work_tile.key_rows(config.v_rows),
                              work_tile.first_key);
  }
}

template <class Config>
DEVICE void feed_queries_and_gradients(const Config& config) {
  using Plan = BackwardPlan<Config>;
  TileQueue<Config, 1> queue(config);
  typename Plan::QueryRing ring;
  for (BackwardWorkTile<Config> work_tile; work_tile.take_from(queue, config);) {
    work_tile.for_each_step(config, [&](int head, int tile, int64 slot) INLINE_LAMBDA {
      const int stage = ring.claim(2 * Plan::Queries::bytes + Plan::statistics_bytes);
      const auto load = [&](int which, const TensorMap& map, const auto& rows) INLINE_LAMBDA {
        const auto& sequence = work_tile.sequence;
        Plan::queries(stage, which)
            .load(ring.full(stage), map,
                  {rows, sequence.batch, head, sequence.first_query, sequence.queries},
                  tile * Config::block_queries);
      };
      load(0, config.q, config.q_rows);
      load(1, config.d_o, config.d_o_rows);
      bulk_load(Plan::statistics_address(stage), ring.full(stage), config.statistics,
                slot * Plan::statistics, Plan::statistics_bytes);
    });
  }
}

template <class Config>
class BackwardTeam {
  using Plan = BackwardPlan<Config>;
  using WorkTile = BackwardWorkTile<Config>;
  using T = typename Config::Element;
  using Result = Accumulator<typename Config::Result>;
  using Scores = WaveSums<Config::block_queries>;
  using Operand = WaveOperand<T, Config::block_queries>;

 public:
  DEVICE BackwardTeam(const Config& config, int wave)
      : config_(config), wave_(wave), team_(wave / 4) {}

  DEVICE void run() {
    TileQueue<Config, 1> queue(config_);
    typename Plan::KeyRing key_ring;
    for (WorkTile work_tile; work_tile.take_from(queue, config_);) {
      Result d_k, d_v;
      const int key_stage = key_ring.receive();
      work_tile.for_each_step(config_, [&](int, int tile, int slot) INLINE_LAMBDA {
        step(work_tile, key_stage, tile * Config::block_queries, slot, d_k.sums[0], d_v.sums[0]);
      });
      key_ring.release(key_stage);
      UNROLL for (int i = 0; i < Config::head / 2; ++i) d_k.sums[0][i / 4].words[i % 4] *=
          config_.scale;
      // Its buffers are those of dQ.
      WaveEpilogue<typename Config::Result> epilogue(d_k.wave);
      epilogue.finish();
      store(epilogue, d_v, config_.d_v, work_tile.key_rows(config_.v_rows), work_tile.first_key);
      store(epilogue, d_k, config_.d_k, work_tile.key_rows(config_.k_rows), work_tile.first_key);
      // Otherwise the loop seems to diverge, and all its addresses take vector registers.
      wave_sync();
    }
    wait_tma_stores<0>();
  }

 private:
  DEVICE void step(const WorkTile& work_tile, int key_stage, int first_query, int slot,
                   WaveSums<Config::head>& d_k, WaveSums<Config::head>& d_v) {
    const int stage = query_ring_.receive();
    const auto q = Plan::queries(stage, 0), d_o = Plan::queries(stage, 1);
    const auto k = Plan::keys(key_stage, 0), v = Plan::keys(key_stage, 1);
    Scores scores, gradients;
    start_scores(scores, k, team_ * team_rows, q);
    start_scores(gradients, v, team_ * team_rows, d_o);

    wait_group_products<1>();
    claim_group_results(scores);
    mask(scores, work_tile, first_query);
    for_each_score(Plan::statistics_address(stage), [&](int block, int i, float lse) INLINE_LAMBDA {
      scores[block].words[i] = power_of_two(scores[block].words[i] * config_.scale_log2 - lse);
    });

    wait_group_products<0>();
    claim_group_results(gradients);
    const int deltas = Plan::statistics_address(stage) + Config::block_queries * sizeof(float);
    for_each_score(deltas, [&](int block, int i, float delta) INLINE_LAMBDA {
      gradients[block].words[i] = scores[block].words[i] * (gradients[block].words[i] - delta);
    });
    Operand weights, rounded_gradients;
    round_operand(rounded_gradients, gradients);
    round_operand(weights, scores);
    start_weighted_sum(d_v, weights, d_o, true);

    typename Plan::Part d_q;
    start_d_q(d_q, share(rounded_gradients), k);
    start_weighted_sum(d_k, rounded_gradients, q, true);
    wait_group_products<1>();
    claim_group_results(d_q);
    if (first_query + Plan::part_row(wave_) < work_tile.sequence.queries) add(d_q, slot);
    wait_group_products<0>();
    claim_group_results(d_k);
    claim_group_results(d_v);
    query_ring_.release(stage);
  }

  // Queries past the end need no mask: their statistics make their weights zero.
  DEVICE void mask(Scores& scores, const WorkTile& work_tile, int first_query) const {
    const int key = work_tile.first_key + wave_ * wave_rows;
    const Range queries{first_query, first_query + Config::block_queries};
    if (work_tile.sequence.sees_all(queries, {key, key + wave_rows})) return;
    hide<Sequence<Config>::masked>(scores, first_query, -infinity, [&](int r) INLINE_LAMBDA {
      return work_tile.sequence.queries_of({key + own_row(r), key + own_row(r) + 1});
    });
  }

  // Calls visit(block, word, its column's number) for a row of numbers in shared memory.
  template <class Visit>
  static DEVICE void for_each_score(int address, Visit visit) {
    UNROLL for (int block = 0; block < Config::block_queries / 8; ++block) {
      const auto pair = load_shared<float, 2>(address + (8 * block + own_first_column()) * 4);
      UNROLL for (int i = 0; i < 4; ++i) visit(block, i, pair.get(i % 2));
    }
  }

  // Two buffers need one barrier a step: past it, the other team has read the older one.
  DEVICE typename Plan::ScoreGradients share(const Operand& gradients) {
    using Shared = typename Plan::ScoreGradients;
    buffer_ ^= 1;
    const Shared shared(Config::gradient_offset + buffer_ * Shared::bytes);
    UNROLL for (int i = 0; i < Config::block_queries / product_depth; ++i) {
      store_matrices(shared.operand_address(wave_ * wave_rows, i), gradients[i]);
    }
    publish_to_group_unit();
    named_barrier_sync(1, Plan::waves * Target::wave_size);
    return shared;
  }

  DEVICE void start_d_q(typename Plan::Part& d_q, const typename Plan::ScoreGradients& gradients,
                        const typename Plan::Keys& keys) const {
    const int row = Plan::part_row(4 * team_), column = Plan::part_column(4 * team_);
    begin_group_products();
    UNROLL for (int k = 0; k < Plan::block_keys; k += product_depth) {
      group_multiply_add<T, false, false>(gradients.from(k, row), keys.from(k, column), d_q, k > 0);
    }
    commit_group_products();
  }

  DEVICE void add(const typename Plan::Part& d_q, int64 slot) const {
    const int buffer = Config::Result::CTile::offset + wave_ * Config::wave_buffer_bytes;
    wait_tma_stores<0>();
    wave_sync();
    UNROLL for (int block = 0; block < Plan::part_columns / 8; ++block) {
      store_shared(buffer + (block * Target::wave_size + lane_index()) * 16, d_q[block]);
    }
    publish_to_group_unit();
    wave_sync();
    if (elect_one()) {
      bulk_reduce_add(config_.query_sums, Plan::part_offset(slot, wave_), buffer,
                      Plan::part_size * sizeof(float));
    }
  }

  template <class Epilogue>
  static DEVICE void store(Epilogue& epilogue, const Result& sums, const TensorMap& map,
                           const MappedRows& rows, int first_key) {
    epilogue.store(sums, Boxes{[&](int address, int row, int column) INLINE_LAMBDA {
                     rows.store(map, address, column, first_key + row);
                   }});
  }

  const Config& config_;
  const int wave_, team_;
  typename Plan::QueryRing query_ring_;
  int buffer_ = 0;
};

template <class Config>
DEVICE void hopper_attention_backward(const Config& config) {
  using Plan = BackwardPlan<Config>;
  const int wave = wave_index();
  if (thread_index() == 0) {
    Plan::KeyRing::initialise();
    Plan::QueryRing::initialise();
  }
  if (wave == Plan::waves && elect_one()) prefetch_maps(config.k, config.v, config.q, config.d_o);
  specialise_warpgroups<Config, Plan::waves, 1>(
      wave,
      [&](int producer) INLINE_LAMBDA {
        if (producer == 0) feed_keys_and_values(config);
        if (producer == 1) feed_queries_and_gradients(config);
      },
      [&]() INLINE_LAMBDA { BackwardTeam<Config>(config, wave).run(); });
}

}  // namespace ckprof
