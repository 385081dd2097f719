// Softmax along each line, and its gradient.
#pragma once

#include "tile/lines.hpp"

namespace ckprof {

// y = alpha * softmax(x) + beta * d. The inputs are x, and d unless beta is 0.
template <class Config>
class SoftmaxForward {
 public:
  using Reducer = Exponentials;
  using Term = float;
  static constexpr bool applies = true;

  DEVICE explicit SoftmaxForward(const LinePartition<Config>& partition)
      : config_(partition.config) {}

  template <class Location, class Vectors, class Emit>
  DEVICE void terms(const Location&, const Vectors& vectors, Emit emit) const {
    UNROLL for (int i = 0; i < Location::width; ++i) emit(i, to_float(vectors.of[0].get(i)));
  }

  static DEVICE void store_results(const Config&, int64, const Reducer&) {}

  // As in PyTorch, a line of nothing but -inf gives NaN, since its sum is zero.
  DEVICE void prepare(int i, const Reducer& total) {
    largest_[i] = total.largest;
    factor_[i] = config_.alpha * reciprocal(total.sum);
  }

  template <class Location, class Vectors>
  DEVICE auto apply(const Location& location, const Vectors& vectors) const {
    auto y = widen(vectors.of[0]);
    UNROLL for (int i = 0; i < Location::width; ++i) {
      y.set(i, exponential(y.get(i) - largest_[i % lines]) * factor_[i % lines]);
      if constexpr (Config::input_count > 1) {
        y.words[i] += config_.beta * to_float(vectors.of[1].get(i));
      }
    }
    return round_to<typename Config::Element>(y);
  }

  template <class Location, class Stored>
  DEVICE void store(const Location& location, const Stored& y) const {
    store_at(config_.y, location, y);
  }

 private:
  static constexpr int lines = LinePartition<Config>::lines;

  const Config& config_;
  float largest_[lines], factor_[lines];
};

// dx = y * (dy - sum(y * dy)). The inputs are y and dy.
template <class Config>
class SoftmaxBackward {
 public:
  using Reducer = Totals<float>;
  using Term = Reducer;
  static constexpr bool applies = true;

  DEVICE explicit SoftmaxBackward(const LinePartition<Config>& partition)
      : config_(partition.config) {}

  template <class Location, class Vectors, class Emit>
  DEVICE void terms(const Location&, const Vectors& vectors, Emit emit) const {
    const auto y = widen(vectors.of[0]), dy = widen(vectors.of[1]);
    UNROLL for (int i = 0; i < Location::width; ++i) emit(i, Term{{y.get(i) * dy.get(i)}});
  }

  static DEVICE void store_results(const Config&, int64, const Reducer&) {}

  DEVICE void prepare(int i, const Reducer& total) { totals_[i] = total.values[0]; }

  template <class Location, class Vectors>
  DEVICE auto apply(const Location& location, const Vectors& vectors) const {
    auto dx = widen(vectors.of[0]);
    UNROLL for (int i = 0; i < Location::width; ++i) {
      dx.words[i] *= to_float(vectors.of[1].get(i)) - totals_[i % lines];
    }
    return round_to<typename Config::Element>(dx);
  }

  template <class Location, class Stored>
  DEVICE void store(const Location& location, const Stored& dx) const {
    store_at(config_.dx, location, dx);
  }

 private:
  static constexpr int lines = LinePartition<Config>::lines;

  const Config& config_;
  float totals_[lines];
};

template <class Config>
DEVICE void softmax_forward(const Config& config) {
  run_lines<SoftmaxForward>(config);
}

template <class Config>
DEVICE void softmax_backward(const Config& config) {
  run_lines<SoftmaxBackward>(config);
}

}  // namespace ckprof
