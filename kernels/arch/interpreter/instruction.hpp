// A decoded instruction and a launch, as Python hands them to the machine-code engine.
// profiler/runtime/devices/interpreter/encoding.py and launch.py mirror these types.
#pragma once

#include "arch/emulator/launch.hpp"

namespace ckprof::interpreter {

using namespace emulator;

constexpr int wave_size = 64;

enum class File : uint8 {
  none,
  constant,
  scalar,  // The SGPRs, and the special registers under the numbers in operands.py.
  vector,  // The VGPRs, followed by the AGPRs.
  lane,    // Each lane's own number.
};

// What a write to part of a register does with the remaining bits.
enum class Rest : uint8 { zeroed, sign_extended, preserved };

// SDWA, op_sel and the d16 forms all select a part of a register, which `shift` and `bits`
// describe.
struct Operand {
  uint64 constant;
  uint64 cleared, flipped;  // The sign bit, for the abs and neg modifiers.
  uint16 index;
  File file;
  uint8 words;
  uint8 shift, bits;  // `bits` is 0 for the whole register.
  Rest rest;
  bool is_mask;  // It holds one bit for each lane.
  bool widens;   // The selected part is fp16, and is read as fp32.
};

struct Result {
  uint64 value;
  bool flag;  // A carry, the outcome of a comparison, or SCC.
};

// What an instruction computes in one lane, from the bits of its sources.
using Function = Result (*)(const uint64* sources);

enum class Kind : uint8 {
  nothing,
  unknown,
  end,
  trap,
  barrier,
  wait,
  branch_if_zero,
  branch_if_nonzero,
  jump,
  scalar_alu,
  vector_alu,
  read_lane,
  write_lane,
  matrix,
  permute,
  backward_permute,
  scalar_memory,
  buffer,
  global,
  scratch,
  lds,
};

enum class Action : uint8 { load, store, atomic, load_to_lds };

struct Instruction {
  // An ALU instruction has a value and a flag. An access to memory has one result for each of its
  // parts, and its sources are data, more data, an address, a base and a scalar offset.
  Operand results[2], sources[5];
  Function function;  // Of an ALU instruction or an atomic.
  // The offset of each part of an access, a branch's target, the counts of a wait, or the index
  // and format of a matrix instruction.
  int32 numbers[2];
  int32 line;
  int32 second_half;  // The index of a packed instruction's other half, or 0.
  Kind kind;
  Action action;
  uint8 parts, bytes;   // ds_read2 and ds_write2 have two parts. `bytes` is the size of one.
  uint8 clamped_bytes;  // The size of a floating-point result that is clamped to [0, 1], or 0.
  bool has_dpp, zeroes_missing_lanes;
  uint64 enabled_lanes;                 // By DPP's row and bank masks.
  signed char source_lanes[wave_size];  // For DPP and ds_swizzle; -1 if there is none.
};

// For each cache line from `start` on, a byte with one bit for each XCD that has loaded from it.
struct XcdReads {
  uint8* readers;
  uint64 start, lines, line_bytes, xcds;
};

struct Dispatch {
  const Instruction* code;
  const Allocation* allocations;
  const uint32* user_registers;  // The first SGPRs, which are the same in every wave.
  uint64 seed;
  int entry, allocation_count, user_register_count;
  int grid[3], block[3];
  int block_id_registers[3];  // -1 for an axis that the kernel does not ask for.
  int vector_registers, shared_bytes, scratch_bytes;
  uint32 mode;  // The MODE register at the start.
  XcdReads reads;
};

inline Dispatch dispatch;

}  // namespace ckprof::interpreter
