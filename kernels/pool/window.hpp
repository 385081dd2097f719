// Finds the taps of one pooling window in x. Every window has at least one tap inside the image.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

template <class Axis>
struct WindowAxis {
  const Axis& axis;
  int start;

  DEVICE WindowAxis(const Axis& axis, int output)
      : axis(axis), start(output * axis.stride - axis.left_pad) {}

  // The first tap that lies at `position` or past it, or else the number of taps.
  DEVICE int first_from(int position) const {
    int taps = larger(position - start, 0) + (axis.dilation.value - 1);
    divmod(taps, axis.dilation);
    return smaller(taps, int{axis.filter.value});
  }

  DEVICE int position(int tap) const { return start + tap * axis.dilation.value; }
  DEVICE bool holds(int tap) const { return inside(position(tap), axis.input); }

  // The position of the nearest tap that lies inside the image.
  DEVICE int clamped_position(int tap) const {
    if constexpr (Axis::may_leave_image) {
      tap = smaller(larger(tap, first_from(0)), first_from(axis.input) - 1);
    }
    return position(tap);
  }

  template <bool with_pads>
  DEVICE int count() const {
    if constexpr (!Axis::may_leave_image) return axis.filter.value;
    return with_pads ? first_from(axis.input + axis.right_pad)
                     : first_from(axis.input) - first_from(0);
  }
};

template <class Config>
struct Window {
  using Offset = typename Config::Offset;

  const Config& config;
  Offset corner;  // The offset of this thread's channels in the image's first pixel.
  WindowAxis<typename Config::Depth> depth;
  WindowAxis<typename Config::Height> height;
  WindowAxis<typename Config::Width> width;

  // Taps are numbered along the width first. A tap in the padding or past the last one is invalid.
  // If `clamped`, it repeats the nearest real tap instead, which changes neither a maximum nor the
  // index of its first occurrence.
  template <bool clamped>
  DEVICE PredicatedOffset<Offset> tap(int index) const {
    int z = smaller(index, config.taps - 1);
    const int x = divmod(z, config.width.filter), y = divmod(z, config.height.filter);
    const Offset offset =
        corner + step<clamped>(depth, z) + step<clamped>(height, y) + step<clamped>(width, x);
    return {offset, clamped || (index < config.taps && holds(depth, z) && holds(height, y) &&
                                holds(width, x))};
  }

  template <bool with_pads>
  DEVICE int count() const {
    return depth.template count<with_pads>() * height.template count<with_pads>() *
           width.template count<with_pads>();
  }

 private:
  template <bool clamped, class Axis>
  static DEVICE Offset step(const WindowAxis<Axis>& along, int tap) {
    return (clamped ? along.clamped_position(tap) : along.position(tap)) * along.axis.x_stride;
  }

  template <class Axis>
  static DEVICE bool holds(const WindowAxis<Axis>& along, int tap) {
    return !Axis::may_leave_image || along.holds(tap);
  }
};

}  // namespace ckprof
