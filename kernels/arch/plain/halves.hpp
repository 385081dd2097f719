// Takes the place of the vendors' headers for fp16 and bf16. A value converts to and from a float,
// and all arithmetic goes through that. hiprtc has a __half of its own.
#pragma once

#define CKPROF_COMPOUND(Name, operation)                  \
  __device__ Name& operator operation## = (float other) { \
    return *this = float(*this) operation other;          \
  }
#define CKPROF_SIXTEEN_BITS(Name, narrow, widen)              \
  struct Name {                                               \
    unsigned short bits;                                      \
    Name() = default;                                         \
    __device__ Name(float value) : bits(narrow(value)) {}     \
    __device__ operator float() const { return widen(bits); } \
    CKPROF_COMPOUND(Name, +)                                  \
    CKPROF_COMPOUND(Name, -)                                  \
    CKPROF_COMPOUND(Name, *)                                  \
    CKPROF_COMPOUND(Name, /)                                  \
  };

namespace ckprof_plain {

#if defined(__CUDACC_RTC__)
__device__ inline unsigned short to_fp16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
__device__ inline float from_fp16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
__device__ inline unsigned short to_bf16(float value) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#else
__device__ inline unsigned short to_fp16(float value) {
  return __builtin_bit_cast(unsigned short, _Float16(value));
}
__device__ inline float from_fp16(unsigned short bits) {
  return __builtin_bit_cast(_Float16, bits);
}
// It rounds to the nearest, and a tie to the even one.
__device__ inline unsigned short to_bf16(float value) {
  const unsigned word = __float_as_uint(value);
  return value != value ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
}
#endif
__device__ inline float from_bf16(unsigned short bits) {
  return __uint_as_float(unsigned(bits) << 16);
}

}  // namespace ckprof_plain

#if !defined(__HIPCC_RTC__)
CKPROF_SIXTEEN_BITS(__half, ckprof_plain::to_fp16, ckprof_plain::from_fp16)
using half = __half;
__device__ inline __half __float2half(float value) { return value; }
__device__ inline __half __float2half_rn(float value) { return value; }
__device__ inline float __half2float(__half value) { return value; }
#endif

CKPROF_SIXTEEN_BITS(__nv_bfloat16, ckprof_plain::to_bf16, ckprof_plain::from_bf16)
using __hip_bfloat16 = __nv_bfloat16;
using nv_bfloat16 = __nv_bfloat16;
__device__ inline __nv_bfloat16 __float2bfloat16(float value) { return value; }
__device__ inline float __bfloat162float(__nv_bfloat16 value) { return value; }
