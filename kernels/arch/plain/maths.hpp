// HIP's common functions of numbers, for the bundled clang. It has none of ROCm's device libraries,
// so a double has only the functions that the hardware has.
#pragma once

#define CKPROF_OF_FLOAT(name)                                               \
  CKPROF_BUILT_IN float name##f(float x) { return __builtin_##name##f(x); } \
  CKPROF_BUILT_IN float name(float x) { return __builtin_##name##f(x); }
#define CKPROF_OF_BOTH(name) \
  CKPROF_OF_FLOAT(name)      \
  CKPROF_BUILT_IN double name(double x) { return __builtin_##name(x); }
// Without the second line, a double would silently be rounded to a float.
#define CKPROF_OF_FLOAT_ONLY(name) \
  CKPROF_OF_FLOAT(name)            \
  __device__ double name(double) = delete;
#define CKPROF_OF_PAIR(name)                                                            \
  CKPROF_BUILT_IN float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  CKPROF_BUILT_IN float name(float x, float y) { return __builtin_##name##f(x, y); }    \
  CKPROF_BUILT_IN double name(double x, double y) { return __builtin_##name(x, y); }
CKPROF_OF_BOTH(fabs)
CKPROF_OF_BOTH(sqrt)
CKPROF_OF_BOTH(floor)
CKPROF_OF_BOTH(ceil)
CKPROF_OF_BOTH(trunc)
CKPROF_OF_BOTH(rint)
CKPROF_OF_BOTH(round)
CKPROF_OF_FLOAT_ONLY(exp)
CKPROF_OF_FLOAT_ONLY(exp2)
CKPROF_OF_FLOAT_ONLY(log)
CKPROF_OF_FLOAT_ONLY(log2)
CKPROF_OF_FLOAT_ONLY(log10)
CKPROF_OF_FLOAT_ONLY(sin)
CKPROF_OF_FLOAT_ONLY(cos)
CKPROF_OF_PAIR(fmin)
CKPROF_OF_PAIR(fmax)
CKPROF_OF_PAIR(copysign)

CKPROF_BUILT_IN float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
CKPROF_BUILT_IN float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
CKPROF_BUILT_IN double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
CKPROF_BUILT_IN float rsqrtf(float x) { return __builtin_amdgcn_rsqf(x); }
CKPROF_BUILT_IN float __expf(float x) { return __builtin_amdgcn_exp2f(1.44269504f * x); }
CKPROF_BUILT_IN float __logf(float x) { return 0.693147181f * __builtin_amdgcn_logf(x); }
CKPROF_BUILT_IN float __fdividef(float x, float y) { return x * __builtin_amdgcn_rcpf(y); }

// Near zero, the formulas below would lose their digits to cancellation, so Taylor's series serve.
CKPROF_BUILT_IN float tanhf(float x) {
  const float s = x * x;
  if (s < 1.f / 16)
    return x + x * s * (-1.f / 3 + s * (2.f / 15 + s * (-17.f / 315 + s * (62.f / 2835))));
  return copysignf(1 - 2 / (expf(2 * fabsf(x)) + 1), x);
}

// The second formula is 7.1.26 of Abramowitz and Stegun, which errs by at most 1.5e-7.
CKPROF_BUILT_IN float erff(float x) {
  const float s = x * x, t = 1 / (1 + 0.3275911f * fabsf(x));
  if (s < 1.f / 4) {
    return 1.12837917f * x *
           (1 + s * (-1.f / 3 + s * (1.f / 10 + s * (-1.f / 42 + s * (1.f / 216 - s / 1320)))));
  }
  const float tail =
      0.254829592f +
      t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
  return copysignf(1 - t * tail * expf(-s), x);
}

CKPROF_BUILT_IN float powf(float x, float y) {
  if (y == 0 || x == 1) return 1;
  const float magnitude = exp2f(y * log2f(fabsf(x)));
  if (x < 0 && y != truncf(y)) return __builtin_nanf("");
  return x < 0 && y != 2 * truncf(y / 2) ? -magnitude : magnitude;
}

template <class A, class B>
CKPROF_BUILT_IN constexpr auto min(A a, B b) {
  using Both = decltype(a + b);
  return Both(b) < Both(a) || a != a ? Both(b) : Both(a);
}
template <class A, class B>
CKPROF_BUILT_IN constexpr auto max(A a, B b) {
  using Both = decltype(a + b);
  return Both(b) > Both(a) || a != a ? Both(b) : Both(a);
}
template <class T>
CKPROF_BUILT_IN T abs(T x) {
  return __builtin_elementwise_abs(x);
}
template <class T>
CKPROF_BUILT_IN bool isnan(T x) {
  return __builtin_isnan(x);
}
template <class T>
CKPROF_BUILT_IN bool isinf(T x) {
  return __builtin_isinf(x);
}
template <class T>
CKPROF_BUILT_IN T __ldg(const T* address) {
  return *address;
}

CKPROF_BUILT_IN constexpr float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
CKPROF_BUILT_IN float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
CKPROF_BUILT_IN int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
CKPROF_BUILT_IN unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
CKPROF_BUILT_IN int __popc(unsigned x) { return __builtin_popcount(x); }
CKPROF_BUILT_IN int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
CKPROF_BUILT_IN int __clz(int x) { return x ? __builtin_clz(x) : 32; }
CKPROF_BUILT_IN int __ffs(int x) { return __builtin_ffs(x); }
