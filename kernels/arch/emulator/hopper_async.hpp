// The primitives of arch/hopper_async.hpp on the host.
#pragma once

#include "arch/emulator.hpp"

#define CKPROF_CLUSTER_KERNEL(symbol, function, Config, blocks) \
  CKPROF_KERNEL(symbol, function, Config)

namespace ckprof {

struct alignas(64) TensorMap {
  emulator::TensorMapFields fields;
};
static_assert(sizeof(TensorMap) == 128);

DEVICE void wave_sync(CKPROF_CALLER) { emulator::wave_sync(site); }

template <bool transposed = false, class T>
DEVICE void store_matrices(int address, const Vector<T, 16 / sizeof(T)>& matrices, CKPROF_CALLER) {
  emulator::store_matrices(address, transposed, &matrices, site);
}

DEVICE bool elect_one(CKPROF_CALLER) {
  emulator::converge(site);
  return thread_index() % Target::wave_size == 0;
}

template <int registers>
DEVICE void setmaxnreg_dec(CKPROF_CALLER) {
  emulator::converge(site);
}
template <int registers>
DEVICE void setmaxnreg_inc(CKPROF_CALLER) {
  emulator::converge(site);
}

DEVICE void named_barrier_sync(int number, int threads, CKPROF_CALLER) {
  emulator::named_barrier(number, threads, true, site);
}
DEVICE void named_barrier_arrive(int number, int threads, CKPROF_CALLER) {
  emulator::named_barrier(number, threads, false, site);
}

DEVICE void cluster_sync(CKPROF_CALLER) { emulator::cluster_sync(false, site); }
DEVICE void cluster_sync_shared(CKPROF_CALLER) { emulator::cluster_sync(true, site); }

DEVICE uint32 load_from_block(int block, int address, CKPROF_CALLER) {
  return emulator::load_from_block(block, address, site);
}

struct Mbarrier {
  int address;

  DEVICE void initialise(int arrivals, CKPROF_CALLER) const {
    emulator::initialise_mbarrier(address, arrivals, site);
  }
  static DEVICE void fence_init() {}
  DEVICE void arrive_expecting(int bytes, CKPROF_CALLER) const {
    emulator::arrive_at_mbarrier(emulator::cluster_rank, address, bytes, site);
  }
  DEVICE void arrive(CKPROF_CALLER) const { arrive_expecting(0, site); }
  DEVICE void arrive_in(int block, CKPROF_CALLER) const {
    emulator::arrive_at_mbarrier(block, address, 0, site);
  }
  DEVICE void wait(uint32 parity, CKPROF_CALLER) const {
    emulator::wait_at_mbarrier(address, parity, site);
  }
};

DEVICE void prefetch_tensor_map(const TensorMap&) {}

template <int blocks>
struct TmaLoad {
  int address;
  Mbarrier barrier;

  DEVICE void tile(const TensorMap& map, int i0, int i1, int i2, CKPROF_CALLER) const {
    load({&map.fields, address, 3, {i0, i1, i2}}, site);
  }
  DEVICE void tile(const TensorMap& map, int i0, int i1, int i2, int i3, CKPROF_CALLER) const {
    load({&map.fields, address, 4, {i0, i1, i2, i3}}, site);
  }
  DEVICE void tile(const TensorMap& map, int i0, int i1, int i2, int i3, int i4,
                   CKPROF_CALLER) const {
    load({&map.fields, address, 5, {i0, i1, i2, i3, i4}}, site);
  }
  DEVICE void im2col(const TensorMap& map, int channel, int x, int y, int image, uint16 right,
                     uint16 down, CKPROF_CALLER) const {
    load({&map.fields, address, 4, {channel, x, y, image}, true, {right, down}}, site);
  }
  DEVICE void im2col(const TensorMap& map, int channel, int x, int y, int z, int image,
                     uint16 right, uint16 down, uint16 back, CKPROF_CALLER) const {
    load({&map.fields, address, 5, {channel, x, y, z, image}, true, {right, down, back}}, site);
  }

  DEVICE void load(const emulator::TmaBox& box, emulator::Site site) const {
    emulator::tma_load(box, barrier.address, blocks, site);
  }
};

DEVICE void tma_store_box(const TensorMap& map, int address, int i0, int i1, int i2, int i3, int i4,
                          CKPROF_CALLER) {
  emulator::tma_store({&map.fields, address, 5, {i0, i1, i2, i3, i4}}, site);
}

namespace emulator {
template <class T>
DEVICE Global<char> bytes_of(const Global<T>& tensor) {
  return {reinterpret_cast<char*>(tensor.data), tensor.size * int64{sizeof(T)}};
}
}  // namespace emulator

template <class T>
DEVICE void bulk_load(int address, Mbarrier barrier, const Global<T>& tensor, int64 offset,
                      int bytes, CKPROF_CALLER) {
  emulator::bulk_load(address, barrier.address, emulator::bytes_of(tensor), offset * sizeof(T),
                      bytes, site);
}

DEVICE void bulk_reduce_add(const Global<float>& tensor, int64 offset, int address, int bytes,
                            CKPROF_CALLER) {
  emulator::bulk_reduce_add(emulator::bytes_of(tensor), offset * sizeof(float), address, bytes,
                            site);
}

template <int pending>
DEVICE void wait_tma_stores() {
  emulator::wait_tma_stores(pending);
}

DEVICE void complete_tma_stores() { emulator::wait_tma_stores(0); }

}  // namespace ckprof
