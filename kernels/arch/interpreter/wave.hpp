// A wave's registers, and the counters that say which loads have arrived in them.
//
// A load takes its data at once, but its registers stay marked until an s_waitcnt covers it. Any
// use of a marked register is a fault, so a missing wait is found whatever the timing would be.
#pragma once

#include "arch/emulator/numbers.hpp"
#include "arch/interpreter/instruction.hpp"

namespace ckprof::interpreter {

// Vector memory and LDS instructions each finish in order. Scalar loads finish in any order.
enum Queue { vector_memory, local_memory, scalar_memory, no_queue };

using Lanes = uint64[wave_size];

constexpr uint64 all_lanes = ~uint64{0};
constexpr int m0 = 124, exec = 126, mode = 254;

#define FOR_EACH_LANE(lane, mask) \
  for (uint64 left = (mask), lane; left && (lane = __builtin_ctzll(left), true); left &= left - 1)

class Wave {
 public:
  int number;  // Within its block.
  const Instruction *current, *next;
  uint32 scalars[256], vectors[512][wave_size];
  int64 issued[no_queue + 1], finished[no_queue + 1];
  List<uint8> scratch;

  // All bits set is a NaN in every floating-point type, and no valid address.
  void reset(int number_in_block) {
    number = number_in_block;
    next = dispatch.code + dispatch.entry;
    __builtin_memset(scalars, 0xff, sizeof scalars);
    scalars[mode] = dispatch.mode;
    __builtin_memset(vectors, 0xff, dispatch.vector_registers * sizeof vectors[0]);
    scratch.resize(dispatch.scratch_bytes * wave_size);
    for (uint8& byte : scratch) byte = 0xff;
    for (int queue = 0; queue < no_queue; ++queue) finished[queue] = issued[queue];
  }

  uint64 active() const { return scalars[exec] | uint64{scalars[exec + 1]} << 32; }

  template <class... Values>
  [[noreturn]] void fail(int lane, const char* kind, const char* format, Values... values) const {
    place.thread = number * wave_size + lane;
    fault(kind, {"assembly", current->line}, format, values...);
  }

  void read(const Operand& operand, uint64 lanes, Lanes& values) const {
    require_arrived(operand, lanes, "reads");
    const int count = lanes == 1 ? 1 : wave_size;
    if (operand.file == File::vector) {
      const uint32 *low = vectors[operand.index], *high = low + wave_size;
      for (int lane = 0; lane < count; ++lane) values[lane] = low[lane];
      if (operand.words > 1) {
        for (int lane = 0; lane < count; ++lane) values[lane] |= uint64{high[lane]} << 32;
      }
    } else if (operand.file == File::lane) {
      for (int lane = 0; lane < count; ++lane) values[lane] = lane;
    } else {
      const uint64 value = uniform_bits(operand);
      for (int lane = 0; lane < count; ++lane) {
        values[lane] = operand.is_mask ? value >> lane & 1 : value;
      }
    }
    if (operand.bits || operand.cleared || operand.flipped) {
      for (int lane = 0; lane < count; ++lane) values[lane] = modified(operand, values[lane]);
    }
  }

  uint64 read_uniform(const Operand& operand) const {
    require_arrived(operand, 1, "reads");
    return uniform_bits(operand);
  }

  // A scalar destination takes the value of lane 0.
  void write(const Operand& operand, uint64 lanes, const Lanes& values) {
    if (operand.file != File::vector) return write_uniform(operand, values[0]);
    require_arrived(operand, lanes, "overwrites");
    uint32 *low = vectors[operand.index], *high = low + wave_size;
    FOR_EACH_LANE(lane, lanes) {
      low[lane] = operand.bits ? merged(operand, low[lane], values[lane]) : values[lane];
      if (operand.words > 1) high[lane] = values[lane] >> 32;
    }
  }

  void write_uniform(const Operand& operand, uint64 value) {
    require_arrived(operand, 1, "overwrites");
    for (int word = 0; word < operand.words; ++word) {
      scalars[operand.index + word] = value >> 32 * word;
    }
  }

  // Copies one lane's part of a range of registers, of any length, out or in.
  void take(const Operand& operand, int lane, uint32* words) const {
    for (int word = 0; word < operand.words; ++word) {
      words[word] = operand.file == File::vector ? vectors[operand.index + word][lane]
                                                 : operand.constant >> word % 2 * 32;
    }
  }
  void put(const Operand& operand, int lane, const uint32* words) {
    for (int word = 0; word < operand.words; ++word) {
      const int index = operand.index + word;
      (operand.file == File::vector ? vectors[index][lane] : scalars[index]) =
          operand.bits ? merged(operand, 0, words[word]) : words[word];
    }
  }

  // Marks registers as the destination of the newest instruction in `queue`.
  void await(const Operand& operand, uint64 lanes, Queue queue) {
    require_arrived(operand, lanes, "overwrites", queue == scalar_memory ? no_queue : queue);
    for (int word = 0; word < operand.words; ++word) {
      Load& load =
          (operand.file == File::vector ? vector_loads : scalar_loads)[operand.index + word];
      if (!lanes) continue;
      load = {lanes | (is_pending(load) ? load.lanes : 0), issued[queue], queue, current->line};
    }
  }

  // A later load may overwrite the registers of an earlier one from the same ordered queue.
  void require_arrived(const Operand& operand, uint64 lanes, const char* verb,
                       Queue ordered = no_queue) const {
    const bool is_vector = operand.file == File::vector;
    if (!is_vector && operand.file != File::scalar) return;
    for (int index = operand.index; index < operand.index + operand.words; ++index) {
      const Load& load = (is_vector ? vector_loads : scalar_loads)[index];
      if (!is_pending(load) || !(load.lanes & lanes) || load.queue == ordered) continue;
      const char file = index >= 256 ? 'a' : is_vector ? 'v' : 's';
      fail(__builtin_ctzll(load.lanes & lanes), "missing wait",
           "%s %c%d before an s_waitcnt covers its load in line %d", verb, file, index % 256,
           load.line);
    }
  }

  void finish_all_but(Queue queue, int count) {
    finished[queue] = larger(finished[queue], issued[queue] - count);
  }

 private:
  struct Load {
    uint64 lanes;
    int64 position;  // In its queue.
    Queue queue;
    int line;
  };

  bool is_pending(const Load& load) const { return load.position > finished[load.queue]; }

  uint64 uniform_bits(const Operand& operand) const {
    if (operand.file != File::scalar) return operand.constant;
    const uint32* words = scalars + operand.index;
    return words[0] | (operand.words > 1 ? uint64{words[1]} << 32 : 0);
  }

  static uint32 extended(const Operand& operand, uint32 part) {
    const int spare = 32 - operand.bits;
    return operand.rest == Rest::sign_extended ? int32(part << spare) >> spare
                                               : part << spare >> spare;
  }

  static uint64 modified(const Operand& operand, uint64 value) {
    if (operand.bits) value = extended(operand, value >> operand.shift);
    value = (value & ~operand.cleared) ^ operand.flipped;
    return operand.widens ? bit_cast<uint32>(fp16_values[value]) : value;
  }

  static uint32 merged(const Operand& operand, uint32 old, uint32 value) {
    const uint32 field = ((1u << operand.bits) - 1) << operand.shift;
    return extended(operand, value) << operand.shift |
           (operand.rest == Rest::preserved ? old & ~field : 0);
  }

  Load scalar_loads[256], vector_loads[512];
};

}  // namespace ckprof::interpreter
