// Attention's forward pass on Hopper. Each team owns 64 rows of the block's tile of queries, and
// all read the same keys and values, which come through one ring in the order K0, K1, V0, K2, V1...
//
// A step starts the scores of one tile of keys and the weighted sum of the tile before, and takes
// the softmax while that sum runs. Teams start their steps in turn, so one team's softmax also
// overlaps the others' products. The steps run on from one job into the next.
#pragma once

#include "hopper/attention_softmax.hpp"

namespace ckprof {

template <class Config>
struct ForwardPlan {
  using T = typename Config::Element;
  static constexpr int rows = Config::teams * team_rows, waves = rows / wave_rows;
  using Queries = HeadTile<T, rows, Config::head>;
  using Keys = HeadTile<T, Config::block_keys, Config::head>;
  using Values = HeadTile<T, Config::block_keys, Config::head_v>;
  using QueryRing = StageRing<Config::query_stages, Config::query_barriers, waves>;
  using KeyRing = StageRing<Config::stages, Config::key_barriers, waves, Config::cluster_blocks>;

  static DEVICE int query_address(int stage) {
    return Config::query_offset + stage * Queries::bytes;
  }
  static DEVICE int key_address(int stage) { return stage * larger(Keys::bytes, Values::bytes); }
  static DEVICE int rank() { return static_cast<uint32>(block_index()) % Config::cluster_blocks; }
};

// One tile of rows. `Config::packed_heads` heads that share their keys lie side by side in it.
template <class Config>
struct ForwardWorkTile {
  using Plan = ForwardPlan<Config>;
  static constexpr int block_queries = Plan::rows / Config::packed_heads;

  Sequence<Config> sequence;
  int head, first_query;
  Range tiles;  // Of keys. The blocks of a cluster take the same ones, and at least one.

  DEVICE bool take_from(TileQueue<Config, Config::cluster_blocks>& queue, const Config& config) {
    constexpr int cluster_queries = Config::cluster_blocks * block_queries;
    do {
      if (!queue.pop()) return false;
      sequence = Sequence<Config>(config, queue.sequence);
      first_query = queue.tile * cluster_queries;
    } while (first_query >= sequence.queries);
    tiles =
        sequence.keys_of({first_query, first_query + cluster_queries}).tiles(Config::block_keys);
    tiles.end = larger(tiles.end, 1);
    first_query += Plan::rank() * block_queries;
    head = queue.head * Config::packed_heads;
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
DEVICE void feed_queries(const Config& config) {
  using Plan = ForwardPlan<Config>;
  TileQueue<Config, Config::cluster_blocks> queue(config);
  typename Plan::QueryRing ring;
  for (ForwardWorkTile<Config> work_tile; work_tile.take_from(queue, config);) {
    const int stage = ring.claim(Plan::Queries::bytes);
    typename Plan::Queries(Plan::query_address(stage))
        .load(ring.full(stage), config.q, work_tile.query_rows(config.q_rows),
              work_tile.first_query);
  }
}

template <class Config>
DEVICE void feed_keys(const Config& config) {
  using Plan = ForwardPlan<Config>;
  TileQueue<Config, Config::cluster_blocks> queue(config);
  typename Plan::KeyRing ring;
  const auto feed = [&]<class Tile>(Tile*, const TensorMap& map, const MappedRows& rows,
                                    int tile) INLINE_LAMBDA {
    const int stage = ring.claim(Tile::bytes);
    Tile(Plan::key_address(stage))
        .template load<Config::cluster_blocks>(ring.full(stage), map, rows,
                                               tile * Config::block_keys, Plan::rank());
  };
  constexpr typename Plan::Keys* keys = nullptr;
  constexpr typename Plan::Values* values = nullptr;
  MappedRows owed_rows(config.v_rows, 0, 0, 0, 0);
  int owed_tile = -1;
  for (ForwardWorkTile<Config> work_tile; work_tile.take_from(queue, config);) {
    const MappedRows key_rows = work_tile.key_rows(config, config.k_rows);
    const MappedRows value_rows = work_tile.key_rows(config, config.v_rows);
    NO_UNROLL for (int tile = work_tile.tiles.first; tile < work_tile.tiles.end; ++tile) {
      feed(keys, config.k, key_rows, tile);
      if (owed_tile >= 0) feed(values, config.v, owed_rows, owed_tile);
      owed_rows = value_rows;
      owed_tile = tile;
    }
  }
  if (owed_tile >= 0) feed(values, config.v, owed_rows, owed_tile);
  ring.outlive_readers();
}

template <class Config>
class ForwardTeam {
  using Plan = ForwardPlan<Config>;
  using WorkTile = ForwardWorkTile<Config>;
  using T = typename Config::Element;
  using Result = Accumulator<typename Config::Result>;
  using Softmax = DeferredSoftmax<typename Result::Layout>;

 public:
  DEVICE ForwardTeam(const Config& config, int wave)
      : config_(config), wave_(wave), team_(wave / 4), epilogue_(wave) {}

  DEVICE void run() {
    TileQueue<Config, Config::cluster_blocks> queue(config_);
    WorkTile work_tile;
    if (!work_tile.take_from(queue, config_)) return;
    if (team_ == Config::teams - 1) pass_turn();
    receive_queries();
    step<true, false>(work_tile, work_tile.tiles.first, false);
    while (true) {
      NO_UNROLL for (int tile = work_tile.tiles.first + 1; tile < work_tile.tiles.end; ++tile) {
        step<false, true>(work_tile, tile, tile > work_tile.tiles.first + 1);
        softmax_.follow(output());
      }
      const WorkTile finished = work_tile;
      const Softmax totals = softmax_;
      const bool adds = work_tile.tiles.end > work_tile.tiles.first + 1;
      const bool more = work_tile.take_from(queue, config_);
      if (more) {
        receive_queries();
        step<true, true>(work_tile, work_tile.tiles.first, adds);
      } else {
        finish_values(start_values(adds));
      }
      store(finished, totals);
      if (!more) break;
    }
    epilogue_.finish();
  }

 private:
  // `owes` says that the weights of an earlier tile wait for their values, and `adds` that those
  // are not the first of their rows.
  template <bool first, bool owes>
  DEVICE void step(const WorkTile& work_tile, int tile, bool adds) {
    WaveSums<Config::block_keys> scores;
    const int key_stage = key_ring_.receive();
    const typename Plan::Keys keys(Plan::key_address(key_stage));
    await_turn();
    if constexpr (Config::holds_queries) {
      start_scores(scores, held_queries_, keys);
    } else {
      start_scores(scores, shared_queries(), team_ * team_rows, keys);
    }
    const int value_stage = owes ? start_values(adds) : 0;
    pass_turn();

    wait_group_products<owes>();
    claim_group_results(scores);
    key_ring_.release(key_stage);
    if (!Config::holds_queries && tile + 1 == work_tile.tiles.end)
      query_ring_.release(query_stage_);
    mask(scores, work_tile, tile * Config::block_keys);
    softmax_.template weigh<first>(scores, config_.scale_log2);

    if constexpr (owes) finish_values(value_stage);
    round_operand(weights_, scores);
  }

  DEVICE int start_values(bool adds) {
    const int stage = key_ring_.receive();
    start_weighted_sum(output(), weights_, typename Plan::Values(Plan::key_address(stage)), adds);
    return stage;
  }

  DEVICE void finish_values(int stage) {
    wait_group_products<0>();
    claim_group_results(output());
    key_ring_.release(stage);
  }

  DEVICE void mask(WaveSums<Config::block_keys>& scores, const WorkTile& work_tile,
                   int first_key) const {
    const int row = wave_ * wave_rows;
    const Range queries{work_tile.query_of(row), work_tile.query_of(row + wave_rows - 1) + 1};
    if (work_tile.sequence.sees_all(queries, {first_key, first_key + Config::block_keys})) return;
    hide<Sequence<Config>::masked>(scores, first_key, -infinity, [&](int r) INLINE_LAMBDA {
      const int query = work_tile.query_of(row + own_row(r));
      return work_tile.sequence.keys_of({query, query + 1});
    });
  }

  DEVICE typename Plan::Queries shared_queries() const {
    return typename Plan::Queries(Plan::query_address(query_stage_));
  }

  DEVICE void receive_queries() {
    query_stage_ = query_ring_.receive();
    if constexpr (Config::holds_queries) {
      UNROLL for (int i = 0; i < Config::head / product_depth; ++i) {
        held_queries_[i] =
            load_matrices<T, 4, false>(shared_queries().operand_address(wave_ * wave_rows, i));
      }
      wave_sync();
      query_ring_.release(query_stage_);
    }
  }

  DEVICE void store(const WorkTile& work_tile, Softmax totals) {
    totals.normalise(output(), 1);
    if constexpr (requires { config_.lse; }) {
      UNROLL for (int r = 0; r < 2; ++r) {
        const uint32 row = wave_ * wave_rows + own_row(r);
        const int query = work_tile.query_of(row),
                  head = work_tile.head + row % Config::packed_heads;
        const int64 offset = row_offset(config_.lse, work_tile.sequence.batch, head,
                                        work_tile.sequence.first_query + query);
        store_global(config_.lse.data, offset, Vector<float, 1>{{totals.log_sum_exp(r)}},
                     own_first_column() == 0 && query < work_tile.sequence.queries);
      }
    }
    const MappedRows rows = work_tile.query_rows(config_.o_rows);
    epilogue_.store(output_, Boxes{[&](int address, int row, int column) INLINE_LAMBDA {
                      rows.store(config_.o, address, column, work_tile.query_of(row));
                    }});
  }

  DEVICE void await_turn() const {
    if constexpr (Config::teams > 1) named_barrier_sync(1 + team_, turn_threads);
  }

  DEVICE void pass_turn() const {
    if constexpr (Config::teams > 1) {
      named_barrier_arrive(team_ == Config::teams - 1 ? 1 : 2 + team_, turn_threads);
    }
  }

  DEVICE WaveSums<Config::head_v>& output() { return output_.sums[0]; }

  static constexpr int turn_threads = 2 * 4 * Target::wave_size;

  const Config& config_;
  const int wave_, team_;
  typename Plan::QueryRing query_ring_;
  typename Plan::KeyRing key_ring_;
  int query_stage_;
  WaveOperand<T, Config::head> held_queries_;
  WaveOperand<T, Config::block_keys> weights_;
  Softmax softmax_;
  Result output_;
  WaveEpilogue<typename Config::Result> epilogue_;
};

template <class Config>
DEVICE void hopper_attention_forward(const Config& config) {
  using Plan = ForwardPlan<Config>;
  const int wave = wave_index();
  if (thread_index() == 0) {
    Plan::QueryRing::initialise();
    Plan::KeyRing::initialise();
  }
  if (wave == Plan::waves && elect_one()) prefetch_maps(config.q, config.k, config.v, config.o);
  specialise_warpgroups<Config, Plan::waves, Config::cluster_blocks>(
      wave,
      [&](int producer) INLINE_LAMBDA {
        if (producer == 0) feed_keys(config);
        if (producer == 1) feed_queries(config);
      },
      [&]() INLINE_LAMBDA { ForwardTeam<Config>(config, wave).run(); });
}

}  // namespace ckprof
