// A reducer holds the partial result of a reduction, in whole 32-bit words. A default one stands
// for no terms at all, and `merged(a, b)` gives the result for the terms of both.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

template <class Reducer>
concept IsReducer = sizeof(Reducer) % 4 == 0 && requires(Reducer a) { a = Reducer::merged(a, a); };

template <class Reducer>
inline constexpr int words_in = sizeof(Reducer) / 4;
template <class Reducer>
struct WordsOf {
  uint32 each[words_in<Reducer>];
};

// The terms of one line that a thread has loaded at once, `width` from each load. The loads that
// exist come first. Reducers work through the others too and then drop them, which needs no branch.
template <class Term, int loads, int width>
struct Terms {
  Term values[loads][width];
  bool exists[loads];
};

// A term is either a reducer itself, or something that the reducer has an `of` for.
template <IsReducer Reducer, class Term, int loads, int width>
DEVICE Reducer reduce_terms(const Terms<Term, loads, width>& terms) {
  if constexpr (is_same<Term, Reducer>) {
    Reducer total{};
    UNROLL for (int load = 0; load < loads; ++load) {
      Reducer part = terms.values[load][0];
      UNROLL for (int i = 1; i < width; ++i) part = Reducer::merged(part, terms.values[load][i]);
      part = Reducer::merged(total, part);
      if (terms.exists[load]) total = part;
    }
    return total;
  } else {
    return Reducer::of(terms);
  }
}

// Several sums that are taken together.
template <class T, int count = 1>
struct Totals {
  T values[count] = {};

  static DEVICE Totals merged(Totals a, const Totals& b) {
    UNROLL for (int i = 0; i < count; ++i) a.values[i] += b.values[i];
    return a;
  }
};

// The largest of some magnitudes. A NaN wins.
struct LargestMagnitude {
  float value = 0;

  static DEVICE LargestMagnitude merged(LargestMagnitude a, LargestMagnitude b) {
    return {maximum<true>(a.value, b.value)};
  }
};

// Welford's state: the mean, and the sum of squared deviations from it. No square of a value itself
// is ever formed, so both stay accurate when the mean is far larger than the spread.
struct Moments {
  float count = 0, mean = 0, squares = 0;

  // Measuring from the first term makes the result exact if all terms are equal. That term is
  // measured from itself too, so that a lone infinity gives NaN, as it does among other terms.
  template <int loads, int width>
  static DEVICE Moments of(const Terms<float, loads, width>& terms) {
    const float pivot = terms.values[0][0];
    float count = 0, sum = 0, squares = 0;
    UNROLL for (int load = 0; load < loads; ++load) {
      float new_sum = sum, new_squares = squares;
      UNROLL for (int i = 0; i < width; ++i) {
        const float deviation = terms.values[load][i] - pivot;
        new_sum += deviation;
        new_squares += deviation * deviation;
      }
      count = terms.exists[load] ? (load + 1) * width : count;
      sum = terms.exists[load] ? new_sum : sum;
      squares = terms.exists[load] ? new_squares : squares;
    }
    const float shift = sum * reciprocal(maximum(count, 1));
    return {count, pivot + shift, squares - sum * shift};
  }

  // The update of Chan, Golub and LeVeque.
  static DEVICE Moments merged(const Moments& a, const Moments& b) {
    const float count = a.count + b.count, distance = b.mean - a.mean;
    const float ratio = b.count * reciprocal(count), share = a.count == 0 ? 1 : ratio;
    return {count, a.mean + distance * share,
            a.squares + b.squares + distance * (a.count * share) * distance};
  }
};

DEVICE float exponential(float value) { return power_of_two(value * 1.44269504089f); }

// The state of an online softmax: the largest term, and the sum of exp(term - largest). The largest
// is never -inf, so a stretch of -inf adds zero instead of NaN.
struct Exponentials {
  float largest = lowest_float, sum = 0;

  template <int loads, int width>
  static DEVICE Exponentials of(const Terms<float, loads, width>& terms) {
    Exponentials result;
    UNROLL for (int load = 0; load < loads; ++load) {
      float largest = result.largest;
      UNROLL for (float value : terms.values[load]) largest = maximum(largest, value);
      if (terms.exists[load]) result.largest = largest;
    }
    UNROLL for (int load = 0; load < loads; ++load) {
      float sum = result.sum;
      UNROLL for (float value : terms.values[load]) sum += exponential(value - result.largest);
      if (terms.exists[load]) result.sum = sum;
    }
    return result;
  }

  static DEVICE Exponentials merged(const Exponentials& a, const Exponentials& b) {
    const float largest = maximum(a.largest, b.largest);
    return {largest,
            a.sum * exponential(a.largest - largest) + b.sum * exponential(b.largest - largest)};
  }
};

}  // namespace ckprof
