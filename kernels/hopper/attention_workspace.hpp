// The workspace of attention's backward pass on Hopper, and the launches before and after the main
// one. Each tile of queries has a slot that holds its statistics and its fp32 accumulator for dQ.
// The accumulator is stored in the order of the registers that add to it, so that each wave's part
// is contiguous.
#pragma once

#include "attention/rows.hpp"
#include "hopper/attention_tiles.hpp"

namespace ckprof {

template <class Config>
struct GradientWorkspace {
  // Every row's log-sum-exp in base 2, and then every row's delta, the sum of O times dO. With an
  // added bias, the log-sum-exp stays in natural units, and every row's remainder follows.
  static constexpr int statistics = (Config::adds_bias ? 3 : 2) * Config::block_queries;
  static constexpr int parts = 8;
  static constexpr int part_size = Config::block_queries * Config::head / parts;
  static constexpr int part_columns = part_size / wave_rows;
  using Part = WaveAccumulator<part_columns>;

  static DEVICE int part_row(uint32 part) { return part * wave_rows % Config::block_queries; }
  static DEVICE int part_column(uint32 part) {
    return part * wave_rows / Config::block_queries * part_columns;
  }
  static DEVICE int64 part_offset(int64 slot, int part) {
    return (slot * parts + part) * part_size;
  }
};

// The slot of this block, which has one wave for each part.
template <class Config>
struct QuerySlot {
  int rest = block_index(), first_query, head;
  Sequence<Config> sequence;

  DEVICE explicit QuerySlot(const Config& config)
      : first_query(divmod(rest, config.query_tiles) * Config::block_queries),
        head(divmod(rest, config.query_heads)),
        sequence(config, rest) {}

  DEVICE bool has(int row) const { return first_query + row < sequence.queries; }

  template <class Strides>
  DEVICE int64 offset(const Strides& tensor, int row) const {
    return row_offset(tensor, sequence.batch, head, sequence.first_query + first_query + row);
  }
};

template <class Config>
DEVICE void prepare_gradient_workspace(const Config& config) {
  using Workspace = GradientWorkspace<Config>;
  constexpr int row_lanes = Config::head / 8, pass_rows = Config::threads / row_lanes;
  constexpr int passes = Config::block_queries / pass_rows;
  const QuerySlot<Config> slot(config);
  if (!slot.has(0)) return;

  int first_row = thread_index();
  const int column = divmod(first_row, row_lanes) * 8;
  Vector<typename Config::Element, 8> o[passes], d_o[passes];
  float lse[passes];
  UNROLL for (int pass = 0; pass < passes; ++pass) {
    const int row = first_row + pass * pass_rows;
    const bool valid = slot.has(row) && column < config.columns;
    o[pass] = load_global<8>(config.o.data, slot.offset(config.o, row) + column, valid);
    d_o[pass] = load_global<8>(config.d_o.data, slot.offset(config.d_o, row) + column, valid);
    lse[pass] = load_global<1>(config.lse.data, slot.offset(config.lse, row), valid).get(0);
  }
  UNROLL for (int first = 0; first < Workspace::part_size; first += 4 * Target::wave_size) {
    const int64 offset = Workspace::part_offset(block_index(), wave_index()) + first;
    store_global(config.query_sums, offset + 4 * lane_index(), Vector<float, 4>{},
                 slot.has(Workspace::part_row(wave_index())));
  }
  UNROLL for (int pass = 0; pass < passes; ++pass) {
    const int row = first_row + pass * pass_rows;
    float delta = 0;
    UNROLL for (int i = 0; i < 8; ++i) delta +=
        to_float(o[pass].get(i)) * to_float(d_o[pass].get(i));
    delta = sum_across_lanes<row_lanes>(delta);
    // Infinity makes P zero in a row that does not exist or sees no key.
    constexpr float unit = Config::adds_bias ? 1 : ln_2;
    const float stored = slot.has(row) && lse[pass] != -infinity ? lse[pass] / unit : infinity;
    const int64 offset = int64{block_index()} * Workspace::statistics + row;
    store_global(config.statistics, offset + (column ? Config::block_queries : 0),
                 Vector<float, 1>{{column ? delta : stored}}, column < 16);
    const bool is_first = slot.has(row) && column == 0;
    if constexpr (Config::adds_bias) {
      const auto& remainders = config.remainders;
      store_global(config.statistics, offset + remainder_index * Config::block_queries,
                   load_global<1>(remainders.data, slot.offset(remainders, row),
                                  is_first && is_coarse(lse[pass])),
                   column == 0);
    }
    if constexpr (present<decltype(config.sinks)>) {
      store_sink_gradient(config.sinks, slot.head, slot.offset(config.lse, row), lse[pass], delta,
                          is_first);
    }
  }
}

// Scales and rounds dQ. Each lane reads what four lanes of the main kernel held, which is eight
// columns of two rows.
template <class Config>
DEVICE void round_query_gradient(const Config& config) {
  using Workspace = GradientWorkspace<Config>;
  constexpr int blocks = Workspace::part_columns / 8;
  const QuerySlot<Config> slot(config);
  const int part = wave_index();
  UNROLL for (int pass = 0; pass < 8 * blocks / Target::wave_size; ++pass) {
    int upper = pass * Target::wave_size + lane_index();
    const int block = divmod(upper, blocks);
    const int row = Workspace::part_row(part) + upper;
    const int column = Workspace::part_column(part) + 8 * block;
    const int64 offset = Workspace::part_offset(block_index(), part) + (8 * block + upper) * 16;
    Vector<float, 8> rows[2];
    UNROLL for (int lane = 0; lane < 4; ++lane) {
      const auto sums = load_global<4>(config.query_sums, offset + 4 * lane, slot.has(row));
      UNROLL for (int i = 0; i < 4; ++i) rows[i / 2].set(2 * lane + i % 2,
                                                         sums.get(i) * config.scale);
    }
    UNROLL for (int r = 0; r < 2; ++r) {
      store_global(config.d_q.data, slot.offset(config.d_q, row + 8 * r) + column,
                   round_to<typename Config::Element>(rows[r]),
                   slot.has(row + 8 * r) && column < config.columns);
    }
  }
}

}  // namespace ckprof
