// What attention's forward and backward kernels share on Hopper: tiles of one head's rows, their
// wgmma products, the mask and the tile scheduler.
#pragma once

#include "attention/sequence.hpp"
#include "attention/softmax.hpp"
#include "hopper/stage_ring.hpp"
#include "hopper/wave_epilogue.hpp"

namespace ckprof {

// A warpgroup is the four waves that issue one wgmma together.
inline constexpr int warpgroup_rows = 64, wave_rows = 16, wgmma_k = 16;
// Each stage of a ring has a full and an empty mbarrier.
inline constexpr int stage_barrier_bytes = 16;

// A wave's part of a wgmma accumulator, in blocks of eight columns. In each block, a lane's word 2r
// + i is in row `lane_row(r)` and column `lane_first_column() + i`.
template <int columns>
using WaveAccumulator = Vector<float, 4>[columns / 8];

// An accumulator that has been rounded to be the left operand of another wgmma.
template <class T, int columns>
using WaveOperand = Vector<T, 8>[columns / wgmma_k];

DEVICE int lane_row(int r) { return lane_index() / 4 + 8 * r; }
DEVICE int lane_first_column() { return lane_index() % 4 * 2; }

template <class T, int blocks>
DEVICE void round_operand(Vector<T, 8> (&operand)[blocks / 2],
                          const Vector<float, 4> (&sums)[blocks]) {
  UNROLL for (int i = 0; i < blocks; ++i) insert(operand[i / 2], i % 2 * 4, round_to<T>(sums[i]));
}

// Sets masked scores to minus infinity. `visible(r)` is the range of unmasked columns in this
// lane's row r. Its start does not apply to the first `sinks` columns.
template <bool two_sided, bool has_sinks = false, int blocks, class Visible>
DEVICE void apply_mask(Vector<float, 4> (&sums)[blocks], int first_column, Visible visible,
                       int sinks = 0) {
  const int origin = first_column + lane_first_column();
  UNROLL for (int r = 0; r < 2; ++r) {
    const Range columns = visible(r);
    const int first = columns.first - origin, end = columns.end - origin;
    UNROLL for (int block = 0; block < blocks; ++block) {
      UNROLL for (int i = 0; i < 2; ++i) {
        const int column = 8 * block + i;
        const float score = sums[block].get(2 * r + i);
        const bool is_before =
            two_sided & (column < first) & (!has_sinks | (column >= sinks - origin));
        sums[block].set(2 * r + i, (column >= end) | is_before ? -infinity : score);
      }
    }
  }
}

// The rows of one sequence in a tensor map made by Python's `mapped_rows`. The sequence's end is
// aligned with the end of the map's row axis, so past it TMA reads zeros and writes nothing.
struct MappedRows {
  static constexpr int axis_rows = 1 << 30;

  int head, row, end;

  // `first_row` is where the sequence starts within its batch entry.
  template <class Map>
  DEVICE MappedRows(const Map& map, int batch, int head, int first_row, int rows)
      : head(head * map.head_step),
        row(axis_rows - rows),
        end(batch * map.batch_steps + first_row * map.row_steps + rows * map.row_steps) {}

  template <class Box>
  DEVICE void load(const Box& box, const TensorMap& map, int position, int first) const {
    box.tile(map, position, head, row + first, end, axis_rows);
  }

  DEVICE void store(const TensorMap& map, int address, int position, int first) const {
    tma_store_box(map, address, position, head, row + first, end, axis_rows);
  }
};

template <class... Maps>
DEVICE void prefetch_maps(const Maps&... maps) {
  (prefetch_tensor_map(maps), ...);
}

// Adapts a function to the work tile that `WaveEpilogue` expects for a TMA store.
template <class Store>
struct TmaStore {
  Store store;
};
template <class Store>
TmaStore(Store) -> TmaStore<Store>;

// Stores a wave's part of one slice of split-K, in fp32. `locate(r)` returns the predicated offset
// of this lane's row r.
template <int blocks, class Locate>
DEVICE void store_slice(const Vector<float, 4> (&sums)[blocks], const Global<float>& tensor,
                        int columns, Locate locate) {
  UNROLL for (int r = 0; r < 2; ++r) {
    const PredicatedOffset<int64> where = locate(r);
    UNROLL for (int block = 0; block < blocks; ++block) {
      store_global(tensor, where.offset + lane_first_column() + 8 * block,
                   slice<2>(sums[block], 2 * r), where.valid && 8 * block < columns);
    }
  }
}

// `lines` rows of `length` elements in shared memory, in TMA's swizzled layout.
template <class T, int lines, int length>
struct HeadTile : SharedTile<T, lines, length, widest<T>, 0> {
  int start;

  DEVICE explicit HeadTile(int start) : start(start) {}

  // Each of the `multicast` blocks of a cluster loads its part of the lines into all of them.
  template <int multicast = 1>
  DEVICE void load(Mbarrier barrier, const TensorMap& map, const MappedRows& rows, int first,
                   int rank = 0) const {
    const int line = rank * (lines / multicast);
    UNROLL for (int position = 0; position < length; position += HeadTile::panel_length) {
      const TmaLoad<multicast> box{from(line, position).address, barrier};
      rows.load(box, map, position, first + line);
    }
  }

  DEVICE SharedMatrix from(int line, int position) const {
    return HeadTile::matrix(start, line, position);
  }

  // This lane's address for `load_matrices` or `store_matrices` of one step of a wave's operand.
  DEVICE int operand_address(int first_line, int step) const {
    const int lane = lane_index();
    return start + HeadTile::address(first_line + lane % 16, step * wgmma_k + lane / 16 * 8);
  }
};

// Starts sums = left * right^T, such as S = Q K^T, for a warpgroup's lines of `left`.
template <class T, int lines, int columns, int length>
DEVICE void start_scores(WaveAccumulator<columns>& sums, const HeadTile<T, lines, length>& left,
                         int first_line, const HeadTile<T, columns, length>& right) {
  begin_group_products();
  UNROLL for (int k = 0; k < length; k += wgmma_k) {
    group_multiply_add<T, true, true>(left.from(first_line, k), right.from(0, k), sums, k > 0);
  }
  commit_group_products();
}

// The same, with the left operand in registers.
template <class T, int columns, int length>
DEVICE void start_scores(WaveAccumulator<columns>& sums, const WaveOperand<T, length>& left,
                         const HeadTile<T, columns, length>& right) {
  begin_group_products();
  UNROLL for (int k = 0; k < length; k += wgmma_k) {
    group_multiply_add<T, true>(left[k / wgmma_k], right.from(0, k), sums, k > 0);
  }
  commit_group_products();
}

// Starts sums += p * right, such as O += P V. Without `accumulates` it overwrites the sums.
template <class T, int lines, int length>
DEVICE void start_weighted_sum(WaveAccumulator<length>& sums, const WaveOperand<T, lines>& p,
                               const HeadTile<T, lines, length>& right, bool accumulates) {
  begin_group_products();
  UNROLL for (int k = 0; k < lines; k += wgmma_k) {
    group_multiply_add<T, false>(p[k / wgmma_k], right.from(k, 0), sums, accumulates || k > 0);
  }
  commit_group_products();
}

// The static tile scheduler of a persistent block or cluster. A work tile is a tile of rows in one
// head of one sequence.
//
// Under a mask, the work grows or shrinks along the rows. The scheduler then alternates between the
// two ends and hands out tiles in pairs, so that all blocks get about the same amount of work.
template <class Config, int cluster_blocks>
class AttentionScheduler {
 public:
  int tile, head, sequence;

  DEVICE explicit AttentionScheduler(const Config& config)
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
