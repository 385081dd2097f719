// Global memory and LDS on AMD targets; a part of amd.hpp.
#pragma once

namespace ckprof {

// The built-in type that moves `bytes` in one instruction.
template <int bytes>
using Access = Conditional<
    bytes == 16, Native<uint32, 4>,
    Conditional<bytes == 8, Native<uint32, 2>,
                Conditional<bytes == 4, uint32, Conditional<bytes == 2, uint16, uint8>>>>;

// Buffer instructions check each offset against a range: past it, loads give zeros and stores are
// dropped. So an invalid access costs one select and no branch.
namespace buffer {

using Descriptor = Native<uint32, 4>;

// No range is longer than this, and no int32 offset reaches it.
inline constexpr uint32 out_of_range = 1u << 31;

#if defined(__GFX9__)
// DATA_FORMAT (bits 15 to 18) must not be 0, which marks a buffer as unbound; 4 is 32 bits.
inline constexpr uint32 flags = 4 << 15;
#else
// FORMAT (from bit 12) must not be 0 either. OOB_SELECT (bits 28 and 29) is 3 for a range in
// bytes. Bit 24 is RESOURCE_LEVEL, which gfx10 needs and AMD's own libraries still set.
inline constexpr uint32 flags = 3 << 28 | 1 << 24 | 4 << 12;
#endif

// Addresses have 48 bits, so the stride and swizzle bits above them are 0, as a raw buffer needs.
template <class T>
DEVICE Descriptor describe(const Global<T>& tensor) {
  const auto address = bit_cast<Native<uint32, 2>>(tensor.data);
  const auto bytes = bit_cast<Native<uint32, 2>>(tensor.size * sizeof(T));
  // Written on halves because the scalar unit has no 64-bit minimum.
  const uint32 range = bytes[1] ? out_of_range : smaller<uint32>(bytes[0], out_of_range);
  return {address[0], address[1], range, flags};
}

template <class T>
DEVICE uint32 byte_offset(int32 offset, bool valid) {
  return valid ? static_cast<uint32>(offset) * uint32{sizeof(T)} : out_of_range;
}

// LLVM's intrinsics by name, since hiprtc 6.3 has no builtins for them. The last two arguments are
// a scalar offset, which the range check would not cover, and the cache policy.
template <int bytes>
struct Instruction;
#define CKPROF_BUFFER_INSTRUCTION(bytes, type)                                                  \
  template <>                                                                                   \
  struct Instruction<bytes> {                                                                   \
    __attribute__((device)) static Access<bytes> load(Descriptor, uint32, int, int) __asm(      \
        "llvm.amdgcn.raw.buffer.load." type);                                                   \
    __attribute__((device)) static void store(Access<bytes>, Descriptor, uint32, int,           \
                                              int) __asm("llvm.amdgcn.raw.buffer.store." type); \
  };
CKPROF_BUFFER_INSTRUCTION(1, "i8")
CKPROF_BUFFER_INSTRUCTION(2, "i16")
CKPROF_BUFFER_INSTRUCTION(4, "i32")
CKPROF_BUFFER_INSTRUCTION(8, "v2i32")
CKPROF_BUFFER_INSTRUCTION(16, "v4i32")
#undef CKPROF_BUFFER_INSTRUCTION

}  // namespace buffer

// Naming the address space gives global_ instructions; flat_ ones would also tie up LDS's counter.
template <class Value, class T, class Offset>
DEVICE auto global_pointer(const Global<T>& tensor, Offset offset) {
  return (__attribute__((address_space(1))) Value*)(tensor.data + offset);
}

template <int N, class T, class Offset>
DEVICE Vector<T, N> load_global(const Global<T>& tensor, Offset offset, bool valid) {
  constexpr int bytes = sizeof(T) * N;
  Access<bytes> bits{};
  if constexpr (sizeof(Offset) == 4) {
    const uint32 at = buffer::byte_offset<T>(offset, valid);
    bits = buffer::Instruction<bytes>::load(buffer::describe(tensor), at, 0, 0);
  } else if (valid) {
    bits = *global_pointer<const Access<bytes>>(tensor, offset);
  }
  return bit_cast<Vector<T, N>>(bits);
}

template <int N, class T, class Offset>
DEVICE void store_global(const Global<T>& tensor, Offset offset, const Vector<T, N>& vector,
                         bool valid) {
  constexpr int bytes = sizeof(T) * N;
  const auto bits = bit_cast<Access<bytes>>(vector);
  if constexpr (sizeof(Offset) == 4) {
    const uint32 at = buffer::byte_offset<T>(offset, valid);
    buffer::Instruction<bytes>::store(bits, buffer::describe(tensor), at, 0, 0);
  } else if (valid) {
    *global_pointer<Access<bytes>>(tensor, offset) = bits;
  }
}

// The value may be a float, an int32 or a uint32. The tensor's type only sets the unit of `offset`.
template <class T, class Offset, class Value>
DEVICE void atomic_add(const Global<T>& tensor, Offset offset, Value value) {
  __scoped_atomic_fetch_add(global_pointer<Value>(tensor, offset), value, __ATOMIC_RELAXED,
                            __MEMORY_SCOPE_DEVICE);
}

template <int N, class Offset>
DEVICE void atomic_add_each(const Global<float>& tensor, Offset offset,
                            const Vector<float, N>& values, bool valid) {
  if (!valid) return;
  UNROLL for (int i = 0; i < N; ++i) atomic_add(tensor, offset + i, values.get(i));
}

template <class T, class Offset>
DEVICE void atomic_max(const Global<T>& tensor, Offset offset, uint32 value) {
  __scoped_atomic_fetch_max(global_pointer<uint32>(tensor, offset), value, __ATOMIC_RELAXED,
                            __MEMORY_SCOPE_DEVICE);
}

// CKPROF_KERNEL defines it, since only the config knows its size.
DEVICE char* shared_memory();

// One block of LDS is written as one type and read as another.
template <int bytes>
struct __attribute__((may_alias)) SharedCell {
  Access<bytes> bits;
};

template <class T, int N>
DEVICE Vector<T, N> load_shared(int address) {
  const auto bits = reinterpret_cast<SharedCell<sizeof(T) * N>*>(shared_memory() + address)->bits;
  return bit_cast<Vector<T, N>>(bits);
}

template <class T, int N>
DEVICE void store_shared(int address, const Vector<T, N>& vector) {
  reinterpret_cast<SharedCell<sizeof(T) * N>*>(shared_memory() + address)->bits =
      bit_cast<Access<sizeof(T) * N>>(vector);
}

DEVICE void increment_shared(int address) {
  using Word = __attribute__((address_space(3), may_alias)) int;
  __scoped_atomic_fetch_add((Word*)(shared_memory() + address), 1, __ATOMIC_RELAXED,
                            __MEMORY_SCOPE_WRKGRP);
}

template <class T, int count, bool transposed>
DEVICE Vector<T, count * 4 / sizeof(T)> load_matrices(int address) = delete;

#if defined(__gfx950__)

// Lane i lands i accesses past the address in M0. This is assembly because the compiler, if it saw
// the copy, would wait for every copy in flight before the next LDS read. It therefore inserts no
// wait states either: s_nop gives the five that a buffer instruction needs after its scalar
// operands were written by the vector unit.
template <int N, class T>
DEVICE void copy_async(int address, const Global<T>& tensor, int32 offset, bool valid) {
  using Lds = __attribute__((address_space(3))) char;
  // This is uniform(address), written so that the compiler can keep it in the scalar unit.
  const int own = thread_index() * int{sizeof(T) * N};
  const int first = bit_cast<int>((Lds*)shared_memory()) + uniform(address - own) + uniform(own);
  const uint32 at = buffer::byte_offset<T>(offset, valid);
#define CKPROF_COPY(width)                                                       \
  asm volatile("s_nop 4\n\tbuffer_load_" width " %0, %1, 0 offen lds" ::"v"(at), \
               "s"(buffer::describe(tensor)), "{m0}"(first)                      \
               : "memory")
  if constexpr (sizeof(T) * N == 16) {
    CKPROF_COPY("dwordx4");
  } else {
    static_assert(sizeof(T) * N == 4);
    CKPROF_COPY("dword");
  }
#undef CKPROF_COPY
}

// Loads finish in order, and vmcnt counts up to 63. If other accesses lie among the newest ones,
// this only waits longer than it must.
template <int groups, int copies_per_group>
DEVICE void wait_copies() {
  asm volatile("s_waitcnt vmcnt(%0)" ::"n"(smaller(groups * copies_per_group, 63)) : "memory");
}

#else

template <int groups, int copies_per_group>
DEVICE void wait_copies() {}

#endif

// Only gfx950 copies straight to LDS, and only a buffer instruction can fill in zeros.
template <int N, class T, class Offset>
DEVICE void copy_async(int address, const Global<T>& tensor, Offset offset, bool valid) = delete;

DEVICE void commit_copies() {}

}  // namespace ckprof
