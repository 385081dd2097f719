// HIP's exchanges and votes among the lanes of a wave, for the bundled clang. CUDA's spellings take
// a mask, which is ignored: a wave runs in lockstep.
#pragma once

template <class T>
CKPROF_BUILT_IN T __shfl(T value, int lane, int width = warpSize) {
  const int source = (__lane_id() & -width) + (lane & (width - 1));
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(4 * source, word);
  __builtin_memcpy(&value, words, sizeof(T));
  return value;
}

// A lane whose partner lies outside its group of `width` lanes keeps its own value.
#define CKPROF_SHUFFLE(name, operation)                                                        \
  template <class T>                                                                           \
  CKPROF_BUILT_IN T name(T value, int step, int width = warpSize) {                            \
    const int own = __lane_id() & (width - 1), partner = own operation step;                   \
    return __shfl(value, partner >= 0 && partner < width ? partner : own, width);              \
  }                                                                                            \
  template <class T>                                                                           \
  CKPROF_BUILT_IN T name##_sync(unsigned long long, T value, int step, int width = warpSize) { \
    return name(value, step, width);                                                           \
  }
CKPROF_SHUFFLE(__shfl_up, -)
CKPROF_SHUFFLE(__shfl_down, +)
CKPROF_SHUFFLE(__shfl_xor, ^)

template <class T>
CKPROF_BUILT_IN T __shfl_sync(unsigned long long, T value, int lane, int width = warpSize) {
  return __shfl(value, lane, width);
}

CKPROF_BUILT_IN unsigned long long __ballot(int holds) {
#if defined(__GFX9__)
  return __builtin_amdgcn_ballot_w64(holds);
#else
  return __builtin_amdgcn_ballot_w32(holds);
#endif
}
CKPROF_BUILT_IN int __any(int holds) { return __ballot(holds) != 0; }
CKPROF_BUILT_IN int __all(int holds) { return __ballot(!holds) == 0; }
CKPROF_BUILT_IN void __syncwarp(unsigned long long = 0) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
