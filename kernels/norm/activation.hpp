// The activations that may follow a normalisation.
#pragma once

#include "tile/reducers.hpp"

namespace ckprof {

DEVICE float sigmoid(float value) { return reciprocal(1 + exponential(-value)); }

template <class Config>
DEVICE float activated(float value) {
  if constexpr (Config::relu) return maximum<true>(value, 0.0f);
  if constexpr (Config::silu) return value * sigmoid(value);
  return value;
}

DEVICE float silu_slope(float value) {
  const float share = sigmoid(value);
  return share * (1 + value * (1 - share));
}

}  // namespace ckprof
