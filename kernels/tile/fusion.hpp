// Elementwise work that is fused into the epilogue. `registry/core/fusion.py` writes its config: an
// `Expression` that is built from the types below, the number of `tensors` that it reads, and its
// scalars.
#pragma once

#include "tile/concepts.hpp"
#include "tile/vector.hpp"

namespace ckprof {

namespace fusion {

// One element's inputs.
template <class Fusion>
struct Operands {
  const Fusion& scalars;
  float sum, d0, d1;
};

#define CKPROF_LEAF(Name, value)           \
  struct Name {                            \
    template <class In>                    \
    static DEVICE float of(const In& in) { \
      return value;                        \
    }                                      \
  };
CKPROF_LEAF(Sum, in.sum)
CKPROF_LEAF(D0, in.d0)
CKPROF_LEAF(D1, in.d1)
CKPROF_LEAF(Scalar0, in.scalars.scalar0)
CKPROF_LEAF(Scalar1, in.scalars.scalar1)
#undef CKPROF_LEAF

template <class Function, class... Arguments>
struct Call {
  template <class In>
  static DEVICE float of(const In& in) {
    return Function::of(Arguments::of(in)...);
  }
};

struct add {
  static DEVICE float of(float x, float y) { return x + y; }
};
struct multiply {
  static DEVICE float of(float x, float y) { return x * y; }
};
// As in BLAS, a factor of zero means that the other value does not count, even if it is NaN.
struct scale {
  static DEVICE float of(float factor, float x) { return factor == 0 ? 0 : factor * x; }
};
// These two propagate NaN.
struct relu {
  static DEVICE float of(float x) { return x < 0 ? 0 : x; }
};
struct clamp {
  static DEVICE float of(float x, float low, float high) {
    const float raised = x < low ? low : x;
    return raised > high ? high : raised;
  }
};

DEVICE float sigmoid(float x) { return reciprocal(1 + power_of_two(-1.44269504f * x)); }

struct silu {
  static DEVICE float of(float x) { return x * sigmoid(x); }
};
// The normal distribution's tail is formula 26.2.17 of Abramowitz and Stegun, which errs by less
// than 2^-23.
struct gelu {
  static DEVICE float of(float x) {
    const float t = reciprocal(1 + 0.2316419f * (x < 0 ? -x : x));
    const float series =
        0.319381530f +
        t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f)));
    const float tail = 0.398942280f * power_of_two(-0.721347520f * x * x) * t * series;
    return x * (x < 0 ? tail : 1 - tail);
  }
};
// (1 + tanh(u)) / 2 is sigmoid(2u).
struct fastgelu {
  static DEVICE float of(float x) { return x * sigmoid(x * (1.59576912f + 0.0713548163f * x * x)); }
};

}  // namespace fusion

template <class Fusion>
inline constexpr bool is_plain = is_same<typename Fusion::Expression, fusion::Sum>;

// Neighbouring elements of the D tensors. A tensor that the expression does not read gives zeros.
template <class T, int N>
struct Addends {
  Vector<T, N> d0, d1;
};

// Applies the expression, and rounds once at the end. Without an expression, the sums may already
// have their final type.
template <class Output, class Fusion, class Sum, class T, int N>
DEVICE Vector<Output, N> fuse(const Fusion& config, const Vector<Sum, N>& sums,
                              const Addends<T, N>& addends) {
  if constexpr (!is_plain<Fusion>) {
    Vector<float, N> results;
    UNROLL for (int i = 0; i < N; ++i) {
      const fusion::Operands<Fusion> operands{config, sums.get(i), to_float(addends.d0.get(i)),
                                              to_float(addends.d1.get(i))};
      results.set(i, Fusion::Expression::of(operands));
    }
    return round_to<Output>(results);
  } else if constexpr (is_same<Sum, Output>) {
    return sums;
  } else {
    return round_to<Output>(sums);
  }
}

// The writer that fuses and then stores. Only the first `Fusion::tensors` of the D views are read,
// so pass the output's view for the others.
template <class Fusion, IsResultView View, IsResultView ViewD = View>
struct FusedStore {
  const Fusion& fusion;
  const View& output;
  const ViewD& d0;
  const ViewD& d1;

  template <int count>
    requires(Fusion::tensors > 0)
  DEVICE auto fetch(int row, int column) const {
    const auto load = [&](const ViewD& view) INLINE_LAMBDA {
      const auto start = view.row(row);
      return load_global<count>(view.tensor, start.offset + column,
                                start.valid && column < output.columns);
    };
    Addends<typename decltype(load(d0))::Element, count> addends{load(d0), {}};
    if constexpr (Fusion::tensors > 1) addends.d1 = load(d1);
    return addends;
  }

  template <class Sums, class Fetched>
  DEVICE void operator()(int row, int column, const Sums& sums, const Fetched& addends) const {
    const auto start = output.row(row);
    store(output.tensor, start.offset + column, sums, addends,
          start.valid && column < output.columns);
  }

  template <class Sums>
  DEVICE void operator()(int row, int column, const Sums& sums) const {
    if constexpr (Fusion::tensors > 0) {
      (*this)(row, column, sums, fetch<Sums::size>(row, column));
    } else {
      (*this)(row, column, sums, Addends<float, Sums::size>{});
    }
  }

  template <class T, class Offset, class Sums, class Fetched>
  DEVICE void store(const Global<T>& tensor, Offset offset, const Sums& sums,
                    const Fetched& addends, bool valid) const {
    store_global(tensor, offset, fuse<T>(fusion, sums, addends), valid);
  }
};

}  // namespace ckprof
