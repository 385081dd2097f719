// The activations that may follow a normalisation.
#pragma once

#include "tile/reducers.hpp"

namespace ckprof {

DEVICE float sigmoid(float value) { return reciprocal(1 + exponential(-value)); }

template <class Config>
DEVICE float activated(float value) {
  if constexpr (Config::relu) return maximum<true>(value, 0.0f);
  if constexpr (Config::relu6) return -maximum<true>(-maximum<true>(value, 0.0f), -6.0f);
  if constexpr (Config::silu) return value * sigmoid(value);
  return value;
}

// The gradient of the activation's input, which was `scaled + beta`. A ReLU's gradient jumps, so it
// must not depend on whether a compiler fuses that addition. The ReLUs therefore only compare.
template <class Config>
DEVICE float activation_gradient(float dy, float scaled, float beta) {
  if constexpr (Config::relu) return scaled <= -beta ? 0 : dy;
  if constexpr (Config::relu6) return scaled <= -beta || scaled >= 6 - beta ? 0 : dy;
  if constexpr (Config::silu) {
    const float value = scaled + beta, share = sigmoid(value);
    return dy * (share * (1 + value * (1 - share)));
  }
  return dy;
}

}  // namespace ckprof
