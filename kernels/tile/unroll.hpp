// Loops whose index is a compile-time constant, so that it can choose types or whole blocks of
// code.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

template <int value_>
struct Constant {
  static constexpr int value = value_;
  DEVICE constexpr operator int() const { return value; }
};

template <int count, int first = 0, class Body>
DEVICE void for_each_constant(Body&& body) {
  if constexpr (first < count) {
    body(Constant<first>{});
    for_each_constant<count, first + 1>(body);
  }
}

}  // namespace ckprof
