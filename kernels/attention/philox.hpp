// The dropout mask. One Philox counter covers a square of four queries by four keys. The mask
// therefore does not depend on the tile size or the target, and costs the same forward and
// backward.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011).
DEVICE Vector<uint32, 4> philox(Vector<uint32, 4> counter, uint64 key) {
  constexpr uint32 first_factor = 0xd2511f53, second_factor = 0xcd9e8d57;
  uint32 low = key, high = key >> 32;
  UNROLL for (int round = 0; round < 10; ++round) {
    const uint64 first = uint64{first_factor} * counter.get(0);
    const uint64 second = uint64{second_factor} * counter.get(2);
    counter = {{uint32(second >> 32) ^ counter.get(1) ^ low, uint32(second),
                uint32(first >> 32) ^ counter.get(3) ^ high, uint32(first)}};
    low += 0x9e3779b9;
    high += 0xbb67ae85;
  }
  return counter;
}

// Returns 16 bits. Bit `4 * (query % 4) + key % 4` is set if that element of P is kept.
template <class Dropout>
DEVICE uint32 kept_in_square(const Dropout& dropout, int sequence, int head, uint32 query,
                             uint32 key) {
  const uint64 stream = dropout.offset + uint64(sequence) * dropout.heads + head;
  const auto random =
      philox({{key / 4, query / 4, uint32(stream), uint32(stream >> 32)}}, dropout.seed);
  uint32 kept = 0;
  UNROLL for (int i = 0; i < 16; ++i) {
    kept |= uint32{(random.get(i / 4) >> i % 4 * 8 & 255) <= dropout.highest_kept} << i;
  }
  return kept;
}

}  // namespace ckprof
