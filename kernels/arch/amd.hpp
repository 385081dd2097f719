// The primitives of arch.hpp for CDNA (gfx90a, gfx942, gfx950) and RDNA (gfx11, gfx12). They use
// only what both the bundled clang and hiprtc 6.3 have, and none of ROCm's device libraries.
#pragma once

#define DEVICE __attribute__((device, always_inline)) inline
#define INLINE_LAMBDA __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

// On gfx950 tiles are laid out for ds_read_b64, which is served 32 lanes at a time from all 64
// banks, so the compiler must not merge pairs of them into ds_read2_b64.
#if defined(__gfx950__)
#define CKPROF_TUNING __attribute__((target("no-load-store-opt")))
#else
#define CKPROF_TUNING
#endif

// LDS is static, so that the compiler knows the occupancy that it allows and spends registers
// to match.
#define CKPROF_KERNEL(symbol, function, Config)                                               \
  DEVICE char* ckprof::shared_memory() {                                                      \
    __attribute__((shared, aligned(16))) char bytes[ckprof::larger(Config::shared_bytes, 1)]; \
    return bytes;                                                                             \
  }                                                                                           \
  extern "C" CKPROF_TUNING                                                                    \
      __attribute__((global, amdgpu_flat_work_group_size(Config::threads, Config::threads),   \
                     amdgpu_waves_per_eu(ckprof::waves_per_simd<Config>))) void               \
      symbol(const Config config) {                                                           \
    function(config);                                                                         \
  }

#include "arch/basics.hpp"

namespace ckprof {

template <class Config>
inline constexpr int waves_per_simd =
    (Config::threads * Config::blocks_per_unit - 1) / (Target::wave_size * Target::simds) + 1;

// A vector as clang's builtins take it.
template <class T, int N>
using Native = T __attribute__((ext_vector_type(N)));

DEVICE int thread_index() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE int block_index() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE int uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }
DEVICE uint32 multiply_high(uint32 a, uint32 b) { return uint64{a} * b >> 32; }
DEVICE float power_of_two(float exponent) { return __builtin_amdgcn_exp2f(exponent); }
DEVICE float binary_log(float value) { return __builtin_amdgcn_logf(value); }
DEVICE float reciprocal(float value) { return __builtin_amdgcn_rcpf(value); }

DEVICE uint32 from_lane(uint32 word, int lane) {
  return __builtin_amdgcn_ds_bpermute(4 * lane, word);
}

// Only gfx90a votes, and its waves have 64 lanes.
#if defined(__gfx90a__)
DEVICE bool in_any_lane(bool holds) { return __builtin_amdgcn_ballot_w64(holds) != 0; }
#else
DEVICE bool in_any_lane(bool holds);
#endif

// RDNA can exchange the halves of a wave without going through LDS.
template <int mask>
DEVICE uint32 from_lane_xor(uint32 word) {
#if !defined(__GFX9__)
  if constexpr (mask == 16) {
    return __builtin_amdgcn_permlanex16(word, word, 0x76543210, 0xfedcba98, false, false);
  }
#endif
  return from_lane(word, thread_index() % Target::wave_size ^ mask);
}

// From code object version 5 on, the first hidden argument is hidden_block_count_x.
DEVICE int block_count() {
  using Constant = const __attribute__((address_space(4))) int;
  return *(Constant*)__builtin_amdgcn_implicitarg_ptr();
}

// Fences on LDS alone leave global loads in flight, which is what lets a prefetch span a barrier.
DEVICE void block_sync() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

DEVICE void block_sync_global() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE void schedule_barrier() { __builtin_amdgcn_sched_barrier(0); }

template <int level>
DEVICE void set_priority() {
  __builtin_amdgcn_s_setprio(level);
}

// Spreads the three kinds of instruction over a few rounds. The last third of the rounds has only
// matrix instructions, so that these can hide the latency of every access. There are few rounds
// because the scheduler's compile time grows quickly with their number.
template <int matrix, int shared_reads, int global_loads, int rounds = smaller(matrix, 8),
          int quiet_rounds = rounds / 3>
DEVICE void interleave() {
  if constexpr (rounds > 0) {
    constexpr int matrix_mask = 0x8, global_load_mask = 0x20, shared_read_mask = 0x100;
    constexpr int products = matrix / rounds;
    constexpr int early = larger(rounds - quiet_rounds, 1);
    constexpr int reads = ceil_div(shared_reads, early), loads = ceil_div(global_loads, early);
    if constexpr (reads > 0) __builtin_amdgcn_sched_group_barrier(shared_read_mask, reads, 0);
    if constexpr (loads > 0) __builtin_amdgcn_sched_group_barrier(global_load_mask, loads, 0);
    __builtin_amdgcn_sched_group_barrier(matrix_mask, products, 0);
    interleave<matrix - products, shared_reads - reads, global_loads - loads, rounds - 1,
               quiet_rounds>();
  }
}

DEVICE float to_float(float value) { return value; }
DEVICE float to_float(fp16 value) { return bit_cast<_Float16>(value); }
DEVICE float to_float(bf16 value) { return bit_cast<float>(uint32{value.bits} << 16); }

// Returns a word whose upper half is the nearest bf16. The carry would turn some NaNs into other
// values, so NaNs are replaced unless `short_nans` says that their lower halves are zero.
template <bool short_nans>
DEVICE uint32 round_to_bf16(float value) {
  const uint32 bits = bit_cast<uint32>(value);
  return !short_nans && value != value ? 0x7fff0000 : bits + 0x7fff + (bits >> 16 & 1);
}

template <class T, bool short_nans = false>
DEVICE Vector<T, 2> pack_floats(float low, float high) {
  const Native<float, 2> pair{low, high};
  if constexpr (is_same<T, fp16>) {
    return bit_cast<Vector<T, 2>>(__builtin_convertvector(pair, Native<_Float16, 2>));
  } else if constexpr (is_same<T, bf16>) {
#if defined(__gfx950__)
    return bit_cast<Vector<T, 2>>(__builtin_convertvector(pair, Native<__bf16, 2>));
#else
    constexpr uint32 upper_halves = 0x07060302;
    return {{__builtin_amdgcn_perm(round_to_bf16<short_nans>(high), round_to_bf16<short_nans>(low),
                                   upper_halves)}};
#endif
  } else if constexpr (sizeof(T) == 1) {
    return {{float_to_byte<T>(low), float_to_byte<T>(high)}};
  } else {
    return {{low, high}};
  }
}

template <class T>
DEVICE T from_float(float value) {
  return pack_floats<T>(value, 0.0f).get(0);
}

// v_perm's selector has a byte for each nibble of ours.
DEVICE uint32 permute_bytes(uint32 low, uint32 high, uint32 selector) {
  const uint32 halves = (selector | selector << 8) & 0x00ff00ff;
  return __builtin_amdgcn_perm(high, low, (halves | halves << 4) & 0x0f0f0f0f);
}

DEVICE uint32 mask_and_flip(uint32 bits, uint32 mask, uint32 flip) { return (bits & mask) ^ flip; }

// These targets have no bf16 arithmetic. The result is exact, so it can be computed in fp32 and
// truncated.
template <class T>
DEVICE uint32 multiply_add_pairs(uint32 a, uint32 b, uint32 c) {
  if constexpr (is_same<T, fp16>) {
    using Pair = Native<_Float16, 2>;
    return bit_cast<uint32>(bit_cast<Pair>(a) * bit_cast<Pair>(b) + bit_cast<Pair>(c));
  } else {
    const auto upper = [](uint32 x, uint32 y, uint32 z) INLINE_LAMBDA {
      const auto number = [](uint32 word) { return bit_cast<float>(word & 0xffff0000); };
      return bit_cast<uint32>(number(x) * number(y) + number(z));
    };
    return permute_bytes(upper(a << 16, b << 16, c << 16), upper(a, b, c), 0x7632);
  }
}

}  // namespace ckprof

#include "arch/amd_matrix.hpp"
#include "arch/amd_memory.hpp"
