// The primitives of arch.hpp on the host. Each is a thin call into the runtime of emulator/, which
// is compiled once, so that a kernel costs little more to compile than its own code.
#pragma once

#include "arch/emulator/interface.hpp"

#define CKPROF_KERNEL(symbol, function, Config)                \
  extern "C" CKPROF_EXPORT void symbol(const void* argument) { \
    function(*static_cast<const Config*>(argument));           \
  }

// A last parameter that tells the runtime which line of the kernel made the call.
#if defined(CKPROF_SANITIZE)
#define CKPROF_CALLER \
  emulator::Site site = {__builtin_FILE(), __builtin_LINE(), emulator::trace_calls()}
#else
#define CKPROF_CALLER emulator::Site site = {__builtin_FILE(), __builtin_LINE()}
#endif

namespace ckprof {

DEVICE int thread_index() { return emulator::place.thread; }
DEVICE int block_index() { return emulator::place.block; }
DEVICE int block_count() { return emulator::place.blocks; }
DEVICE int uniform(int value, CKPROF_CALLER) { return emulator::uniform(value, site); }
DEVICE void block_sync(CKPROF_CALLER) { emulator::block_sync(site); }
DEVICE void block_sync_global(CKPROF_CALLER) { emulator::block_sync(site); }
DEVICE uint32 multiply_high(uint32 a, uint32 b) { return uint64{a} * b >> 32; }
DEVICE float power_of_two(float exponent) { return __builtin_exp2f(exponent); }
DEVICE float binary_log(float value) { return __builtin_log2f(value); }
DEVICE float reciprocal(float value) { return 1 / value; }

DEVICE uint32 from_lane(uint32 word, int lane, CKPROF_CALLER) {
  return emulator::from_lane(word, lane, site);
}
template <int mask>
DEVICE uint32 from_lane_xor(uint32 word, CKPROF_CALLER) {
  return emulator::from_lane(word, thread_index() % Target::wave_size ^ mask, site);
}

DEVICE void schedule_barrier() {}
template <int level>
DEVICE void set_priority() {}
template <int matrix, int shared_reads, int global_loads>
DEVICE void interleave() {}

DEVICE float to_float(float value) { return value; }
DEVICE float to_float(bf16 value) { return __builtin_bit_cast(float, uint32{value.bits} << 16); }
DEVICE float to_float(fp16 value) { return emulator::fp16_values[value.bits]; }

template <class T>
DEVICE T from_float(float value) {
  if constexpr (is_same<T, fp16>) {
    return {emulator::round_to_fp16(value)};
  } else if constexpr (is_same<T, bf16>) {
    return {emulator::round_to_bf16(value)};
  } else if constexpr (sizeof(T) == 1) {
    return float_to_byte<T>(value);
  } else {
    return value;
  }
}

template <class T, bool short_nans = false>
DEVICE Vector<T, 2> pack_floats(float low, float high) {
  if constexpr (sizeof(T) == 2) {
    return {{from_float<T>(low).bits | uint32{from_float<T>(high).bits} << 16}};
  } else {
    return {{from_float<T>(low), from_float<T>(high)}};
  }
}

template <class T>
DEVICE uint32 multiply_add_pairs(uint32 a, uint32 b, uint32 c) {
  const auto half = [&](int i) {
    const auto number = [&](uint32 word) { return to_float(Vector<T, 2>{{word}}.get(i)); };
    return number(a) * number(b) + number(c);
  };
  return pack_floats<T>(half(0), half(1)).words[0];
}

DEVICE uint32 permute_bytes(uint32 low, uint32 high, uint32 selector) {
  const uint64 bytes = uint64{high} << 32 | low;
  uint32 result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i;
  return result;
}

DEVICE uint32 mask_and_flip(uint32 bits, uint32 mask, uint32 flip) { return (bits & mask) ^ flip; }

namespace emulator {

template <int bytes>
  requires(bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8 || bytes == 16)
inline constexpr uint8 width = bytes;

template <class T, class Offset, int bytes>
inline constexpr Form form = {width<bytes>, sizeof(T), sizeof(Offset)};

template <class T>
inline constexpr Format format = is_same<T, fp16>       ? Format::fp16
                                 : is_same<T, bf16>     ? Format::bf16
                                 : is_same<T, fp64>     ? Format::fp64
                                 : is_same<T, int8>     ? Format::int8
                                 : is_same<T, fp8>      ? Format::fp8
                                 : is_same<T, fp8_fnuz> ? Format::fp8_fnuz
                                 : is_same<T, bf8>      ? Format::bf8
                                 : is_same<T, bf8_fnuz> ? Format::bf8_fnuz
                                                        : Format::fp32;

}  // namespace emulator

template <int N, class T, class Offset>
DEVICE Vector<T, N> load_global(const Global<T>& tensor, Offset offset, bool valid, CKPROF_CALLER) {
  Vector<T, N> vector{};
  constexpr auto form = emulator::form<T, Offset, sizeof(T) * N>;
  if (valid) emulator::load_global(&tensor, offset, form, &vector, site);
  return vector;
}

template <int N, class T, class Offset>
DEVICE void store_global(const Global<T>& tensor, Offset offset, const Vector<T, N>& vector,
                         bool valid, CKPROF_CALLER) {
  constexpr auto form = emulator::form<T, Offset, sizeof(T) * N>;
  if (valid) emulator::store_global(&tensor, offset, form, &vector, site);
}

// Lanes never run at the same time, so a plain update is atomic.
template <class T, class Offset, class Value>
  requires(is_same<Value, float> || is_same<Value, int32> || is_same<Value, uint32>)
DEVICE void atomic_add(const Global<T>& tensor, Offset offset, Value value, CKPROF_CALLER) {
  void* word = emulator::update_global(&tensor, offset, emulator::form<T, Offset, 4>, site);
  *static_cast<Value*>(word) += value;
}

template <int N, class Offset>
DEVICE void atomic_add_each(const Global<float>& tensor, Offset offset,
                            const Vector<float, N>& values, bool valid, CKPROF_CALLER) {
  if (!valid) return;
  void* words =
      emulator::update_global(&tensor, offset, emulator::form<float, Offset, 4 * N>, site);
  for (int i = 0; i < N; ++i) static_cast<float*>(words)[i] += values.get(i);
}

template <class T, class Offset>
DEVICE void atomic_max(const Global<T>& tensor, Offset offset, uint32 value, CKPROF_CALLER) {
  void* word = emulator::update_global(&tensor, offset, emulator::form<T, Offset, 4>, site);
  *static_cast<uint32*>(word) = larger(*static_cast<uint32*>(word), value);
}

template <class T, int N>
DEVICE Vector<T, N> load_shared(int address, CKPROF_CALLER) {
  Vector<T, N> vector;
  emulator::load_shared(address, emulator::width<sizeof(T) * N>, &vector, site);
  return vector;
}

template <class T, int N>
DEVICE void store_shared(int address, const Vector<T, N>& vector, CKPROF_CALLER) {
  emulator::store_shared(address, emulator::width<sizeof(T) * N>, &vector, site);
}

DEVICE void increment_shared(int address, CKPROF_CALLER) {
  emulator::increment_shared(address, site);
}

template <int N, class T, class Offset>
DEVICE void copy_async(int address, const Global<T>& tensor, Offset offset, bool valid,
                       CKPROF_CALLER) {
  constexpr auto form = emulator::form<T, Offset, sizeof(T) * N>;
  emulator::copy_async(address, valid ? &tensor : nullptr, offset, form, site);
}

DEVICE void commit_copies() { emulator::commit_copies(); }

template <int groups, int copies_per_group>
DEVICE void wait_copies(CKPROF_CALLER) {
  emulator::wait_copies(groups, copies_per_group, site);
}

template <class T, int count, bool transposed>
  requires(count == 1 || count == 2 || count == 4)
DEVICE Vector<T, count * 4 / sizeof(T)> load_matrices(int address, CKPROF_CALLER) {
  Vector<T, count * 4 / sizeof(T)> vector;
  emulator::load_matrices(address, count, transposed, &vector, site);
  return vector;
}

// The lengths are those of one lane's A, B and accumulator.
#define CKPROF_INSTRUCTION(name, element_bytes, a_length, b_length, c_length)           \
  template <class T>                                                                    \
    requires(sizeof(T) == element_bytes)                                                \
  DEVICE void multiply_add(instruction::name, const Vector<T, a_length>& a,             \
                           const Vector<T, b_length>& b, Vector<SumOf<T>, c_length>& c, \
                           CKPROF_CALLER) {                                             \
    static constexpr emulator::Opcode opcode = {#name, emulator::format<T>};            \
    emulator::multiply_add(opcode, &a, &b, c.words, site);                              \
  }

CKPROF_INSTRUCTION(mma_16x8x16, 2, 8, 4, 4)
CKPROF_INSTRUCTION(mma_16x8x8, 2, 4, 2, 4)
CKPROF_INSTRUCTION(mma_16x8x8_tf32, 4, 4, 2, 4)
CKPROF_INSTRUCTION(mfma_16x16x16, 2, 4, 4, 4)
CKPROF_INSTRUCTION(mfma_32x32x8, 2, 4, 4, 16)
CKPROF_INSTRUCTION(mfma_16x16x32, 2, 8, 8, 4)
CKPROF_INSTRUCTION(mfma_32x32x16, 2, 8, 8, 16)
CKPROF_INSTRUCTION(mfma_16x16x4, 4, 1, 1, 4)
CKPROF_INSTRUCTION(mfma_32x32x2, 4, 1, 1, 16)
CKPROF_INSTRUCTION(mfma_16x16x8_xf32, 4, 2, 2, 4)
CKPROF_INSTRUCTION(mfma_32x32x4_xf32, 4, 2, 2, 16)
CKPROF_INSTRUCTION(mfma_16x16x32_bf16x3, 4, 8, 8, 4)
CKPROF_INSTRUCTION(mfma_32x32x16_bf16x3, 4, 8, 8, 16)
CKPROF_INSTRUCTION(wmma_16x16x16_gfx11, 2, 16, 16, 8)
CKPROF_INSTRUCTION(wmma_16x16x16_gfx12, 2, 8, 8, 8)
CKPROF_INSTRUCTION(mma_16x8x32_i8, 1, 16, 8, 4)
CKPROF_INSTRUCTION(mma_16x8x32_f8, 1, 16, 8, 4)
CKPROF_INSTRUCTION(mfma_16x16x16_i8, 1, 4, 4, 4)
CKPROF_INSTRUCTION(mfma_32x32x8_i8, 1, 4, 4, 16)
CKPROF_INSTRUCTION(mfma_16x16x32_i8, 1, 8, 8, 4)
CKPROF_INSTRUCTION(mfma_32x32x16_i8, 1, 8, 8, 16)
CKPROF_INSTRUCTION(mfma_16x16x32_f8, 1, 8, 8, 4)
CKPROF_INSTRUCTION(mfma_32x32x16_f8, 1, 8, 8, 16)
CKPROF_INSTRUCTION(wmma_16x16x16_i8_gfx11, 1, 16, 16, 8)
CKPROF_INSTRUCTION(wmma_16x16x16_i8_gfx12, 1, 8, 8, 8)
CKPROF_INSTRUCTION(wmma_16x16x16_f8_gfx12, 1, 8, 8, 8)
CKPROF_INSTRUCTION(mma_16x8x8_f64, 8, 4, 2, 4)
CKPROF_INSTRUCTION(mfma_16x16x4_f64, 8, 1, 1, 4)

#undef CKPROF_INSTRUCTION

// These avoid gfx90a's flushing with the same code as amd_matrix.hpp.
#define CKPROF_FP16_MFMA(name, c_length)                                                          \
  DEVICE void multiply_add(instruction::flushing_##name, const Vector<fp16, 4>& a,                \
                           const Vector<fp16, 4>& b, Vector<float, c_length>& c, CKPROF_CALLER) { \
    multiply_add<fp16>(instruction::name{}, a, b, c, site);                                       \
  }                                                                                               \
  DEVICE void multiply_add(instruction::name, const Vector<fp16, 4>& a, const Vector<fp16, 4>& b, \
                           Vector<float, c_length>& c, CKPROF_CALLER) {                           \
    multiply_add_fp16(a, b, c, site);                                                             \
  }
CKPROF_FP16_MFMA(mfma_16x16x16, 4)
CKPROF_FP16_MFMA(mfma_32x32x8, 16)
#undef CKPROF_FP16_MFMA

#define CKPROF_SCALED_INSTRUCTION(name, size)                                                 \
  template <class A, class B>                                                                 \
  DEVICE void multiply_add_scaled(instruction::name, const ScaledOperand& a,                  \
                                  const ScaledOperand& b, Vector<float, size * size / 64>& c, \
                                  CKPROF_CALLER) {                                            \
    static constexpr emulator::ScaledOpcode opcode = {                                        \
        #name, size, {scaled_format<A>, scaled_format<B>}};                                   \
    emulator::multiply_add_scaled(opcode, {{a, b}, c.words}, site);                           \
  }
CKPROF_SCALED_INSTRUCTION(mfma_16x16x128_scaled, 16)
CKPROF_SCALED_INSTRUCTION(mfma_32x32x64_scaled, 32)
#undef CKPROF_SCALED_INSTRUCTION

// The runtime refuses these on a target without them.
#define CKPROF_HAS_GROUP_PRODUCTS

DEVICE void publish_to_group_unit() { emulator::publish_to_group_unit(); }
DEVICE void begin_group_products(CKPROF_CALLER) { emulator::begin_group_products(site); }
DEVICE void commit_group_products(CKPROF_CALLER) { emulator::commit_group_products(site); }

template <int pending>
DEVICE void wait_group_products(CKPROF_CALLER) {
  emulator::wait_group_products(pending, site);
}

template <class Sum, int count>
DEVICE void claim_group_results(Vector<Sum, 4> (&)[count]) {}

template <class T, bool a_k_contiguous, bool b_k_contiguous, class Right = T, int count>
  requires(count <= 32 && (sizeof(T) == 2 || (a_k_contiguous && b_k_contiguous)))
DEVICE void group_multiply_add(const SharedMatrix& a, const SharedMatrix& b,
                               Vector<SumOf<T>, 4> (&sums)[count], bool adds = true,
                               CKPROF_CALLER) {
  emulator::group_multiply_add({a, b, a_k_contiguous, b_k_contiguous, emulator::format<T>,
                                emulator::format<Right>, sizeof(T), count * 8, adds},
                               sums->words, site);
}

template <class T, bool b_k_contiguous, class Right = T, int count>
  requires(count <= 32 && (sizeof(T) == 2 || b_k_contiguous))
DEVICE void group_multiply_add(const Vector<T, 16 / sizeof(T)>& a, const SharedMatrix& b,
                               Vector<float, 4> (&sums)[count], bool adds = true, CKPROF_CALLER) {
  emulator::group_multiply_add({{},
                                b,
                                true,
                                b_k_contiguous,
                                emulator::format<T>,
                                emulator::format<Right>,
                                sizeof(T),
                                count * 8,
                                adds,
                                &a},
                               sums->words, site);
}

}  // namespace ckprof
