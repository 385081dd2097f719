// Executes the instructions that touch only registers.
#pragma once

#include "arch/emulator/lane_maps.hpp"
#include "arch/interpreter/operations.hpp"
#include "arch/interpreter/wave.hpp"

namespace ckprof::interpreter {

// What an ALU instruction has computed and not yet written.
struct Computed {
  uint64 lanes, flags;
  Lanes values;
};

// Replaces each lane's value with that of its source lane, and returns the lanes that have one.
inline uint64 shuffle(const signed char* source_lanes, uint64 active, Lanes& values) {
  Lanes own;
  __builtin_memcpy(own, values, sizeof own);
  uint64 served = 0;
  for (int lane = 0; lane < wave_size; ++lane) {
    const int source = source_lanes[lane];
    const bool exists = source >= 0 && active >> source & 1;
    values[lane] = exists ? own[source] : 0;
    served |= uint64{exists} << lane;
  }
  return served;
}

template <class T>
uint64 clamped(uint64 bits) {
  return to_result(min<T>(max<T>(from_bits<T>(bits), 0), 1)).value;
}

// The scalar unit is treated as a vector unit with one lane, which EXEC does not switch off.
inline void compute(const Wave& wave, const Instruction& it, Computed& computed) {
  uint64 lanes = it.kind == Kind::scalar_alu ? 1 : wave.active();
  Lanes sources[4];
  int count = 0;
  for (; it.sources[count].file != File::none; ++count) {
    wave.read(it.sources[count], lanes, sources[count]);
  }
  if (it.has_dpp) {
    const uint64 served = shuffle(it.source_lanes, lanes, sources[0]);
    lanes &= it.enabled_lanes & (it.zeroes_missing_lanes ? all_lanes : served);
  }
  computed.lanes = lanes;
  computed.flags = 0;
  FOR_EACH_LANE(lane, lanes) {
    uint64 own[4];
    for (int i = 0; i < count; ++i) own[i] = sources[i][lane];
    const auto [value, flag] = it.function(own);
    computed.flags |= uint64{flag} << lane;
    computed.values[lane] = it.clamped_bytes == 0   ? value
                            : it.clamped_bytes == 2 ? clamped<f16>(value)
                            : it.clamped_bytes == 4 ? clamped<f32>(value)
                                                    : clamped<f64>(value);
  }
}

// Both halves of an instruction read their sources before either writes.
inline void execute_alu(Wave& wave, const Instruction& it) {
  const Instruction* halves[] = {&it, dispatch.code + it.second_half};
  const int count = it.second_half ? 2 : 1;
  Computed computed[2];
  flushes_fp32 = !(wave.scalars[mode] >> 4 & 3);
  for (int half = 0; half < count; ++half) compute(wave, *halves[half], computed[half]);
  for (int half = 0; half < count; ++half) {
    const auto& [value, flag] = halves[half]->results;
    wave.write(value, computed[half].lanes, computed[half].values);
    wave.write_uniform(flag, computed[half].flags);
  }
}

// v_readlane and v_writelane ignore EXEC. v_readfirstlane is v_readlane without a lane's number.
inline void execute_lane_move(Wave& wave, const Instruction& it) {
  const int lane = it.sources[1].file == File::none ? __builtin_ctzg(wave.active(), 0)
                                                    : wave.read_uniform(it.sources[1]) % wave_size;
  Lanes values;
  wave.read(it.sources[0], uint64{1} << lane, values);
  if (it.kind == Kind::read_lane) {
    wave.write_uniform(it.results[0], values[lane]);
  } else {
    wave.write(it.results[0], uint64{1} << lane, values);
  }
}

// ds_bpermute, ds_permute and ds_swizzle use LDS's queue, but none of its memory.
inline void execute_permute(Wave& wave, const Instruction& it) {
  const uint64 lanes = wave.active();
  signed char source_lanes[wave_size];
  __builtin_memcpy(source_lanes, it.source_lanes, wave_size);
  Lanes values, addresses;
  if (it.sources[1].file != File::none) {
    wave.read(it.sources[1], lanes, addresses);
    __builtin_memset(source_lanes, -1, wave_size);
    FOR_EACH_LANE(lane, lanes) {
      const int other = (addresses[lane] + it.numbers[0]) / 4 % wave_size;
      if (it.kind == Kind::backward_permute) {
        source_lanes[lane] = other;
      } else {
        source_lanes[other] = lane;
      }
    }
  }
  wave.read(it.sources[0], lanes, values);
  shuffle(source_lanes, lanes, values);
  ++wave.issued[local_memory];
  wave.await(it.results[0], lanes, local_memory);
  FOR_EACH_LANE(lane, lanes) wave.vectors[it.results[0].index][lane] = values[lane];
}

inline f64 element(const uint32* words, int item, Format format) {
  const auto byte = reinterpret_cast<const uint8*>(words)[item];
  switch (format) {
    case Format::fp16:
      return fp16_half(words[item / 2], item % 2);
    case Format::bf16:
      return bf16_half(words[item / 2], item % 2);
    case Format::fp32:
      return bit_cast<f32>(words[item]);
    case Format::fp64:
      return bit_cast<f64>(words[2 * item] | u64{words[2 * item + 1]} << 32);
    case Format::int8:
      return static_cast<signed char>(byte);
    case Format::fp8_fnuz:
      return FormatOf<fp8_fnuz>::decode(byte);
    default:
      return FormatOf<bf8_fnuz>::decode(byte);
  }
}

// MFMA ignores EXEC. This sums in fp64, and rounds once for each instruction.
inline void execute_matrix(Wave& wave, const Instruction& it) {
  const auto& shape = instructions[it.numbers[0]];
  const Format formats[] = {Format(it.numbers[1] % 16), Format(it.numbers[1] / 16)};
  const bool is_integer = formats[0] == Format::int8, is_double = formats[0] == Format::fp64;
  const int size = shape.m, depth = shape.k, results = size * size / wave_size;
  for (int i = 0; i < 3; ++i) wave.require_arrived(it.sources[i], all_lanes, "reads");
  wave.require_arrived(it.results[0], all_lanes, "overwrites");

  f64 operands[2][32][32], sums[32][32] = {};
  uint32 words[16];
  for (int which = 0; which < 2; ++which) {
    for (int lane = 0; lane < wave_size; ++lane) {
      wave.take(it.sources[which], lane, words);
      for (int item = 0; item < size * depth / wave_size; ++item) {
        const auto [row, column] = (which ? shape.b : shape.a)(lane, item);
        const f64 value = element(words, item, formats[which]);
        operands[which][row][column] =
            shape.products == Products::tf32 ? truncate_to_tf32(value) : value;
      }
    }
  }
  for (int i = 0; i < size; ++i) {
    for (int k = 0; k < depth; ++k) {
      for (int j = 0; j < size; ++j) sums[i][j] += operands[0][i][k] * operands[1][k][j];
    }
  }
  for (int lane = 0; lane < wave_size; ++lane) {
    wave.take(it.sources[2], lane, words);
    for (int item = 0; item < results; ++item) {
      const auto [row, column] = shape.c(lane, item);
      const f64 sum = sums[row][column];
      if (is_integer) {
        words[item] += i32(sum);
      } else if (is_double) {
        const f64 total = element(words, item, Format::fp64) + sum;
        __builtin_memcpy(words + 2 * item, &total, sizeof total);
      } else {
        words[item] = bit_cast<u32>(f32(element(words, item, Format::fp32) + sum));
      }
    }
    wave.put(it.results[0], lane, words);
  }
  outcome.matrix_flop += 2 * size * size * depth;
}

}  // namespace ckprof::interpreter
