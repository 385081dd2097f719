// Softmax and its gradient in fp64, to check the tuned kernels.
#pragma once

#include "tile/line_reference.hpp"

namespace ckprof {

template <class Config>
DEVICE void reference_softmax_forward(const Config& config) {
  for_each_reference_line(config, [&](const auto& line) {
    const auto x = [&](Offsets at) { return read_exact(config.x, at.data); };
    const double largest = line.largest(x);
    const auto weight = [&](Offsets at) { return exact_exponential(x(at) - largest); };
    const double total = line.sum(weight);
    line.for_each([&](Offsets at, int64) {
      const double added = config.beta * read_exact(config.d, at.data);
      write_exact(config.y, at.data, config.alpha * weight(at) / total + added);
    });
  });
}

template <class Config>
DEVICE void reference_softmax_backward(const Config& config) {
  for_each_reference_line(config, [&](const auto& line) {
    const auto y = [&](Offsets at) { return read_exact(config.y, at.data); };
    const auto dy = [&](Offsets at) { return read_exact(config.dy, at.data); };
    const double total = line.sum([&](Offsets at) { return y(at) * dy(at); });
    line.for_each(
        [&](Offsets at, int64) { write_exact(config.dx, at.data, y(at) * (dy(at) - total)); });
  });
}

}  // namespace ckprof
