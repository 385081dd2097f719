// What sm_90a adds for warp specialisation: the Tensor Memory Accelerator (TMA), mbarriers, named
// barriers, clusters and setmaxnreg.
#pragma once

#if defined(CKPROF_EMULATOR)
#include "arch/emulator/hopper_async.hpp"
#else

#define CKPROF_CLUSTER_KERNEL(symbol, function, Config, blocks)                                 \
  extern "C" __global__ void __cluster_dims__(blocks, 1, 1) __launch_bounds__(                  \
      Config::threads, Config::blocks_per_unit) symbol(const __grid_constant__ Config config) { \
    function(config);                                                                           \
  }

namespace ckprof {

// A TMA descriptor. The driver encodes it from a `TensorMap` of registry/core/launch.py.
struct alignas(64) TensorMap {
  uint64 opaque[16];
};

DEVICE void wave_sync() { __syncwarp(); }

DEVICE bool in_any_lane(bool condition) { return __any_sync(~0u, condition); }

// stmatrix, the reverse of `load_matrices`.
template <bool transposed = false, class T>
DEVICE void store_matrices(int address, const Vector<T, 16 / sizeof(T)>& matrices) {
#define CKPROF_STORE_MATRICES(form)                                                    \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" form                                    \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_window(address)),    \
               "r"(matrices.words[0]), "r"(matrices.words[1]), "r"(matrices.words[2]), \
               "r"(matrices.words[3])                                                  \
               : "memory")
  if constexpr (transposed) {
    CKPROF_STORE_MATRICES(".trans");
  } else {
    CKPROF_STORE_MATRICES("");
  }
#undef CKPROF_STORE_MATRICES
}

// Returns true in one lane of the wave, which is always the same one.
DEVICE bool elect_one() {
  uint32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, ~0; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

// These set the registers of each lane. Every wave of a warpgroup must make the same call.
template <int registers>
DEVICE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(registers));
}
template <int registers>
DEVICE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(registers));
}

// A named barrier joins some of the block's waves. `threads` counts both those that wait and those
// that only arrive. `block_sync` uses number 0.
DEVICE void named_barrier_sync(int number, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}
DEVICE void named_barrier_arrive(int number, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Waits for all blocks of the cluster, but orders no accesses to memory.
DEVICE void cluster_sync() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// The same, and it orders the cluster's accesses to shared memory as `block_sync` does a block's.
DEVICE void cluster_sync_shared() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Reads a word of the shared memory of the cluster's `block`-th block, which must not have ended.
DEVICE uint32 load_from_block(int block, int address) {
  uint32 word;
  asm volatile(
      "{.reg .b32 remote; mapa.shared::cluster.u32 remote, %1, %2;"
      "ld.shared::cluster.b32 %0, [remote];}"
      : "=r"(word)
      : "r"(shared_window(address)), "r"(block)
      : "memory");
  return word;
}

// An mbarrier takes eight bytes of shared memory. A phase ends when all threads have arrived, and
// all the bytes that they announced have been written.
struct Mbarrier {
  int address;

  DEVICE void initialise(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_window(address)),
                 "r"(arrivals));
  }

  // Call this after `initialise`, and before the barrier after which other threads, other blocks
  // and TMA use the mbarriers.
  static DEVICE void fence_init() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  DEVICE void arrive_expecting(int bytes) const {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_window(address)),
        "r"(bytes)
        : "memory");
  }

  DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_window(address))
                 : "memory");
  }

  // Arrives at the mbarrier with the same address in the cluster's `block`-th block.
  DEVICE void arrive_in(int block) const {
    asm volatile(
        "{.reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [remote];}" ::"r"(shared_window(address)),
        "r"(block)
        : "memory");
  }

  // Waits until the phase of this parity has ended. On a new mbarrier, parity 1 has already ended.
  DEVICE void wait(uint32 parity) const {
    asm volatile(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        "@!done bra again;}" ::"r"(shared_window(address)),
        "r"(parity)
        : "memory");
  }
};

DEVICE void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// A TMA load of one box. The box lands at `address` in this block or, by multicast, in each of the
// cluster's first `blocks` blocks. The mbarrier of each block counts its bytes. Coordinates start
// with the contiguous axis, and elements outside the tensor read as zero.
template <int blocks>
struct TmaLoad {
  int address;
  Mbarrier barrier;

#define CKPROF_LOAD_BOX(form, coordinates, ...)                                             \
  if constexpr (blocks == 1) {                                                              \
    asm volatile("cp.async.bulk.tensor." form " [%0], [%3, " coordinates                    \
                 ";" ::CKPROF_BOX_OPERANDS,                                                 \
                 __VA_ARGS__                                                                \
                 : "memory");                                                               \
  } else {                                                                                  \
    asm volatile("cp.async.bulk.tensor." form ".multicast::cluster [%0], [%3, " coordinates \
                 ", %2;" ::CKPROF_BOX_OPERANDS,                                             \
                 __VA_ARGS__                                                                \
                 : "memory");                                                               \
  }
#define CKPROF_BOX_OPERANDS                                         \
  "r"(shared_window(address)), "r"(shared_window(barrier.address)), \
      "h"(uint16{(1 << blocks) - 1}), "l"(&map)
#define CKPROF_TO_SHARED ".shared::cluster.global"
#define CKPROF_COUNTED ".mbarrier::complete_tx::bytes"

  DEVICE void tile(const TensorMap& map, int i0, int i1, int i2) const {
    CKPROF_LOAD_BOX("3d" CKPROF_TO_SHARED CKPROF_COUNTED, "{%4, %5, %6}], [%1]", "r"(i0), "r"(i1),
                    "r"(i2));
  }

  DEVICE void tile(const TensorMap& map, int i0, int i1, int i2, int i3) const {
    CKPROF_LOAD_BOX("4d" CKPROF_TO_SHARED CKPROF_COUNTED, "{%4, %5, %6, %7}], [%1]", "r"(i0),
                    "r"(i1), "r"(i2), "r"(i3));
  }

  DEVICE void tile(const TensorMap& map, int i0, int i1, int i2, int i3, int i4) const {
    CKPROF_LOAD_BOX("5d" CKPROF_TO_SHARED CKPROF_COUNTED, "{%4, %5, %6, %7, %8}], [%1]", "r"(i0),
                    "r"(i1), "r"(i2), "r"(i3), "r"(i4));
  }

  // Loads consecutive window positions from (x, y, image) on, each moved by (right, down).
  DEVICE void im2col(const TensorMap& map, int channel, int x, int y, int image, uint16 right,
                     uint16 down) const {
    CKPROF_LOAD_BOX("4d" CKPROF_TO_SHARED ".im2col" CKPROF_COUNTED,
                    "{%4, %5, %6, %7}], [%1], {%8, %9}", "r"(channel), "r"(x), "r"(y), "r"(image),
                    "h"(right), "h"(down));
  }

  DEVICE void im2col(const TensorMap& map, int channel, int x, int y, int z, int image,
                     uint16 right, uint16 down, uint16 back) const {
    CKPROF_LOAD_BOX("5d" CKPROF_TO_SHARED ".im2col" CKPROF_COUNTED,
                    "{%4, %5, %6, %7, %8}], [%1], {%9, %10, %11}", "r"(channel), "r"(x), "r"(y),
                    "r"(z), "r"(image), "h"(right), "h"(down), "h"(back));
  }

#undef CKPROF_COUNTED
#undef CKPROF_TO_SHARED
#undef CKPROF_BOX_OPERANDS
#undef CKPROF_LOAD_BOX
};

// Stores the box at `address`, except for elements outside the tensor. The threads that filled it
// must call `publish_to_group_unit` first.
DEVICE void tma_store_box(const TensorMap& map, int address, int i0, int i1, int i2, int i3,
                          int i4) {
  asm volatile(
      "cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5, %6}], [%1];"
      "cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(shared_window(address)), "r"(i0), "r"(i1), "r"(i2), "r"(i3), "r"(i4)
      : "memory");
}

// Copies a contiguous multiple of 16 bytes, which needs no descriptor.
template <class T>
DEVICE void bulk_load(int address, Mbarrier barrier, const Global<T>& tensor, int64 offset,
                      int bytes) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_window(address)),
      "l"(tensor.data + offset), "r"(bytes), "r"(shared_window(barrier.address))
      : "memory");
}

// Adds such a run to the tensor, each element atomically. The waits below count it as a TMA store.
DEVICE void bulk_reduce_add(const Global<float>& tensor, int64 offset, int address, int bytes) {
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;"
      "cp.async.bulk.commit_group;" ::"l"(tensor.data + offset),
      "r"(shared_window(address)), "r"(bytes)
      : "memory");
}

// Waits until all but this thread's `pending` newest stores have read their shared memory.
template <int pending>
DEVICE void wait_tma_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

// Waits until all of this thread's stores have reached the tensor, so that ordinary accesses may
// follow them.
DEVICE void complete_tma_stores() {
  asm volatile("cp.async.bulk.wait_group 0; fence.proxy.async.global;" ::: "memory");
}

}  // namespace ckprof

#endif
