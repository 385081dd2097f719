// The small kernels that run before and after attention's main kernels. In each, a few lanes work
// on one row of a head. Their configs come from `registry/ops/fmha/rows.py`.
#pragma once

#include "attention/sequence.hpp"
#include "attention/softmax.hpp"

namespace ckprof {

// A tensor may be cut into panels of a few columns, each of which holds all the rows of a head.
template <class Strides>
DEVICE auto column_offset(const Strides& tensor, uint32 column) {
  if constexpr (present<decltype(tensor.panel)>) {
    return column / tensor.panel * tensor.panel_stride + column % tensor.panel;
  } else {
    return static_cast<int>(column);
  }
}

// The row that this thread works on. Rows past the end of their sequence are not touched.
template <class Config>
class ThreadRow {
 public:
  DEVICE explicit ThreadRow(const Config& config) : config_(config) {
    int rest = block_index(), index = thread_index();
    lane = divmod(index, Config::lanes);
    index += divmod(rest, config.tiles) * (Config::threads / Config::lanes);
    head = divmod(rest, config.heads);
    const Sequence<Config> sequence(config, rest);
    batch_ = sequence.batch;
    row_ = (Config::of_keys ? sequence.first_key : sequence.first_query) + index;
    exists = index < (Config::of_keys ? sequence.keys : sequence.queries);
  }

  // The slices of a split launch are stacked along the batch axis.
  template <class Strides>
  DEVICE int64 offset_in(const Strides& tensor, int slice = 0) const {
    return row_offset(tensor, batch_, head, row_) + slice * (config_.batch * tensor.batch_stride);
  }

  template <class Visit>
  DEVICE void for_each_vector(Visit visit) const {
    if (!exists) return;
    constexpr int stride = Config::lanes * Config::vector;
    for (int column = lane * Config::vector; column < config_.size; column += stride) visit(column);
  }

  template <class Strides>
  DEVICE auto read(const Strides& tensor, int column, int slice = 0) const {
    return widen(load_global<Config::vector>(
        tensor.data, offset_in(tensor, slice) + column_offset(tensor, column), true));
  }

  template <class Strides>
  DEVICE void write(const Strides& tensor, int column,
                    const Vector<float, Config::vector>& values) const {
    using T = typename decltype(tensor.data)::Element;
    store_global(tensor.data, offset_in(tensor) + column, round_to<T>(values), true);
  }

  int lane, head;
  bool exists;

 private:
  const Config& config_;
  int batch_, row_;
};

// Combines the slices of split-KV, each of which has normalised its own O. A slice that saw no key
// holds zeros and a log-sum-exp of minus infinity. With an added bias, each slice also stores the
// rounding error of its log-sum-exp as a remainder.
//
// Decoding has few rows and many slices, so this launch is bound by the latency of its loads.
// `slice_lanes` neighbouring lanes therefore share out the slices of one vector, and each lane has
// the loads of several slices in flight together.
template <class Config>
DEVICE void combine_slices(const Config& config) {
  constexpr int vector = Config::vector, slice_lanes = Config::slice_lanes;
  constexpr int together = Config::lane_slices;
  const ThreadRow<Config> row(config);
  int column = row.lane;
  const int first_slice = divmod(column, slice_lanes);
  column *= vector;
  const bool exists = row.exists && column < config.size;

  float max_lse = lowest_float, total = 0;
  Vector<float, vector> sum{};
  const auto update_max = [&](float lse) INLINE_LAMBDA {
    const float raised = maximum(max_lse, lse), factor = power_of_two((max_lse - raised) * log2_e);
    max_lse = raised;
    total *= factor;
    UNROLL for (float& element : sum.words) element *= factor;
  };
  for (int first = first_slice; first < config.slices; first += together * slice_lanes) {
    float lse[together], remainders[together] = {};
    Vector<float, vector> parts[together];
    UNROLL for (int i = 0; i < together; ++i) {
      const int slice = first + i * slice_lanes;
      const bool valid = exists && slice < config.slices;
      const auto load = [&](const auto& tensor) INLINE_LAMBDA {
        return load_global<1>(tensor.data, row.offset_in(tensor, slice), valid).get(0);
      };
      const float stored = load(config.partial_lse);
      lse[i] = valid ? stored : -infinity;
      if constexpr (present<decltype(config.remainders)>) remainders[i] = load(config.remainders);
      const int64 offset = row.offset_in(config.partial_o, slice) + column;
      parts[i] = load_global<vector>(config.partial_o.data, offset, valid);
    }
    UNROLL for (int i = 0; i < together; ++i) {
      update_max(lse[i]);
      const float weight = power_of_two((lse[i] - max_lse + remainders[i]) * log2_e);
      total += weight;
      UNROLL for (int j = 0; j < vector; ++j) sum.words[j] += weight * parts[i].get(j);
    }
  }

  const auto larger_of = [](float a, float b) INLINE_LAMBDA { return maximum(a, b); };
  update_max(across_lanes<slice_lanes, 1>(max_lse, larger_of));
  total = sum_across_lanes<slice_lanes>(total);
  const float factor = total == 0 ? 0 : reciprocal(total);
  UNROLL for (float& element : sum.words) element = sum_across_lanes<slice_lanes>(element) * factor;
  if (!exists || first_slice > 0) return;
  row.write(config.o, column, sum);
  if constexpr (present<decltype(config.lse)>) {
    const Vector<float, 1> lse = {{max_lse + binary_log(total) * ln_2}};
    store_global(config.lse.data, row.offset_in(config.lse), lse, row.lane == 0);
  }
}

// Below 1024, rounding a log-sum-exp changes P by a relative error of at most 2^-15. A larger one
// needs the remainder that `find_remainders` gives.
DEVICE bool is_coarse(float lse) {
  const float size = maximum(lse, -lse);
  return size >= 1024 && size < infinity;
}

// Stores a query's term of the gradient of its head's sink logit, which is -P_sink * delta.
template <class Sinks>
DEVICE void store_sink_gradient(const Sinks& sinks, int head, int64 offset, float lse, float delta,
                                bool valid) {
  const float logit = load_global<1>(sinks.logits, head, true).get(0);
  const float weight = power_of_two((logit - maximum(lse, lowest_float)) * log2_e);
  store_global(sinks.gradient, offset, Vector<float, 1>{{-weight * delta}}, valid);
}

// The positions of a query's statistics.
enum Statistic { lse_index, delta_index, remainder_index };

// The first launch of the backward pass. It stores two statistics for each query: the log-sum-exp
// in base 2, and delta, the sum of dO * O. For a query that saw no key it stores a log-sum-exp of
// plus infinity, which makes its row of P zero. With an added bias, the log-sum-exp stays in
// natural units, and two zeros follow. `find_remainders` may overwrite the first of them.
template <class Config>
DEVICE void prepare_gradients(const Config& config) {
  const ThreadRow<Config> row(config);
  float delta = 0;
  row.for_each_vector([&](int column) INLINE_LAMBDA {
    const auto o = row.read(config.o, column), d_o = row.read(config.d_o, column);
    UNROLL for (int i = 0; i < Config::vector; ++i) delta += o.get(i) * d_o.get(i);
  });
  delta = sum_across_lanes<Config::lanes>(delta);
  if (!row.exists) return;
  const float lse = load_global<1>(config.lse.data, row.offset_in(config.lse), true).get(0);
  Vector<float, Config::statistics_count> statistics{};
  statistics.set(lse_index, lse < lowest_float ? infinity : Config::adds_bias ? lse : lse * log2_e);
  statistics.set(delta_index, delta);
  store_global(config.statistics.data, row.offset_in(config.statistics), statistics, row.lane == 0);
  if constexpr (present<decltype(config.sinks)>) {
    store_sink_gradient(config.sinks, row.head, row.offset_in(config.lse), lse, delta,
                        row.lane == 0);
  }
  if constexpr (present<decltype(config.cleared)>) {
    for (int column = 4 * row.lane; column < config.cleared_size; column += 4 * Config::lanes) {
      const int64 offset = row.offset_in(config.cleared) + column_offset(config.cleared, column);
      store_global(config.cleared.data, offset, Vector<float, 4>{}, true);
    }
  }
}

// The last launch of the backward pass. It adds the fp32 slices of a gradient in order, scales the
// sum, and rounds once.
template <class Config>
DEVICE void round_gradient(const Config& config) {
  const ThreadRow<Config> row(config);
  row.for_each_vector([&](int column) INLINE_LAMBDA {
    Vector<float, Config::vector> sum{};
    _Pragma("unroll 4") for (int slice = 0; slice < config.slices; ++slice) {
      const auto part = row.read(config.sums, column, slice);
      UNROLL for (int i = 0; i < Config::vector; ++i) sum.words[i] += config.factor * part.get(i);
    }
    row.write(config.gradient, column, sum);
  });
}

}  // namespace ckprof
