// The arrangement of a matrix tile in shared memory.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

// A tile has `lines` lines of `length` contiguous elements, and neighbouring lines start in
// different banks. One way to achieve that is `pad` elements after each line. Without padding the
// tile is swizzled: it is cut into panels at most one bank row wide, and the packs of each line are
// permuted by XOR. wgmma reads that layout too.
template <class T, int lines_, int length_, int pack, int pad>
struct SharedTile {
  static constexpr int lines = lines_;
  static constexpr int length = length_;
  static constexpr int bank_row = Target::shared_banks * 4 / sizeof(T);
  static constexpr int panel_length = pad ? length : smaller(length & -length, bank_row);
  static constexpr int panels = length / panel_length;
  static constexpr int line_bytes = (panel_length + pad) * sizeof(T);
  static constexpr int panel_bytes = lines * line_bytes;
  static constexpr int bytes = panels * panel_bytes;

  // Maps a position in a panel's line to where it is stored, and back.
  static DEVICE uint32 swizzle(uint32 line, uint32 position) {
    if constexpr (pad > 0 || panel_length <= pack) {
      return position;
    } else {
      return position ^ (line / (bank_row / panel_length) % (panel_length / pack) * pack);
    }
  }

  static DEVICE int address(uint32 line, uint32 position) {
    return position / panel_length * panel_bytes + line * line_bytes +
           swizzle(line, position % panel_length) * sizeof(T);
  }

  // Describes the tile at `start` for wgmma, which applies the swizzle itself.
  static DEVICE SharedMatrix matrix(int start, int line, int position) {
    return {start + line * line_bytes + address(0, position), line_bytes, panel_bytes};
  }

  struct Slot {
    int line, position, address;
  };

  // The index-th vector in storage order. Lanes that take consecutive slots write consecutive
  // addresses, which never conflict, and which AMD's direct copies require.
  template <int vector>
  static DEVICE Slot slot(uint32 index) {
    const uint32 stored = index % (panel_length / vector) * vector;
    const uint32 row = index / (panel_length / vector);
    const uint32 line = panels == 1 ? row : row % lines;
    const uint32 panel = panels == 1 ? 0 : row / lines;
    return {static_cast<int>(line), static_cast<int>(panel * panel_length + swizzle(line, stored)),
            static_cast<int>(row * line_bytes + stored * sizeof(T))};
  }

  // The same for index `pass * threads + thread`. Where a pass covers whole periods of the swizzle,
  // a thread's slots lie at constant distances, which compilers do not see by themselves.
  template <int vector, int threads>
  static DEVICE Slot slot(int pass, int thread) {
    constexpr int rows = threads * vector / panel_length;
    constexpr int period = pad ? 1 : larger(bank_row / pack, 1);
    if constexpr (threads * vector % panel_length == 0 && rows > 0 && rows % period == 0 &&
                  (panels == 1 || lines % larger(rows, 1) == 0 || rows % lines == 0)) {
      const Slot first = slot<vector>(thread), step = slot<vector>(pass * threads);
      return {first.line + step.line, first.position + step.position, first.address + step.address};
    } else {
      return slot<vector>(pass * threads + thread);
    }
  }
};

}  // namespace ckprof
