// The machine-code engine, which interprets a gfx942 kernel one block and one wave at a time. It is
// built and cached like a kernel, with `interpret` as its entry.
#pragma once

#include "arch/interpreter/alu.hpp"
#include "arch/interpreter/memory.hpp"

#define CKPROF_KERNEL(symbol, function, Config)                                       \
  extern "C" CKPROF_EXPORT auto symbol(const ckprof::interpreter::Dispatch& wanted) { \
    return function(wanted);                                                          \
  }

namespace ckprof::interpreter {

extern "C" CKPROF_EXPORT const Operation* ckprof_operations() { return operations; }

// The index of an instruction in lane_maps.hpp, or -1.
extern "C" CKPROF_EXPORT int ckprof_lane_maps(const char* name) {
  for (const auto& shape : instructions) {
    if (!__builtin_strcmp(shape.name, name)) return &shape - instructions;
  }
  return -1;
}

inline Wave waves[max_threads / wave_size];

// Scalar loads share lgkmcnt with LDS but finish in any order, so only a count of 0 covers one.
inline void wait(Wave& wave, int vmcnt, int lgkmcnt) {
  if (vmcnt >= 0) wave.finish_all_but(vector_memory, vmcnt);
  if (lgkmcnt >= 0) wave.finish_all_but(local_memory, lgkmcnt);
  if (lgkmcnt == 0) wave.finish_all_but(scalar_memory, 0);
  lds.settle();
}

// Runs a wave up to its next barrier or its end.
inline void run_wave(Wave& wave) {
  while (true) {
    const Instruction& it = *(wave.current = wave.next++);
    switch (it.kind) {
      case Kind::nothing:
        break;
      case Kind::unknown:
        wave.fail(0, "unsupported instruction", "%s", "the engine does not know it");
      case Kind::trap:
        wave.fail(0, "trap", "%s", "the kernel aborts, or runs past its last instruction");
      case Kind::end:
        wave.next = nullptr;
        return wait(wave, 0, 0);
      case Kind::barrier:
        return;
      case Kind::wait:
        wait(wave, it.numbers[0], it.numbers[1]);
        break;
      case Kind::branch_if_zero:
      case Kind::branch_if_nonzero:
        if (!wave.read_uniform(it.sources[0]) == (it.kind == Kind::branch_if_zero)) {
          wave.next = dispatch.code + it.numbers[0];
        }
        break;
      case Kind::jump: {
        // The address of an instruction is its index. `numbers` has the count of instructions.
        const uint64 target = wave.read_uniform(it.sources[0]);
        if (target >= uint64(it.numbers[0])) wave.fail(0, "trap", "%s", "jumps out of the code");
        wave.write_uniform(it.results[0], wave.next - dispatch.code);
        wave.next = dispatch.code + target;
        break;
      }
      case Kind::scalar_alu:
      case Kind::vector_alu:
        execute_alu(wave, it);
        break;
      case Kind::read_lane:
      case Kind::write_lane:
        execute_lane_move(wave, it);
        break;
      case Kind::matrix:
        execute_matrix(wave, it);
        break;
      case Kind::permute:
      case Kind::backward_permute:
        execute_permute(wave, it);
        break;
      case Kind::scalar_memory:
        execute_scalar_load(wave, it);
        break;
      case Kind::lds:
        execute_lds(wave, it);
        break;
      case Kind::buffer:
      case Kind::global:
      case Kind::scratch:
        execute_vector_memory(wave, it);
        break;
    }
  }
}

// Sets the registers that the kernel's descriptor asks for. v0 packs the three axes of a thread.
inline void start_wave(int number, int threads, const int (&block_ids)[3]) {
  Wave& wave = waves[number];
  wave.reset(number);
  __builtin_memcpy(wave.scalars, dispatch.user_registers, 4 * dispatch.user_register_count);
  for (int axis = 0; axis < 3; ++axis) {
    const int index = dispatch.block_id_registers[axis];
    if (index >= 0) wave.scalars[index] = block_ids[axis];
  }
  const uint64 lanes = ones(threads - number * wave_size);
  wave.scalars[exec] = lanes;
  wave.scalars[exec + 1] = lanes >> 32;
  const auto [width, height, depth] = dispatch.block;
  FOR_EACH_LANE(lane, lanes) {
    const int thread = number * wave_size + lane;
    wave.vectors[0][lane] =
        thread % width | thread / width % height << 10 | thread / width / height << 20;
  }
}

// As in the hardware, a barrier does not wait for waves that have ended.
inline void run_block(uint64 block, Random& random) {
  const auto [width, height, depth] = dispatch.grid;
  const int ids[] = {int(block % width), int(block / width % height), int(block / width / height)};
  const int threads = dispatch.block[0] * dispatch.block[1] * dispatch.block[2];
  const int count = ceil_div(threads, wave_size);
  place.block = block;
  lds.reset();
  for (int number = 0; number < count; ++number) start_wave(number, threads, ids);
  int order[max_threads / wave_size] = {};
  for (bool is_running = true; is_running; lds.pass_barrier()) {
    is_running = false;
    random.permutation(order, count);
    for (int turn = 0; turn < count; ++turn) {
      Wave& wave = waves[order[turn]];
      if (wave.next) run_wave(wave);
      is_running |= wave.next != nullptr;
    }
  }
}

// Blocks start in the order of their numbers, as on the hardware, and some kernels rely on that.
inline void run_grid() {
  request = {.shared_bytes = dispatch.shared_bytes,
             .target = "gfx942",
             .wave_size = wave_size,
             .shared_banks = 32,
             .is_amd = true};
  banks.reset();
  Random random = {dispatch.seed};
  const uint64 blocks = uint64(dispatch.grid[0]) * dispatch.grid[1] * dispatch.grid[2];
  for (uint64 block = 0; block < blocks; ++block) run_block(block, random);
  Fiber ended;
  ended.switch_to(caller);
}

// The grid runs on a fiber, which a fault abandons.
inline const Outcome* interpret(const Dispatch& wanted) {
  static Fiber fiber;
  dispatch = wanted;
  outcome = {};
  if (!fiber.reserve(0)) return nullptr;
  fiber.restart(run_grid);
  caller.switch_to(fiber);
  return &outcome;
}

}  // namespace ckprof::interpreter

namespace ckprof {
using interpreter::interpret;
}
