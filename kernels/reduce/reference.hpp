// Reductions in fp64, to check the tuned kernel.
#pragma once

#include "tile/line_reference.hpp"
#include "tile/unary.hpp"

namespace ckprof {

template <class Config>
DEVICE void reference_reduce(const Config& config) {
  for_each_reference_line(config, [&](const auto& line) {
    const auto x = [&](Offsets at) {
      return Config::Before::of(Config::Unary::of(read_exact(config.x, at.data)));
    };
    const auto first_where = [&](auto holds) {
      return line.reduce(
          infinity, [&](Offsets at, double position) { return holds(x(at)) ? position : infinity; },
          [](double a, double b) { return smaller(a, b); });
    };
    double y, index = 0;
    if constexpr (Config::is_extreme) {
      constexpr double sign = Config::is_min ? -1 : 1;
      y = sign * line.largest([&](Offsets at) { return sign * x(at); });
      index = first_where([&](double value) { return value == y; });
      const double first_nan = first_where([](double value) { return value != value; });
      if (first_nan < infinity && (Config::propagate_nan || index == infinity)) {
        y = bit_cast<float>(0x7fc00000);
        index = first_nan;
      }
    } else if constexpr (Config::is_product) {
      y = line.reduce(
          1, [&](Offsets at, int64) { return x(at); }, [](double a, double b) { return a * b; });
    } else {
      y = line.sum(x);
    }
    if (thread_index() > 0) return;
    const int64 own = line.first.result;
    const double added = config.beta * read_exact(config.d, own);
    write_exact(config.y, own, config.alpha * Config::After::of(y) + added);
    write_exact(config.indices, own, index);
  });
}

}  // namespace ckprof
