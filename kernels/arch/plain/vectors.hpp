// The vector types that HIP and CUDA share, for the bundled clang.
#pragma once

#define CKPROF_VECTORS(name, T)                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                 \
  struct name##3 { T x, y, z; };                                                     \
  struct alignas(4 * sizeof(T) < 16 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  CKPROF_BUILT_IN name##2 make_##name##2(T x, T y) { return {x, y}; }                \
  CKPROF_BUILT_IN name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }        \
  CKPROF_BUILT_IN name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
CKPROF_VECTORS(char, signed char)
CKPROF_VECTORS(uchar, unsigned char)
CKPROF_VECTORS(short, short)
CKPROF_VECTORS(ushort, unsigned short)
CKPROF_VECTORS(int, int)
CKPROF_VECTORS(uint, unsigned)
CKPROF_VECTORS(float, float)
CKPROF_VECTORS(double, double)
