// The small kernels that run before and after attention's main kernels. In each, a few lanes work
// on one row of a head. Their configs come from `registry/ops/fmha/tiled/rows.py`.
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
    head_ = divmod(rest, config.heads);
    const Sequence<Config> sequence(config, rest);
    batch_ = sequence.batch;
    row_ = (Config::of_keys ? sequence.first_key : sequence.first_query) + index;
    exists = index < (Config::of_keys ? sequence.keys : sequence.queries);
  }

  // The slices of a split launch are stacked along the batch axis.
  template <class Strides>
  DEVICE int64 offset_in(const Strides& tensor, int slice = 0) const {
    return row_offset(tensor, batch_, head_, row_) + slice * (config_.batch * tensor.batch_stride);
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

  int lane;
  bool exists;

 private:
  const Config& config_;
  int batch_, head_, row_;
};

// Combines the slices of split-KV, each of which has normalised its own O. A slice that saw no key
// holds zeros and a log-sum-exp of minus infinity. With an added bias, each slice also stores the
// rounding error of its log-sum-exp as a remainder.
template <class Config>
DEVICE void combine_slices(const Config& config) {
  const ThreadRow<Config> row(config);
  if (!row.exists) return;
  const auto lse_of = [&](int slice) INLINE_LAMBDA {
    return load_global<1>(config.partial_lse.data, row.offset_in(config.partial_lse, slice), true)
        .get(0);
  };
  float max_lse = lowest_float, total = 0;
  const auto weight_of = [&](int slice) INLINE_LAMBDA {
    float excess = lse_of(slice) - max_lse;
    if constexpr (present<decltype(config.remainders)>) {
      const auto& remainders = config.remainders;
      excess += load_global<1>(remainders.data, row.offset_in(remainders, slice), true).get(0);
    }
    return power_of_two(excess * log2_e);
  };
  for (int slice = 0; slice < config.slices; ++slice) max_lse = maximum(max_lse, lse_of(slice));
  for (int slice = 0; slice < config.slices; ++slice) total += weight_of(slice);
  if constexpr (present<decltype(config.lse)>) {
    const Vector<float, 1> lse = {{max_lse + binary_log(total) * ln_2}};
    store_global(config.lse.data, row.offset_in(config.lse), lse, row.lane == 0);
  }
  const float factor = total == 0 ? 0 : reciprocal(total);
  row.for_each_vector([&](int column) INLINE_LAMBDA {
    Vector<float, Config::vector> sum{};
    _Pragma("unroll 4") for (int slice = 0; slice < config.slices; ++slice) {
      const auto part = row.read(config.partial_o, column, slice);
      const float weight = weight_of(slice) * factor;
      UNROLL for (int i = 0; i < Config::vector; ++i) sum.words[i] += weight * part.get(i);
    }
    row.write(config.o, column, sum);
  });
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
