// Executes the instructions that access memory.
#pragma once

#include "arch/interpreter/lds.hpp"

namespace ckprof::interpreter {

// The meanings of such an instruction's sources.
enum Source { first_data, second_data, address_source, base_source, offset_source };

// What one lane loads, stores or hands to an atomic.
struct Payload {
  uint32 words[16];
};

inline uint8* in_global_memory(const Wave& wave, int lane, uint64 address, int bytes) {
  static int recent;
  for (int tried = 0; tried < dispatch.allocation_count; ++tried, ++recent) {
    const auto [start, end] = dispatch.allocations[recent %= dispatch.allocation_count];
    if (start <= address && address < end && bytes <= end - address) {
      return reinterpret_cast<uint8*>(address);
    }
  }
  const Action action = wave.current->action;
  wave.fail(lane, "global access out of bounds",
            "%s %d bytes at address 0x%llx, which lies in no allocation",
            action == Action::store || action == Action::atomic ? "writes" : "reads", bytes,
            address);
}

// A card deals blocks to its XCDs in turn.
inline void note_load(uint64 address) {
  const XcdReads& reads = dispatch.reads;
  if (!reads.readers) return;
  const uint64 line = (address - reads.start) / reads.line_bytes;
  if (line < reads.lines) reads.readers[line] |= 1 << place.block % reads.xcds;
}

inline Payload payload_of(const Wave& wave, const Instruction& it, int part, int lane) {
  Payload payload = {};
  const Operand& data = it.sources[part];
  wave.take(data, lane, payload.words);
  payload.words[0] >>= data.shift;
  if (it.action == Action::atomic)
    wave.take(it.sources[second_data], lane, payload.words + data.words);
  return payload;
}

// Does the instruction's action on `bytes` of memory. A load or an atomic leaves the old contents
// in `words`.
inline void transfer(const Instruction& it, uint8* memory, uint32* words, int bytes) {
  if (it.action == Action::store) {
    __builtin_memcpy(memory, words, bytes);
  } else if (it.action == Action::atomic) {
    uint64 sources[3] = {};
    __builtin_memcpy(&sources[0], memory, bytes);
    __builtin_memcpy(&sources[1], words, bytes);
    __builtin_memcpy(&sources[2], words + bytes / 4, bytes);
    const uint64 updated = it.function(sources).value;
    __builtin_memcpy(memory, &updated, bytes);
    __builtin_memcpy(words, &sources[0], bytes);
  } else {
    __builtin_memcpy(words, memory, bytes);
  }
}

inline void execute_scalar_load(Wave& wave, const Instruction& it) {
  const uint64 address = wave.read_uniform(it.sources[base_source]) +
                         wave.read_uniform(it.sources[offset_source]) + it.numbers[0];
  Payload payload;
  transfer(it, in_global_memory(wave, 0, address & ~uint64{3}, it.bytes), payload.words, it.bytes);
  ++wave.issued[scalar_memory];
  wave.await(it.results[0], all_lanes, scalar_memory);
  wave.put(it.results[0], 0, payload.words);
}

inline void execute_lds(Wave& wave, const Instruction& it) {
  const uint64 lanes = wave.active();
  Lanes bases, addresses;
  wave.read(it.sources[address_source], lanes, bases);
  for (int part = 0; part < 2; ++part) wave.require_arrived(it.sources[part], lanes, "reads");
  ++wave.issued[local_memory];
  for (int part = 0; part < it.parts; ++part) {
    FOR_EACH_LANE(lane, lanes) addresses[lane] = uint32(bases[lane] + it.numbers[part]);
    lds.begin(wave, it.action, it.bytes, lanes, addresses);
    wave.await(it.results[part], lanes, local_memory);
    FOR_EACH_LANE(lane, lanes) {
      Payload payload = payload_of(wave, it, part, lane);
      uint8* memory = lds.touch(wave, lane, it.action == Action::store ? payload.words : nullptr);
      transfer(it, memory, payload.words, it.bytes);
      wave.put(it.results[part], lane, payload.words);
    }
  }
}

// Where offsets count from, and how far they may go. Only a buffer has a limit.
struct Range {
  uint64 base, bytes;
};

inline Range range_of(const Wave& wave, const Instruction& it) {
  const Operand& base = it.sources[base_source];
  if (it.kind != Kind::buffer) return {wave.read_uniform(base), ~uint64{0}};
  wave.require_arrived(base, 1, "reads");
  const uint32* descriptor = wave.scalars + base.index;
  constexpr uint32 swizzles = 1u << 31, adds_thread_id = 1 << 23, data_format = 15 << 15;
  if (descriptor[1] & swizzles || descriptor[3] & adds_thread_id) {
    wave.fail(0, "unsupported instruction", "%s", "its buffer is swizzled or adds the thread's id");
  }
  const uint64 start = descriptor[0] | uint64{descriptor[1] & 0xffff} << 32;
  return {start, descriptor[3] & data_format ? descriptor[2] : 0};
}

// Past a buffer's range, loads give zeros and stores are dropped. Each dword is checked on its own,
// and the scalar offset counts.
inline void execute_vector_memory(Wave& wave, const Instruction& it) {
  const uint64 lanes = wave.active(), scalar_offset = wave.read_uniform(it.sources[offset_source]);
  const Range range = range_of(wave, it);
  Lanes offsets, addresses;
  wave.read(it.sources[address_source], lanes, offsets);
  wave.require_arrived(it.sources[first_data], lanes, "reads");
  ++wave.issued[vector_memory];
  wave.await(it.results[0], lanes, vector_memory);
  if (it.action == Action::load_to_lds) {
    const uint32 first = (wave.scalars[m0] & 0xffff) + it.numbers[0];
    FOR_EACH_LANE(lane, lanes) addresses[lane] = first + 4 * lane;
    lds.begin(wave, it.action, 4, lanes, addresses);
  }
  FOR_EACH_LANE(lane, lanes) {
    uint64 offset = offsets[lane] + it.numbers[0];
    offset = (it.kind == Kind::global ? offset : uint32(offset)) + scalar_offset;
    int bytes = it.bytes;
    while (bytes > 0 && offset + bytes > range.bytes) bytes -= it.action == Action::atomic ? 8 : 4;
    Payload payload = payload_of(wave, it, 0, lane);
    if (bytes <= 0) {
      payload = {};
    } else if (it.kind == Kind::scratch) {
      const uint64 address = uint32(range.base + offset);
      if (address + bytes > uint64(dispatch.scratch_bytes)) {
        wave.fail(lane, "scratch access out of bounds", "%d bytes at address %d; a lane has %d",
                  bytes, int(address), dispatch.scratch_bytes);
      }
      transfer(it, &wave.scratch[lane * dispatch.scratch_bytes + address], payload.words, bytes);
    } else {
      transfer(it, in_global_memory(wave, lane, range.base + offset, bytes), payload.words, bytes);
      outcome.global_bytes += bytes;
      if (it.action != Action::store) note_load(range.base + offset);
    }
    if (it.action == Action::load_to_lds) {
      __builtin_memcpy(lds.touch(wave, lane, payload.words), payload.words, 4);
    }
    wave.put(it.results[0], lane, payload.words);
  }
}

}  // namespace ckprof::interpreter
