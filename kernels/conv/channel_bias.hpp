// The fused epilogue of a convolution, for a vector of neighbouring pixels of one channel.
#pragma once

#include "tile/fusion.hpp"

namespace ckprof {

template <class Output, class Config, class Sums>
DEVICE auto fuse_channel(const Config& config, const Sums& sums, int channel, bool exists) {
  using T = typename Config::Element;
  Addends<T, Sums::size> addends{};
  if constexpr (Config::Fusion::tensors > 0) {
    const T bias = load_global<1>(config.bias, channel, exists).get(0);
    UNROLL for (int i = 0; i < Sums::size; ++i) addends.d0.set(i, bias);
  }
  return fuse<Output>(config.fusion, sums, addends);
}

}  // namespace ckprof
