// The gradients of a normalisation. With z = (x - mean) * rstd, and g = gamma * dy:
//
//   dx = rstd * (g - average(g) - z * average(g * z)),  dgamma = sum(dy * z),  dbeta = sum(dy)
//
// The averages run over the elements that share a mean, and the sums over those that share
// a gamma. So all four are totals of the same two terms, along different lines. The inputs are x,
// dy, and with a residual either y or the gradient of `sum`. Without y, the activation's input is
// computed again, which saves reading a third tensor.
#pragma once

#include "norm/activation.hpp"
#include "tile/lines.hpp"

namespace ckprof {

template <class Config>
class NormBackward {
 public:
  // The total of dy * z, and that of dy unless nothing needs it.
  using Reducer = Totals<float, Config::total_count>;
  using Term = Reducer;
  static constexpr bool applies = present<decltype(Config::dx)>;

  DEVICE explicit NormBackward(const LinePartition<Config>& partition)
      : config_(partition.config),
        mean_(partition, config_.result, config_.mean, 0),
        rstd_(partition, config_.result, config_.rstd, 1),
        gamma_(partition, config_.channel, config_.gamma, 1),
        beta_(partition, config_.channel, config_.beta, -0.0f) {}

  template <class Location, class Vectors, class Emit>
  DEVICE void terms(const Location& location, const Vectors& vectors, Emit emit) const {
    const auto [z, dy, gamma] = factors(location, vectors);
    UNROLL for (int i = 0; i < Location::width; ++i) {
      emit(i, term(Config::gamma_in_terms ? dy.get(i) * gamma.get(i) : dy.get(i), z.get(i)));
    }
  }

  template <class Location, class Vectors, class Emit>
  DEVICE void parameter_terms(const Location& location, const Vectors& vectors, Emit emit) const {
    const auto [z, dy, gamma] = factors(location, vectors);
    UNROLL for (int i = 0; i < Location::width; ++i) emit(i, term(dy.get(i), z.get(i)));
  }

  // A group norm totals each channel without gamma, so that dgamma can use the same totals.
  template <class Location>
  DEVICE Reducer scaled_slice(const Location& location, Reducer total) const {
    if constexpr (Config::gamma_in_merge) {
      UNROLL for (float& value : total.values) value *= gamma_.at(location).get(0);
    }
    return total;
  }

  static DEVICE void store_results(const Config& config, typename Config::Offset line,
                                   const Reducer& total) {
    const auto index = index_of_line(config.channel, line);
    if constexpr (present<decltype(config.dgamma)>) {
      store_number(config.dgamma, index, total.values[0]);
    }
    if constexpr (present<decltype(config.dbeta)>) {
      store_number(config.dbeta, index, total.values[1]);
    }
  }

  DEVICE void prepare(int i, const Reducer& total) {
    if constexpr (Config::training) slope_[i] = total.values[0] * config_.inverse_count;
    if constexpr (Config::training && Config::centred) {
      offset_[i] = total.values[1] * config_.inverse_count;
    }
  }

  template <class Location, class Vectors>
  DEVICE auto apply(const Location& location, const Vectors& vectors) const {
    const auto [z, dy, gamma] = factors(location, vectors);
    const auto rstd = rstd_.at(location);
    // In a batch norm, gamma is the same all along a line, and the totals lack it.
    constexpr bool totals_have_gamma = Config::gamma_in_terms || Config::gamma_in_merge;
    Vector<float, Location::width> dx;
    UNROLL for (int i = 0; i < Location::width; ++i) {
      float value = totals_have_gamma ? dy.get(i) * gamma.get(i) : dy.get(i);
      if constexpr (Config::training) {
        value = value - offset_[i % lines] - z.get(i) * slope_[i % lines];
      }
      value *= totals_have_gamma ? rstd.get(i) : rstd.get(i) * gamma.get(i);
      if constexpr (Config::adds_dsum) {
        value += to_float(vectors.of[Config::input_count - 1].get(i));
      }
      dx.set(i, value);
    }
    return Results<Location::width>{round_to<Element>(dx), round_to<Element>(dy)};
  }

  template <class Location, class Stored>
  DEVICE void store(const Location& location, const Stored& results) const {
    store_at(config_.dx, location, results.dx);
    store_at(config_.dresidual, location, results.dresidual);
  }

 private:
  using Element = typename Config::Element;
  static constexpr int lines = LinePartition<Config>::lines;

  template <int N>
  struct Results {
    Vector<Element, N> dx, dresidual;
  };

  template <int N>
  struct Factors {
    Vector<float, N> z, dy, gamma;  // This dy has passed back through the activation.
  };

  template <class Location, class Vectors>
  DEVICE auto factors(const Location& location, const Vectors& vectors) const {
    Factors<Location::width> found{widen(vectors.of[0]), widen(vectors.of[1]), gamma_.at(location)};
    const auto mean = mean_.at(location), rstd = rstd_.at(location), beta = beta_.at(location);
    UNROLL for (int i = 0; i < Location::width; ++i) {
      const float z = (found.z.get(i) - mean.get(i)) * rstd.get(i), dy = found.dy.get(i);
      found.z.set(i, z);
      if constexpr (Config::reads_y) {
        found.dy.set(i, to_float(vectors.of[2].get(i)) <= 0 ? 0 : dy);
      } else {
        found.dy.set(i, activation_gradient<Config>(dy, z * found.gamma.get(i), beta.get(i)));
      }
    }
    return found;
  }

  static DEVICE Reducer term(float gradient, float z) {
    Reducer found{{gradient * z}};
    if constexpr (Config::total_count > 1) found.values[1] = gradient;
    return found;
  }

  const Config& config_;
  Broadcast<Config, typename Config::Result, decltype(Config::mean)> mean_;
  Broadcast<Config, typename Config::Result, decltype(Config::rstd)> rstd_;
  Broadcast<Config, typename Config::Channel, decltype(Config::gamma)> gamma_;
  Broadcast<Config, typename Config::Channel, decltype(Config::beta)> beta_;
  float slope_[lines] = {}, offset_[lines] = {};
};

template <class Config>
DEVICE void norm_backward(const Config& config) {
  run_lines<NormBackward>(config);
}

}  // namespace ckprof
