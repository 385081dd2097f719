// The coordinates of a pixel of an activation.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

struct Point {
  int image, z, y, x;

  DEVICE Point operator+(const Point& other) const {
    return {image + other.image, z + other.z, y + other.y, x + other.x};
  }
};

template <class Offset>
DEVICE Offset flatten(Offset image, int z, int depth, int y, int height, int x, int width) {
  return ((image * depth + z) * height + y) * width + x;
}

}  // namespace ckprof
