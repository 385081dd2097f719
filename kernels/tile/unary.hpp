// The operators that a permutation or a reduction may apply to each element, as in hipTensor.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

// clang-format off
namespace unary {
struct identity { template <class T> static DEVICE T of(T x) { return x; } };
struct sqrt     { template <class T> static DEVICE T of(T x) { return square_root(x); } };
struct square   { template <class T> static DEVICE T of(T x) { return x * x; } };
struct abs      { template <class T> static DEVICE T of(T x) { return x <= 0 ? 0 - x : x; } };
struct neg      { template <class T> static DEVICE T of(T x) { return -x; } };
struct relu     { template <class T> static DEVICE T of(T x) { return x < 0 ? 0 : x; } };
struct rcp      { template <class T> static DEVICE T of(T x) { return 1 / x; } };
}  // namespace unary
// clang-format on

}  // namespace ckprof
