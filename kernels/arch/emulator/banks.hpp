// Counts the cycles and bank conflicts of one wave-wide access to shared memory. Lanes are served
// in groups, each of which could take one word from every bank. A group takes one cycle for each
// word that it needs from its busiest bank.
#pragma once

#include "arch/emulator/launch.hpp"

namespace ckprof::emulator {

enum class Direction { read, write };

class Banks {
 public:
  void reset() {
    interleaves = request.is_amd && __builtin_strncmp(request.target, "gfx12", 5) != 0;
    served.resize(ceil_div(request.shared_bytes, 4));
    for (uint64& group : served) group = 0;
  }

  // `lanes` has a bit for each lane that takes part.
  void serve(Direction direction, int bytes, uint64 lanes, const int* addresses) {
    const int width = larger(bytes, 4);
    // gfx950 uses all of its 64 banks only for wide reads.
    const int banks = direction == Direction::read && width > 4 ? request.shared_banks : 32;
    const int group_size = banks * 4 / width;
    const bool interleaved = direction == Direction::read && width == 16 && interleaves;
    for (int group = 0; group * group_size < request.wave_size; ++group) {
      const uint64 members = interleaved ? amd_wide_read_group(group, group_size)
                                         : ((uint64{1} << group_size) - 1) << group * group_size;
      serve_group(width, group_size, lanes & members, addresses);
    }
  }

 private:
  // `ds_read_b128` takes runs of four lanes from both halves of each 32.
  static uint64 amd_wide_read_group(int group, int group_size) {
    constexpr uint64 of_8[] = {0x00f0000f, 0x000f00f0, 0xf0000f00, 0x0f00f000};
    constexpr uint64 of_16[] = {0x0ff0f00f, 0xf00f0ff0};
    return group_size == 8 ? of_8[group % 4] << group / 4 * 32 : of_16[group % 2] << group / 2 * 32;
  }

  // Aligned accesses of one width overlap wholly or not at all, so banks can be taken in slots of
  // that width. Lanes that want the same address share one cycle.
  void serve_group(int width, int slots, uint64 lanes, const int* addresses) {
    if (!lanes) return;
    ++groups;
    uint8 wanted[32] = {};
    uint8 cycles = 0;
    for (const int shift = __builtin_ctz(width); lanes; lanes &= lanes - 1) {
      const int unit = addresses[__builtin_ctzll(lanes)] >> shift;
      if (served[unit] == groups) continue;
      served[unit] = groups;
      cycles = larger(cycles, ++wanted[unit & (slots - 1)]);
    }
    outcome.shared_cycles += cycles;
    outcome.bank_conflicts += cycles - 1;
  }

  List<uint64> served;  // The last group that asked for each address.
  uint64 groups;
  bool interleaves;  // gfx12 serves the lanes of a wide read in order.
};

inline Banks banks;

}  // namespace ckprof::emulator
