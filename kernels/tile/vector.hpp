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
  if constexpr (constexpr int each = Vector<T, N>::per_word; each == Vector<T, count>::per_word) {
    UNROLL for (int i = 0; i < count / each; ++i) part.words[i] = whole.words[first / each + i];
  } else {
    UNROLL for (int i = 0; i < count; ++i) part.set(i, whole.get(first + i));
  }
  return part;
}

template <int count, class T, int N>
DEVICE void insert(Vector<T, N>& whole, int first, const Vector<T, count>& part) {
  if constexpr (constexpr int each = Vector<T, N>::per_word; each == Vector<T, count>::per_word) {
    UNROLL for (int i = 0; i < count / each; ++i) whole.words[first / each + i] = part.words[i];
  } else {
    UNROLL for (int i = 0; i < count; ++i) whole.set(first + i, part.get(i));
  }
}

template <class T, bool short_nans = false, int N>
DEVICE Vector<T, N> round_to(const Vector<float, N>& exact) {
  Vector<T, N> rounded{};
  UNROLL for (int i = 0; i + 1 < N; i += 2) {
    insert(rounded, i, pack_floats<T, short_nans>(exact.get(i), exact.get(i + 1)));
  }
  if constexpr (N % 2) rounded.set(N - 1, from_float<T>(exact.get(N - 1)));
  return rounded;
}

template <class T, int N>
DEVICE Vector<T, N> round_to(const Vector<int32, N>& exact) {
  Vector<T, N> wrapped{};
  UNROLL for (int i = 0; i < N; ++i) wrapped.set(i, from_integer<T>(exact.get(i)));
  return wrapped;
}

// Types of more than 32 bits are summed in themselves.
template <class T, int N>
  requires(sizeof(T) > 4)
DEVICE Vector<T, N> round_to(const Vector<T, N>& exact) {
  return exact;
}

// Converts between floating-point types that are both real or both complex.
template <class To, class From>
DEVICE To convert(From value) {
  if constexpr (is_complex<To>) {
    return {convert<typename To::Part>(value.real), convert<typename To::Part>(value.imaginary)};
  } else if constexpr (sizeof(From) < 4) {
    return convert<To>(to_float(value));
  } else if constexpr (sizeof(To) < 4) {
    return from_float<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From, int N>
DEVICE Vector<To, N> convert_each(const Vector<From, N>& values) {
  if constexpr (is_same<To, From>) {
    return values;
  } else if constexpr (is_same<From, float>) {
    return round_to<To>(values);
  } else {
    Vector<To, N> converted{};
    UNROLL for (int i = 0; i < N; ++i) converted.set(i, convert<To>(values.get(i)));
    return converted;
  }
}

template <class T, int N>
DEVICE Vector<float, N> widen(const Vector<T, N>& narrow) {
  Vector<float, N> wide;
  UNROLL for (int i = 0; i < N; ++i) wide.set(i, to_float(narrow.get(i)));
  return wide;
}

}  // namespace ckprof
