// The epilogue of the Hopper schedule. Each consumer wave stages its results in its own shared
// memory, one chunk of columns at a time. No wave waits for another, and the producer can go on
// filling the ring.
#pragma once

#include "tile/epilogue.hpp"
#include "tile/shared_tile.hpp"

#include "arch/hopper_async.hpp"

namespace ckprof {

// If a work tile `transposes`, each line of a chunk holds one column. Its TMA store then takes the
// chunk in that form, and its writer gets vectors that run down the rows.
template <class WorkTile>
concept StoresTransposed = WorkTile::transposes;

template <class Config>
class WaveEpilogue {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  using C = typename Config::CTile;
  using T = typename C::Staged;
  using Chunk = SharedTile<T, Layout::rows, C::chunk_columns, widest<T>, 0>;
  using TransposedChunk = SharedTile<T, C::chunk_columns, Layout::rows, widest<T>, 0>;

 public:
  static constexpr int bytes = C::buffers * Chunk::bytes;  // Per wave.

  DEVICE explicit WaveEpilogue(int wave) : buffers_(C::offset + wave * C::buffers * Chunk::bytes) {}

  // With `C::tma_store`, the work tile hands each chunk to TMA, which stores it during the next
  // tile. Otherwise the lanes pass the chunk to the work tile's writer.
  template <class Results, class WorkTile>
  DEVICE void store(const Results& sums, const WorkTile& work_tile) {
    constexpr bool transposed = StoresTransposed<WorkTile>;
    static_assert(Results::wave_columns % C::chunk_columns == 0);
    UNROLL for (int repeat = 0; repeat < Sums::row_repeats; ++repeat) {
      UNROLL for (int first = 0; first < Results::wave_columns; first += C::chunk_columns) {
        const int row = sums.first_row(repeat), column = sums.first_column() + first;
        const int address = buffers_ + next_ * Chunk::bytes;
        next_ = next_ + 1 == C::buffers ? 0 : next_ + 1;
        if constexpr (C::tma_store) wait_tma_stores<C::buffers - 1>();
        wave_sync();
        fill<transposed>(address, sums.sums[repeat], first / Layout::columns);
        if constexpr (C::tma_store) publish_to_group_unit();
        wave_sync();
        if constexpr (C::tma_store) {
          if (elect_one()) work_tile.store(address, row, column);
        } else {
          work_tile.with_writer([&](const auto& write) INLINE_LAMBDA {
            drain<transposed>(address, row, column, write);
          });
        }
      }
    }
  }

  // Calls the work tile's `repair` for each result that this wave has just stored.
  template <class WorkTile>
  DEVICE void repair(const Sums& sums, const WorkTile& work_tile) const {
    if constexpr (C::tma_store) complete_tma_stores();
    wave_sync();
    constexpr int results = Sums::row_repeats * Layout::rows * Sums::wave_columns;
    NO_UNROLL for (int index = lane_index(); index < results; index += Target::wave_size) {
      int repeat = index;
      const int column = divmod(repeat, Sums::wave_columns);
      const int row = divmod(repeat, Layout::rows);
      work_tile.repair(sums.first_row(repeat) + row, sums.first_column() + column);
    }
  }

  // The block must not end before TMA has read its shared memory.
  DEVICE void finish() {
    if constexpr (C::tma_store) wait_tma_stores<0>();
  }

 private:
  template <bool transposed>
  static DEVICE int offset_of(int row, int column) {
    return transposed ? TransposedChunk::address(column, row) : Chunk::address(row, column);
  }

  template <bool transposed, class RowBlock>
  static DEVICE void fill(int address, const RowBlock& row_block, int first) {
    constexpr int columns = Layout::columns_per_lane, run = transposed ? 1 : columns;
    const int lane = lane_index();
    UNROLL for (int across = 0; across < C::chunk_columns / Layout::columns; ++across) {
      UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
        UNROLL for (int i = 0; i < columns; i += run) {
          const int column = across * Layout::columns + Layout::sum_column(lane, i);
          store_shared(address + offset_of<transposed>(Layout::sum_row(lane, r), column),
                       round_to<T>(slice<run>(row_block[first + across], r * columns + i)));
        }
      }
    }
  }

  template <bool transposed, class Writer>
  static DEVICE void drain(int address, int first_row, int first_column, const Writer& write) {
    static_assert(IsWriter<Writer, Vector<T, C::vector>>);
    constexpr int passes = Layout::rows * C::chunk_columns / (C::vector * Target::wave_size);
    // The writer's loads are issued together, ahead of the stores that they might alias.
    constexpr int together = transposed ? passes : smaller(passes, 8);
    const auto visit = [](int pass, auto use) INLINE_LAMBDA {
      if constexpr (transposed) {
        // A lane keeps its row, and its columns are constants apart.
        constexpr int per_line = Layout::rows / C::vector;
        int line = lane_index();
        const int position = divmod(line, per_line) * C::vector;
        return use(position, line + pass * (Target::wave_size / per_line));
      } else {
        int line = pass * Target::wave_size + lane_index();
        const int position = divmod(line, C::chunk_columns / C::vector) * C::vector;
        return use(line, position);
      }
    };
    NO_UNROLL for (int first = 0; first < passes; first += together) {
      const auto store = [&](int pass, const auto&... fetched) INLINE_LAMBDA {
        visit(first + pass, [&](int row, int column) INLINE_LAMBDA {
          write(first_row + row, first_column + column,
                load_shared<T, C::vector>(address + offset_of<transposed>(row, column)),
                fetched...);
        });
      };
      if constexpr (IsFetchingWriter<Writer, Vector<T, C::vector>>) {
        decltype(write.template fetch<C::vector>(0, 0)) fetched[together];
        UNROLL for (int pass = 0; pass < together; ++pass) {
          fetched[pass] = visit(first + pass, [&](int row, int column) INLINE_LAMBDA {
            return write.template fetch<C::vector>(first_row + row, first_column + column);
          });
        }
        UNROLL for (int pass = 0; pass < together; ++pass) store(pass, fetched[pass]);
      } else {
        UNROLL for (int pass = 0; pass < together; ++pass) store(pass);
      }
    }
  }

  const int buffers_;
  int next_ = 0;
};

}  // namespace ckprof
