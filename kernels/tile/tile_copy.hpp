// Moves one operand's tile from a view of global memory to shared memory.
#pragma once

#include "tile/pipeline.hpp"
#include "tile/shared_tile.hpp"
#include "tile/unpack.hpp"

namespace ckprof {

// The unit of the swizzle. Without ldmatrix, the lanes that read a tile whose k is not contiguous
// run along its lines, so a swizzle would only add conflicts. With ldmatrix, a type that is too
// wide for it is read in squares of four by four lanes.
template <class T, class Operand>
inline constexpr int swizzled_pack =
    !Target::has_matrix_load             ? (Operand::k_contiguous ? Operand::pack : Operand::extent)
    : sizeof(T) <= 4 || Operand::pad > 0 ? Operand::pack
    : Operand::k_contiguous              ? 4
                                         : 32 / sizeof(T);

// `Operand` is the config's `ATile` or `BTile`. Addresses count from the start of a stage.
template <class Config, class Operand>
struct OperandTile : SharedTile<typename Config::Element,
                                Operand::k_contiguous ? Operand::extent : Config::block_k,
                                Operand::k_contiguous ? Config::block_k : Operand::extent,
                                swizzled_pack<typename Config::Element, Operand>, Operand::pad> {
  static constexpr int end = Operand::offset + OperandTile::bytes;

  static DEVICE int address_of(int outer, int k) {
    return Operand::offset + (Operand::k_contiguous ? OperandTile::address(outer, k) ^ skew(outer)
                                                    : OperandTile::address(k, outer));
  }

 private:
  // Where neighbouring lanes load neighbouring vectors, a transposing store writes every eighth
  // line at once, and those start in the same bank. Bits 3 and 4 of the line therefore move its
  // packs further, by amounts that keep the lanes of one 16-byte read in different banks too.
  static DEVICE int skew(uint32 line) {
    constexpr int line_bytes = OperandTile::line_bytes;
    if constexpr (Target::coalesces_neighbours_only && Operand::transposed_k > 0 &&
                  Operand::pad == 0 && line_bytes >= 32 && OperandTile::lines % 8 == 0) {
      constexpr bool halves = 2 * line_bytes == 4 * Target::shared_banks;
      constexpr int by_bit_3 = halves && line_bytes == 128 ? 0 : 96;
      constexpr int by_bit_4 = !halves ? 32 : line_bytes == 128 ? 96 : 64;
      return (line & 8 ? by_bit_3 : 0) ^ (line & 16 ? by_bit_4 : 0);
    } else {
      return 0;
    }
  }
};

// If k is contiguous in the tile but not in the view, each thread loads its vector for several
// values of k, and transposes that square in registers.
template <class Config, class Operand, HasCursors View>
class TileCopy {
  using T = typename Config::Element;
  using Tile = OperandTile<Config, Operand>;
  static constexpr int vector = Operand::vector;
  static constexpr bool transposes = View::k_contiguous != Operand::k_contiguous;
  static constexpr int square = transposes ? Operand::transposed_k : 1;
  static constexpr int pieces = Operand::extent * Config::block_k / (vector * square);
  static constexpr int passes = ceil_div(pieces, Config::threads);
  // The tensor's own type may be wider than the tile's, or narrower and even packed.
  using Stored = typename Plain<decltype(View::tensor)>::Element;
  static constexpr bool unpacks = bits_of<Stored> < bits_of<T>;
  static constexpr int loaded = unpacks ? vector * bits_of<Stored> / (8 * sizeof(Stored)) : vector;
  // After unpacking, one load may need several stores.
  static constexpr bool splits = unpacks && !transposes && vector > Operand::pack;
  static constexpr int pass_stores = transposes ? vector : splits ? vector / Operand::pack : 1;
  static_assert(!transposes || (Operand::k_contiguous && !is_async<Config>));

 public:
  // This leaves out a last pass that only some waves take part in. A lower count only makes
  // `wait_copies` wait longer, which is safe.
  static constexpr int copies = pieces / Config::threads;

  DEVICE explicit TileCopy(const View& view) : view_(view) {
    UNROLL for (int pass = 0; pass < passes; ++pass) {
      const Corner corner = corner_of(pass);
      UNROLL for (int i = 0; i < square; ++i) {
        cursors_[pass][i] = view.cursor(corner.outer, corner.k + i);
      }
    }
  }

  // Unless the iterator's step `exists`, loads to registers give zeros.
  template <class KIterator>
    requires IsOperandView<View, KIterator>
  DEVICE void fetch(int stage_address, const KIterator& iterator, bool exists = true) {
    UNROLL for (int pass = 0; pass < passes; ++pass) {
      UNROLL for (int i = 0; i < square; ++i) load(stage_address, iterator, pass, i, exists);
    }
  }

  DEVICE void store_to_shared(int stage_address) const {
    UNROLL for (int pass = 0; pass < passes; ++pass) {
      if (takes_part(pass)) store(stage_address, pass, 0, pass_stores);
    }
  }

  // The same as `store_to_shared` and then `fetch`, one instruction at a time. Each register is
  // loaded again as soon as it has been stored.
  static constexpr int moves = passes * (pass_stores + square);

  template <int index, class KIterator>
  DEVICE void move(int stage_address, const KIterator& iterator, bool exists) {
    constexpr int pass = index / (pass_stores + square), i = index % (pass_stores + square);
    if constexpr (i < pass_stores) {
      if (takes_part(pass)) store(stage_address, pass, i, i + 1);
    } else {
      load(stage_address, iterator, pass, i - pass_stores, exists);
    }
  }

 private:
  struct Corner {
    int outer, k;
  };

  template <class KIterator>
  DEVICE void load(int stage_address, const KIterator& iterator, int pass, int i, bool exists) {
    const auto place = view_.at(cursors_[pass][i], iterator);
    if constexpr (is_async<Config>) {
      if (!takes_part(pass)) return;
      copy_async<vector>(stage_address + slot_address(pass), view_.tensor, place.offset,
                         place.valid);
    } else {
      held_[pass][i] =
          load_run<loaded>(view_.tensor, place.offset, exists & (place.valid && takes_part(pass)));
    }
  }

  // Issues a pass's stores from `first` up to `end`.
  DEVICE void store(int stage_address, int pass, int first, int end) const {
    if constexpr (transposes) {
      const Corner corner = corner_of(pass);
      UNROLL for (int outer = first; outer < end; ++outer) {
        Vector<T, square> along_k{};
        UNROLL for (int i = 0; i < square; ++i) {
          along_k.set(i, unpack<T>(held_[pass][i]).get(outer));
        }
        store_shared(stage_address + Tile::address_of(corner.outer + outer, corner.k), along_k);
      }
    } else if constexpr (splits) {
      const Corner corner = corner_of(pass);
      const auto numbers = unpack<T>(held_[pass][0]);
      UNROLL for (int i = first * Operand::pack; i < end * Operand::pack; i += Operand::pack) {
        const int address = Operand::k_contiguous ? Tile::address_of(corner.outer, corner.k + i)
                                                  : Tile::address_of(corner.outer + i, corner.k);
        store_shared(stage_address + address, slice<Operand::pack>(numbers, i));
      }
    } else {
      store_shared(stage_address + slot_address(pass), unpack<T>(held_[pass][0]));
    }
  }

  static DEVICE int index_of(int pass) { return pass * Config::threads + thread_index(); }
  static DEVICE bool takes_part(int pass) { return pass < copies || index_of(pass) < pieces; }

  static DEVICE auto slot_of(int pass) {
    return Tile::template slot<vector, Config::threads>(pass, thread_index());
  }
  static DEVICE int slot_address(int pass) { return Operand::offset + slot_of(pass).address; }

  static DEVICE Corner corner_of(int pass) {
    if constexpr (transposes) {
      // Neighbouring lanes fill one line of the tile, so their stores share no bank. On targets
      // that coalesce only the loads of neighbouring lanes, those first cover 64 bytes of the view.
      constexpr int vectors = Operand::extent / vector;
      constexpr int side_by_side = Target::coalesces_neighbours_only
                                       ? smaller<int>(64 / sizeof(T) / vector, vectors & -vectors)
                                       : 1;
      int rest = index_of(pass);
      const int beside = divmod(rest, side_by_side);
      const int k = divmod(rest, Config::block_k / square) * square;
      return {(rest * side_by_side + beside) * vector, k};
    } else if constexpr (splits) {
      int line = index_of(pass);
      const int position = divmod(line, Tile::length / vector) * vector;
      return Operand::k_contiguous ? Corner{line, position} : Corner{position, line};
    } else {
      const auto slot = slot_of(pass);
      return Operand::k_contiguous ? Corner{slot.line, slot.position}
                                   : Corner{slot.position, slot.line};
    }
  }

  const View& view_;
  typename View::Cursor cursors_[passes][square];
  Vector<Stored, loaded> held_[passes][square];
};

}  // namespace ckprof
