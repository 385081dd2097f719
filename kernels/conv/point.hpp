// A pixel of an activation.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

struct Point {
  int image, z, y, x;

  DEVICE Point operator+(const Point& other) const {
    return {image + other.image, z + other.z, y + other.y, x + other.x};
  }
};

}  // namespace ckprof
