// Index arithmetic without a division instruction.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

// Where a view finds an element. If it is not valid, a load gives zero and a store does nothing.
template <class Offset>
struct PredicatedOffset {
  Offset offset;
  bool valid;
};

DEVICE int lane_index() { return static_cast<uint32>(thread_index()) % Target::wave_size; }
DEVICE int wave_index() { return uniform(static_cast<uint32>(thread_index()) / Target::wave_size); }

// Whether 0 <= index < extent, in one comparison.
DEVICE bool inside(int index, int extent) {
  return static_cast<uint32>(index) < static_cast<uint32>(extent);
}

// Returns `rest % extent` and leaves the quotient in `rest`, which must not be negative.
DEVICE int divmod(int& rest, int extent) {
  const int coordinate = static_cast<uint32>(rest) % extent;
  rest = static_cast<uint32>(rest) / extent;
  return coordinate;
}

// A divisor from `registry/parts/divisor.py`. Unless it is compiled in, it brings a `multiplier`
// and a `shift`, which divide exactly below 2^31.
template <class T>
concept IsDivisor = requires(const T& divisor) { divisor.value; };

template <class Index, IsDivisor Divisor>
DEVICE int divmod(Index& rest, const Divisor& divisor) {
  Index quotient;
  if constexpr (sizeof(Index) == 8) {
    quotient = static_cast<uint64>(rest) / divisor.value;
  } else if constexpr (present<decltype(divisor.multiplier)>) {
    quotient = (multiply_high(rest, divisor.multiplier) + rest) >> divisor.shift;
  } else {
    quotient = static_cast<uint32>(rest) / divisor.value;
  }
  const int coordinate = rest - quotient * divisor.value;
  rest = quotient;
  return coordinate;
}

}  // namespace ckprof
