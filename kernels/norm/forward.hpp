// Layer, RMS, group and batch norm: y = activation((x - mean) * rstd * gamma + beta). They differ
// only in their lines. The inputs are x, and the residual if there is one.
#pragma once

#include "norm/activation.hpp"
#include "tile/lines.hpp"

namespace ckprof {

template <class Config>
class NormForward {
 public:
  using Reducer = Conditional<Config::centred, Moments, Totals<float>>;
  using Term = Conditional<Config::centred, float, Totals<float>>;
  static constexpr bool applies = true, reduces_again = present<decltype(Config::scale)>;

  DEVICE explicit NormForward(const LinePartition<Config>& partition)
      : config_(partition.config),
        gamma_(partition, config_.channel, config_.gamma, 1),
        beta_(partition, config_.channel, config_.beta, -0.0f) {
    if constexpr (!Config::training) {
      UNROLL for (int i = 0; i < lines; ++i) {
        const auto index = index_of_line(config_.result, partition.line + i);
        mean_[i] = load_floats<1>(config_.running_mean, index, true).get(0);
        rstd_[i] = rstd_of(config_, load_floats<1>(config_.running_var, index, true).get(0));
      }
    }
  }

  template <class Location, class Vectors, class Emit>
  DEVICE void terms(const Location&, const Vectors& vectors, Emit emit) const {
    const auto x = widen(input(vectors));
    UNROLL for (int i = 0; i < Location::width; ++i) {
      emit(i, Term{Config::centred ? x.get(i) : x.get(i) * x.get(i)});
    }
  }

  static DEVICE void store_results(const Config& config, typename Config::Offset line,
                                   const Reducer& total) {
    const auto index = index_of_line(config.result, line);
    const float variance = variance_of(config, total);
    store_number(config.rstd, index, rstd_of(config, variance));
    if constexpr (Config::centred) store_number(config.mean, index, total.mean);
    // Both statistics are read before either is written, so the new ones may overwrite the old.
    if constexpr (present<decltype(config.new_mean)>) {
      const float mean = load_floats<1>(config.running_mean, index, true).get(0);
      const float var = load_floats<1>(config.running_var, index, true).get(0);
      const float kept = 1 - config.momentum;
      store_number(config.new_mean, index, kept * mean + config.momentum * total.mean);
      store_number(config.new_var, index, kept * var + config.momentum * config.bessel * variance);
    }
  }

  DEVICE void prepare(int i, const Reducer& total) {
    if constexpr (Config::centred) mean_[i] = total.mean;
    rstd_[i] = rstd_of(config_, variance_of(config_, total));
  }

  // Quantising needs the largest magnitude of each line's results.
  template <class Reduce>
  DEVICE void reduce_again(Reduce reduce) {
    LargestMagnitude largest[lines];
    reduce(
        largest,
        [&](const auto& location, const auto& vectors, auto emit) INLINE_LAMBDA {
          const auto y = normalised(location, vectors);
          UNROLL for (int i = 0; i < y.size; ++i) emit(i, {maximum<true>(y.get(i), -y.get(i))});
        },
        [&](auto line, LargestMagnitude total) INLINE_LAMBDA {
          store_number(config_.scale, index_of_line(config_.result, line),
                       total.value * (1 / range()));
        });
    UNROLL for (int i = 0; i < lines; ++i) {
      const float gain = range() * reciprocal(largest[i].value);
      gain_[i] = largest[i].value < 0x1p-100f ? 0 : gain;
    }
  }

  template <class Location, class Vectors>
  DEVICE auto apply(const Location& location, const Vectors& vectors) const {
    const auto y = normalised(location, vectors);
    if constexpr (present<decltype(config_.scale)>) {
      return Results<Location::width>{quantised(y), input(vectors)};
    } else {
      return Results<Location::width>{round_to<Output>(y), input(vectors)};
    }
  }

  template <class Location, class Stored>
  DEVICE void store(const Location& location, const Stored& results) const {
    store_at(config_.y, location, results.y);
    store_at(config_.sum, location, results.sum);
  }

 private:
  using Output = typename decltype(Config::y)::Element;
  static constexpr int lines = LinePartition<Config>::lines;

  template <int N>
  struct Results {
    Vector<Output, N> y;
    Vector<typename Config::Element, N> sum;
  };

  static DEVICE float variance_of(const Config& config, const Reducer& total) {
    if constexpr (Config::centred) {
      return maximum<true>(total.squares, 0.0f) * config.inverse_count;
    } else {
      return total.values[0] * config.inverse_count;
    }
  }

  static DEVICE float rstd_of(const Config& config, float variance) {
    return reciprocal_root(variance + config.epsilon);
  }

  // A sum is rounded before it is normalised, so that the backward pass can start from `sum`.
  template <class Vectors>
  static DEVICE auto input(const Vectors& vectors) {
    if constexpr (present<decltype(Config::sum)>) {
      auto sum = widen(vectors.of[0]);
      UNROLL for (int i = 0; i < sum.size; ++i) sum.words[i] += to_float(vectors.of[1].get(i));
      return round_to<typename Config::Element>(sum);
    } else {
      return vectors.of[0];
    }
  }

  template <class Location, class Vectors>
  DEVICE auto normalised(const Location& location, const Vectors& vectors) const {
    auto values = widen(input(vectors));
    const auto gamma = gamma_.at(location), beta = beta_.at(location);
    UNROLL for (int i = 0; i < Location::width; ++i) {
      float value = values.get(i) - mean_[i % lines];
      value = value * (rstd_[i % lines] * gamma.get(i)) + beta.get(i);
      if constexpr (Config::adds_after) value += to_float(vectors.of[1].get(i));
      values.set(i, activated<Config>(value));
    }
    return values;
  }

  static DEVICE constexpr float range() {
    if constexpr (is_same<Output, int8>) {
      return 127;
    } else {
      return FormatOf<Output>::largest;
    }
  }

  template <int N>
  DEVICE Vector<Output, N> quantised(Vector<float, N> values) const {
    Vector<Output, N> bytes{};
    UNROLL for (int i = 0; i < N; ++i) values.words[i] *= gain_[i % lines];
    if constexpr (is_same<Output, int8>) {
      // Adding 1.5 * 2^23 rounds to the nearest integer, and leaves that in the low bits.
      UNROLL for (int i = 0; i < N; ++i) {
        bytes.set(i, from_integer<int8>(bit_cast<int32>(values.get(i) + 0x1.8p23f)));
      }
    } else if constexpr (N % 4 == 0) {
      UNROLL for (int i = 0; i < N; i += 4) {
        insert(bytes, i, pack_in_range<Output>(slice<4>(values, i)));
      }
    } else {
      bytes = round_to<Output>(values);
    }
    return bytes;
  }

  const Config& config_;
  Broadcast<Config, typename Config::Channel, decltype(Config::gamma)> gamma_;
  Broadcast<Config, typename Config::Channel, decltype(Config::beta)> beta_;
  float mean_[lines] = {}, rstd_[lines], gain_[lines];
};

template <class Config>
DEVICE void norm_forward(const Config& config) {
  run_lines<NormForward>(config);
}

}  // namespace ckprof
