// The stride phases of backward data. Along each axis, write a coordinate of dx as `position *
// stride + remainder`. The pixels with equal remainders form a stride phase. They all receive the
// same subset of the taps, and each tap reads dy at a fixed distance from `position`. A phase is
// therefore one GEMM. A phase that receives no tap is all zeros.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

struct AxisPhase {
  int remainder;
  int first_tap;
  int taps;
  int first_distance;  // For the first tap. Each later tap reads `output_step` further back.
};

// Divides this axis's remainder out of `rest`, and finds the taps that the phase receives.
template <class Axis>
DEVICE AxisPhase decode_phase(int& rest, const Axis& axis) {
  const int remainder = divmod(rest, axis.phases);
  for (int tap = 0; tap < smaller<int>(axis.filter, axis.tap_step); ++tap) {
    const int shift = remainder + axis.left_pad - tap * axis.dilation;
    if (shift % axis.stride == 0) {
      return {remainder, tap, ceil_div<int>(axis.filter - tap, axis.tap_step), shift / axis.stride};
    }
  }
  return {remainder, 0, 0, 0};
}

struct Phase {
  AxisPhase z, y, x;
};

// The K iterator of one phase. It visits all channels of one tap, and then the next tap.
template <int block_k>
struct TapIterator {
  const Phase& phase;
  const int channels;
  int k = 0, x = 0, y = 0, z = 0;

  DEVICE int steps_per_tap() const { return ceil_div(channels, block_k); }
  DEVICE int steps() const { return phase.z.taps * phase.y.taps * phase.x.taps * steps_per_tap(); }
  DEVICE bool holds(int ahead) const { return channels % block_k == 0 || k + ahead < channels; }

  DEVICE void seek(int step) {
    if (step == 0) return;
    k = divmod(step, steps_per_tap()) * block_k;
    x = divmod(step, phase.x.taps);
    y = divmod(step, phase.y.taps);
    z = step;
  }

  DEVICE void advance() {
    if ((k += block_k) < channels) return;
    k = 0;
    if (++x < phase.x.taps) return;
    x = 0;
    if (++y < phase.y.taps) return;
    y = 0;
    ++z;
  }
};

}  // namespace ckprof
