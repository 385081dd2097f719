// Normalisations in fp64, straight from their definitions, to check the tuned kernels.
#pragma once

#include "tile/line_reference.hpp"

namespace ckprof {

template <class Config>
DEVICE void reference_norm_forward(const Config& config) {
  using T = typename decltype(config.x)::Element;
  for_each_reference_line(config, [&](const auto& line) {
    const auto input = [&](Offsets at) -> double {
      const double x = read_exact(config.x, at.data);
      if constexpr (!present<decltype(config.sum)>) return x;
      return to_float(from_float<T>(x + read_exact(config.residual, at.data)));
    };
    const int64 own = line.first.result;
    const double count = larger<int64>(config.length, 1);
    const double old_mean = read_exact(config.running_mean, own);
    const double old_var = read_exact(config.running_var, own);
    double mean = old_mean, variance = old_var;
    if constexpr (Config::training) {
      mean = Config::centred ? line.sum(input) / count : 0;
      variance =
          line.sum([&](Offsets at) { return (input(at) - mean) * (input(at) - mean); }) / count;
    }
    const double rstd = 1 / square_root(variance + config.epsilon);
    const auto result = [&](Offsets at) {
      double y = (input(at) - mean) * rstd * read_exact(config.gamma, at.channel, 1) +
                 read_exact(config.beta, at.channel);
      if constexpr (Config::adds_after) y += read_exact(config.residual, at.data);
      if constexpr (Config::silu) y /= 1 + exact_exponential(smaller(-y, 80.0));
      if (Config::relu6 && y > 6) return 6.0;
      return (Config::relu || Config::relu6) && y < 0 ? 0 : y;
    };
    double scale = 1;
    if constexpr (present<decltype(config.scale)>) {
      scale =
          line.largest([&](Offsets at) { return larger(result(at), -result(at)); }) / config.range;
    }
    line.for_each([&](Offsets at, int64) {
      write_exact(config.y, at.data, scale == 0 ? 0 : result(at) / scale);
      write_exact(config.sum, at.data, input(at));
    });
    if (thread_index() > 0) return;
    const double momentum = config.momentum, unbiased = variance * count / larger(count - 1, 1.0);
    write_exact(config.mean, own, mean);
    write_exact(config.rstd, own, rstd);
    write_exact(config.scale, own, scale);
    write_exact(config.new_mean, own, (1 - momentum) * old_mean + momentum * mean);
    write_exact(config.new_var, own, (1 - momentum) * old_var + momentum * unbiased);
  });
}

// For dx the lines share a mean, and for dgamma and dbeta they share a gamma.
template <class Config>
DEVICE void reference_norm_backward(const Config& config) {
  const auto gamma = [&](Offsets at) { return read_exact(config.gamma, at.channel, 1); };
  const auto rstd = [&](Offsets at) { return read_exact(config.rstd, at.result); };
  const auto z = [&](Offsets at) {
    return (read_exact(config.x, at.data) - read_exact(config.mean, at.result)) * rstd(at);
  };
  const auto dy = [&](Offsets at) {
    const double given = read_exact(config.dy, at.data);
    if constexpr (Config::silu) {
      const double y = z(at) * gamma(at) + read_exact(config.beta, at.channel);
      const double sigmoid = 1 / (1 + exact_exponential(smaller(-y, 80.0)));
      return given * (sigmoid + y * sigmoid * (1 - sigmoid));
    }
    if constexpr (present<decltype(config.y)>) {
      return read_exact(config.y, at.data) <= 0 ? 0 : given;
    }
    // The side of a ReLU's corner on which an element lies is defined in fp32.
    const float centred = read_exact(config.x, at.data) - read_exact(config.mean, at.result);
    const float scaled = centred * float(rstd(at)) * float(gamma(at));
    const float beta = read_exact(config.beta, at.channel);
    if (Config::relu6 && scaled >= 6 - beta) return 0.0;
    return (Config::relu || Config::relu6) && scaled <= -beta ? 0 : given;
  };
  for_each_reference_line(config, [&](const auto& line) {
    const auto g = [&](Offsets at) {
      return present<decltype(config.dx)> ? dy(at) * gamma(at) : dy(at);
    };
    const double plain = line.sum(g), with_z = line.sum([&](Offsets at) { return g(at) * z(at); });
    if constexpr (present<decltype(config.dx)>) {
      line.for_each([&](Offsets at, int64) {
        const double shared = ((Config::centred ? plain : 0) + z(at) * with_z) / config.length;
        const double dx = rstd(at) * (g(at) - (Config::training ? shared : 0));
        write_exact(config.dx, at.data, dx + read_exact(config.dsum, at.data));
        write_exact(config.dresidual, at.data, dy(at));
      });
    } else if (thread_index() == 0) {
      write_exact(config.dgamma, line.first.channel, with_z);
      write_exact(config.dbeta, line.first.channel, plain);
    }
  });
}

}  // namespace ckprof
