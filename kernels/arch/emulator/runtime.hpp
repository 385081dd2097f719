// The emulator's runtime, which runs one launch at a time. It is built and cached like a kernel,
// with `emulate` as its entry.
#pragma once

#include "arch/emulator/copies.hpp"
#include "arch/emulator/matrix_moves.hpp"
#include "arch/emulator/scaled_unit.hpp"
#include "arch/emulator/tma_unit.hpp"
#include "arch/emulator/wgmma_unit.hpp"

#define CKPROF_KERNEL(symbol, function, Config)                                    \
  extern "C" CKPROF_EXPORT auto symbol(const ckprof::emulator::Request& request) { \
    return function(request);                                                      \
  }

namespace ckprof::emulator {

[[gnu::noinline]] int trace_calls() {
  return traces.number_of(call_path(), static_cast<const Frame*>(__builtin_frame_address(0)));
}

int uniform(int value, Site site) {
  wave_log.add_uniform(call_path(), value, site);
  // NVIDIA's is a shuffle, which waits for every lane. AMD's reads the first active lane.
  static constexpr Stop stop = {"uniform", [](Thread*) {}};
  const Thread* wave = threads + place.thread - lane_index();
  if (!request.is_amd && lanes_of(wave) == request.wave_size) stop_at(stop, site);
  return value;
}

uint32 from_lane(uint32 word, int lane, Site site) {
  struct Shuffle {
    uint32 word, *result;
    int lane;
  };
  static constexpr Stop stop = {"from_lane", [](Thread* wave) {
                                  for (int lane = 0; lane < request.wave_size; ++lane) {
                                    const Shuffle& shuffle = operands_of<Shuffle>(wave[lane]);
                                    *shuffle.result = operands_of<Shuffle>(wave[shuffle.lane]).word;
                                  }
                                }};
  if (lane < 0 || lane >= request.wave_size) {
    fault("missing lanes", site, "reads lane %d of %d", lane, request.wave_size);
  }
  uint32 result;
  const Shuffle shuffle = {word, &result, lane};
  stop_at(stop, site, &shuffle);
  return result;
}

bool in_any_lane(bool holds, Site site) {
  static constexpr Stop stop = {"a vote", [](Thread* wave) {
                                  bool in_any = false;
                                  for (int lane = 0; lane < request.wave_size; ++lane) {
                                    in_any |= *operands_of<bool*>(wave[lane]);
                                  }
                                  for (int lane = 0; lane < request.wave_size; ++lane) {
                                    *operands_of<bool*>(wave[lane]) = in_any;
                                  }
                                }};
  bool* const vote = &holds;
  stop_at(stop, site, &vote);
  return holds;
}

void load_global(const void* tensor, int64 offset, Form form, void* vector, Site site) {
  move_bytes(vector, global_memory.locate(Touch::read, tensor, offset, form, site), form.bytes);
}

void store_global(const void* tensor, int64 offset, Form form, const void* vector, Site site) {
  move_bytes(global_memory.locate(Touch::write, tensor, offset, form, site), vector, form.bytes);
}

void* update_global(const void* tensor, int64 offset, Form form, Site site) {
  return global_memory.locate(Touch::update, tensor, offset, form, site);
}

void load_shared(int address, int bytes, void* vector, Site site) {
  move_bytes(vector, shared_memory().read(address, bytes, own_mark(), site), bytes);
  outcome.shared_bytes += bytes;
  wave_log.add_access(call_path(), Direction::read, address, bytes);
}

void store_shared(int address, int bytes, const void* vector, Site site) {
  shared_memory().write(address, bytes, vector, own_mark(), site);
  wave_log.add_access(call_path(), Direction::write, address, bytes);
}

void increment_shared(int address, Site site) { shared_memory().increment(address, site); }

uint32 load_from_block(int rank, int address, Site site) {
  require_running(rank, site);
  return *static_cast<const uint32*>(shared_memories[rank].read(address, 4, own_mark(), site));
}

inline void begin_cluster() {
  ordering.settle();
  if (request.sanitizes) sanitizer.begin_block();
  for (int rank = 0; rank < request.cluster_blocks; ++rank) {
    shared_memories[rank].begin_block();
    block_barriers[rank].reset();
  }
  cluster_barrier.reset();
  mbarriers.reset();
  for (int thread = 0; thread < request.cluster_blocks * block_stride(); ++thread) {
    copy_queues[thread].reset();
    store_queues[thread].reset();
  }
  for (int wave = 0; wave < cluster_waves(); ++wave) wgmma_units[wave].reset();
}

inline void run_launch() {
  traces.reset();
  if (request.sanitizes) sanitizer.reset();
  global_memory.reset();
  banks.reset();
  wave_log.reset();
  matrix_unit.reset();
  for (int rank = 0; rank < request.cluster_blocks; ++rank)
    shared_memories[rank].begin_launch(rank);
  run_grid(begin_cluster);
  if (request.sanitizes) sanitizer.report_unwritten();
  scheduler.switch_to(caller);
}

// Clang's checks in a kernel call these. Both faults could otherwise kill the process.
extern "C" CKPROF_EXPORT void __ubsan_handle_divrem_overflow_minimal_abort() {
  fault("division by zero", {.trace = trace_calls()}, "an integer is divided by zero");
}
extern "C" CKPROF_EXPORT void __ubsan_handle_out_of_bounds_minimal_abort() {
  fault("register index out of bounds", {.trace = trace_calls()},
        "an index lies outside its array");
}

// Null if there is no room for the threads' stacks.
inline const Outcome* emulate(const Request& wanted) {
  request = wanted;
  outcome = {};
  if (!scheduler.reserve(0)) return nullptr;
  for (int thread = 0; thread < request.cluster_blocks * block_stride(); ++thread) {
    if (!cluster_threads[thread].fiber.reserve(thread)) return nullptr;
  }
  scheduler.restart(run_launch);
  caller.switch_to(scheduler);
  return &outcome;
}

}  // namespace ckprof::emulator

namespace ckprof {
using emulator::emulate;
}
