// What a plain HIP or CUDA kernel may use without including anything. NVRTC and hiprtc have most
// of it, and for the bundled clang it is written out in this folder.
#pragma once

#if !defined(__CUDACC_RTC__) && !defined(__HIPCC_RTC__)
#include "arch/stand_in/hip/hip_runtime.h"
// The others build on that header.
#include "arch/plain/lanes.hpp"
#include "arch/plain/maths.hpp"
#include "arch/plain/vectors.hpp"
#endif

using size_t = decltype(sizeof(0));
using ptrdiff_t = long;

#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#ifndef NAN
#define NAN __int_as_float(0x7fc00000)
#endif
#ifndef FLT_MAX
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#endif
#ifndef INT_MAX
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

namespace ckprof_plain {

// A parameter's type, as a letter of Python's struct module. An x is one that ckprof cannot pass.
template <class T>
inline constexpr int letter = 'x';
template <class T>
inline constexpr int letter<T*> = 'P';
#define CKPROF_LETTER(T, value) \
  template <>                   \
  inline constexpr int letter<T> = value;
#define CKPROF_LETTERS(T, value) \
  CKPROF_LETTER(signed T, value) CKPROF_LETTER(unsigned T, value - 'a' + 'A')
CKPROF_LETTERS(char, 'b')
CKPROF_LETTERS(short, 'h')
CKPROF_LETTERS(int, 'i')
CKPROF_LETTERS(long, 'q')
CKPROF_LETTERS(long long, 'q')
CKPROF_LETTER(char, 'b')
CKPROF_LETTER(bool, '?')
CKPROF_LETTER(float, 'f')
CKPROF_LETTER(double, 'd')

// The letters are read back from the mangled name of this variable.
template <int... letters>
__device__ char ckprof_parameters = 1;

template <class Kernel>
struct Described;
template <class... Parameters>
struct Described<void(Parameters...)> {
  static constexpr char* variable = &ckprof_parameters<0, letter<Parameters>...>;
};

}  // namespace ckprof_plain

#define CKPROF_DESCRIBE(...) \
  __device__ char* ckprof_described = ckprof_plain::Described<decltype(__VA_ARGS__)>::variable;
