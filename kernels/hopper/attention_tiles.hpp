// What both directions of attention share on Hopper: tiles of one head's rows, their products, and
// the order in which a persistent block takes them.
#pragma once

#include "attention/sequence.hpp"
#include "attention/softmax.hpp"
#include "hopper/stage_ring.hpp"
#include "hopper/wave_epilogue.hpp"

namespace ckprof {

// A team is the four waves that issue one product, of this many rows.
inline constexpr int team_rows = 64, wave_rows = 16, product_depth = 16;

// A wave's share of a product. Word 2r + i of a block of eight columns is in its row r (0 or 1).
template <int columns>
using WaveSums = Vector<float, 4>[columns / 8];

// The same, rounded, as the left operand of another product.
template <class T, int columns>
using WaveOperand = Vector<T, 8>[columns / product_depth];

DEVICE int own_row(int r) { return lane_index() / 4 + 8 * r; }
DEVICE int own_first_column() { return lane_index() % 4 * 2; }

template <class T, int blocks>
DEVICE void round_operand(Vector<T, 8> (&operand)[blocks / 2],
                          const Vector<float, 4> (&sums)[blocks]) {
  UNROLL for (int i = 0; i < blocks; ++i) insert(operand[i / 2], i % 2 * 4, round_to<T>(sums[i]));
}

// Sets what lies outside `seen(r)`, the columns of this lane's row r, to `hidden`.
template <bool two_sided, int blocks, class Seen>
DEVICE void hide(Vector<float, 4> (&sums)[blocks], int first_column, float hidden, Seen seen) {
  const int origin = first_column + own_first_column();
  UNROLL for (int r = 0; r < 2; ++r) {
    const Range columns = seen(r);
    const int first = columns.first - origin, end = columns.end - origin;
    UNROLL for (int block = 0; block < blocks; ++block) {
      UNROLL for (int i = 0; i < 2; ++i) {
        const int column = 8 * block + i;
        const float score = sums[block].get(2 * r + i);
        sums[block].set(2 * r + i,
                        (column >= end) | (two_sided & (column < first)) ? hidden : score);
      }
    }
  }
}

// Rows of one sequence in a map from `mapped_rows`. The sequence's end is aligned
// with that of the map's rows, so the engine reads zeros beyond it and writes nothing there.
struct MappedRows {
  static constexpr int reach = 1 << 30;

  int head, row, end;

  // `first_row` is the sequence's within its batch entry.
  template <class Map>
  DEVICE MappedRows(const Map& map, int batch, int head, int first_row, int rows)
      : head(head), row(reach - rows), end(batch * map.batch_rows + first_row + rows) {}

  template <class Box>
  DEVICE void load(const Box& box, const TensorMap& map, int position, int first) const {
    box.tile(map, position, head, row + first, end, reach);
  }

  DEVICE void store(const TensorMap& map, int address, int position, int first) const {
    tma_store_box(map, address, position, head, row + first, end, reach);
  }
};

template <class... Maps>
DEVICE void prefetch_maps(const Maps&... maps) {
  (prefetch_tensor_map(maps), ...);
}

// What `WaveEpilogue` needs of a job whose results leave by the copy engine.
template <class Store>
struct Boxes {
  Store store;
};
template <class Store>
Boxes(Store) -> Boxes<Store>;

// `lines` rows of `length` elements in shared memory, as the copy engine writes them.
template <class T, int lines, int length>
struct HeadTile : SharedTile<T, lines, length, widest<T>, 0> {
  int start;

  DEVICE explicit HeadTile(int start) : start(start) {}

  // The blocks of a cluster each load some lines for all.
  template <int sharers = 1>
  DEVICE void load(Mbarrier barrier, const TensorMap& map, const MappedRows& rows, int first,
                   int rank = 0) const {
    const int line = rank * (lines / sharers);
    UNROLL for (int position = 0; position < length; position += HeadTile::panel_length) {
      const TmaLoad<sharers> box{from(line, position).address, barrier};
      rows.load(box, map, position, first + line);
    }
  }

  DEVICE SharedMatrix from(int line, int position) const {
    return HeadTile::matrix(start, line, position);
  }

  // This lane's address for `load_matrices` or `store_matrices` of one step of a wave's operand.
  DEVICE int operand_address(int first_line, int step) const {
    const int lane = lane_index();
    return start + HeadTile::address(first_line + lane % 16, step * product_depth + lane / 16 * 8);
  }
};

// Starts sums = the team's lines of `left` times all lines of `right`, along their length.
template <class T, int lines, int columns, int length>
DEVICE void start_scores(WaveSums<columns>& sums, const HeadTile<T, lines, length>& left,
                         int first_line, const HeadTile<T, columns, length>& right) {
  begin_group_products();
  UNROLL for (int k = 0; k < length; k += product_depth) {
    group_multiply_add<T, true, true>(left.from(first_line, k), right.from(0, k), sums, k > 0);
  }
  commit_group_products();
}

// The same from registers.
template <class T, int columns, int length>
DEVICE void start_scores(WaveSums<columns>& sums, const WaveOperand<T, length>& left,
                         const HeadTile<T, columns, length>& right) {
  begin_group_products();
  UNROLL for (int k = 0; k < length; k += product_depth) {
    group_multiply_add<T, true>(left[k / product_depth], right.from(0, k), sums, k > 0);
  }
  commit_group_products();
}

// Starts adding the lines of `right`, each times its weight. Without `adds` they replace the sums.
template <class T, int lines, int length>
DEVICE void start_weighted_sum(WaveSums<length>& sums, const WaveOperand<T, lines>& weights,
                               const HeadTile<T, lines, length>& right, bool adds) {
  begin_group_products();
  UNROLL for (int k = 0; k < lines; k += product_depth) {
    group_multiply_add<T, false>(weights[k / product_depth], right.from(k, 0), sums, adds || k > 0);
  }
  commit_group_products();
}

// The jobs of one block, or of one cluster: a tile of rows, a head and a sequence each.
//
// Under a mask, the work grows or falls along the rows. Tiles are then taken from both ends in
// turn, and two at a time, which makes all shares about equal.
template <class Config, int cluster_blocks>
class TileQueue {
 public:
  int tile, head, sequence;

  DEVICE explicit TileQueue(const Config& config)
      : config_(config),
        index_((static_cast<uint32>(block_index()) / cluster_blocks << config.in_pairs)) {}

  DEVICE bool pop() {
    if (index_ >= config_.work_tiles) return false;
    sequence = index_;
    tile = divmod(sequence, config_.tiles);
    head = divmod(sequence, config_.heads);
    if constexpr (Sequence<Config>::masked) {
      tile = tile % 2 ? tile / 2 : config_.tiles.value - 1 - tile / 2;
    }
    const int clusters = static_cast<uint32>(block_count()) / cluster_blocks;
    index_ += !config_.in_pairs ? clusters : index_ % 2 ? 2 * clusters - 1 : 1;
    return true;
  }

 private:
  const Config& config_;
  uint32 index_;
};

}  // namespace ckprof
