// alpha * sum + beta * d, in real or complex numbers of any precision.
#pragma once

#include "tile/vector.hpp"

namespace ckprof {

template <class T>
DEVICE Complex<T> operator+(Complex<T> x, Complex<T> y) {
  return {x.real + y.real, x.imaginary + y.imaginary};
}

template <class T>
DEVICE Complex<T> operator*(Complex<T> x, Complex<T> y) {
  return {x.real * y.real - x.imaginary * y.imaginary, x.real * y.imaginary + x.imaginary * y.real};
}

template <class Scalar>
DEVICE bool is_zero(const Scalar& scalar) {
  return scalar.real == 0 && scalar.imaginary == 0;
}

// As in BLAS, a factor of zero means that the other value does not count, even if it is NaN.
template <class Result, class Scalar, class T>
DEVICE Result scaled(const Scalar& factor, T value) {
  if (is_zero(factor)) return {};
  if constexpr (is_complex<Result>) {
    return Result{factor.real, factor.imaginary} * convert<Result>(value);
  } else {
    return factor.real * convert<Result>(value);
  }
}

}  // namespace ckprof
