// Cutting, joining and rounding vectors. Indices must be constants once loops are unrolled.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

// Elements in the widest access.
template <class T>
inline constexpr int widest = 16 / sizeof(T);

template <int count, class T, int N>
DEVICE Vector<T, count> slice(const Vector<T, N>& whole, int first) {
  Vector<T, count> part{};
  if constexpr (Vector<T, N>::paired && Vector<T, count>::paired) {
    UNROLL for (int i = 0; i < count / 2; ++i) part.words[i] = whole.words[first / 2 + i];
  } else {
    UNROLL for (int i = 0; i < count; ++i) part.set(i, whole.get(first + i));
  }
  return part;
}

template <int count, class T, int N>
DEVICE void insert(Vector<T, N>& whole, int first, const Vector<T, count>& part) {
  if constexpr (Vector<T, N>::paired && Vector<T, count>::paired) {
    UNROLL for (int i = 0; i < count / 2; ++i) whole.words[first / 2 + i] = part.words[i];
  } else {
    UNROLL for (int i = 0; i < count; ++i) whole.set(first + i, part.get(i));
  }
}

template <class T, int N>
DEVICE Vector<T, N> round_to(const Vector<float, N>& exact) {
  Vector<T, N> rounded{};
  UNROLL for (int i = 0; i + 1 < N; i += 2) {
    insert(rounded, i, pack_floats<T>(exact.get(i), exact.get(i + 1)));
  }
  if constexpr (N % 2) rounded.set(N - 1, from_float<T>(exact.get(N - 1)));
  return rounded;
}

template <class T, int N>
DEVICE Vector<float, N> widen(const Vector<T, N>& narrow) {
  Vector<float, N> wide;
  UNROLL for (int i = 0; i < N; ++i) wide.set(i, to_float(narrow.get(i)));
  return wide;
}

}  // namespace ckprof
