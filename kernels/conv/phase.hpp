// Stride phases. The elements of dx with one remainder modulo the stride form a phase; the
// quotient is their cell. A phase receives a fixed subset of the taps, each from the dy element at
// a fixed distance from the cell, so it is one GEMM. A phase without taps is all zeros.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

struct AxisPhase {
  int remainder;
  int first_tap;
  int taps;
  int first_distance;  // Later taps read `output_step` further back each.
};

template <class Axis>
DEVICE AxisPhase take_phase(int& rest, const Axis& axis) {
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

// Leads the views through a phase's reduction: all channels of one tap, then the next tap.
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
