// Combines the slices of split-KV inside a cluster, which saves decoding a second launch. Each
// block has one slice of the same work tile. It leaves its normalised O and its log-sum-exp in its
// own shared memory, and then the threads of all blocks share out the elements of O.
#pragma once

#include "hopper/attention_forward_tiles.hpp"

namespace ckprof {

// A slice takes the place of the ring. Each line has a row of O and then its log-sum-exp, in fp32.
template <class Config>
struct SharedSlice {
  static constexpr int line_bytes = (Config::head_v + 8) * sizeof(float);
  static_assert(ForwardLayout<Config>::rows * line_bytes <= Config::query_offset);

  static DEVICE int address(int row, int column) {
    return row * line_bytes + column * sizeof(float);
  }
  static DEVICE int lse_address(int row) { return address(row, Config::head_v); }

  static DEVICE void store_row(const WaveAccumulator<Config::head_v>& sums, int r, int row,
                               float lse) {
    UNROLL for (int block = 0; block < Config::head_v / 8; ++block) {
      store_shared(address(row, 8 * block + lane_first_column()), slice<2>(sums[block], 2 * r));
    }
    if (lane_first_column() == 0) store_shared(lse_address(row), Vector<float, 1>{{lse}});
  }
};

// Every thread of the cluster must call this.
template <class Config>
DEVICE void combine_in_cluster(const Config& config) {
  using Slice = SharedSlice<Config>;
  constexpr int slices = Config::Split::Slices::value;
  typename ForwardLayout<Config>::Scheduler scheduler(config);
  ForwardWorkTile<Config> work_tile;
  if (!work_tile.fetch(scheduler, config)) return;
  const auto& sequence = work_tile.sequence;
  const int elements = sequence.queries * Config::packed_heads * Config::head_v;

  cluster_sync_shared();
  NO_UNROLL for (int index = work_tile.slice * Config::threads + thread_index(); index < elements;
                 index += slices * Config::threads) {
    int row = index;
    const int column = divmod(row, Config::head_v);
    if (!work_tile.has_row(row) || column >= config.split.columns) continue;
    float lse[slices], parts[slices], max_lse = lowest_float;
    UNROLL for (int slice = 0; slice < slices; ++slice) {
      lse[slice] = bit_cast<float>(load_from_block(slice, Slice::lse_address(row)));
      parts[slice] = bit_cast<float>(load_from_block(slice, Slice::address(row, column)));
      max_lse = maximum(max_lse, lse[slice]);
    }
    float total = 0, sum = 0;
    UNROLL for (int slice = 0; slice < slices; ++slice) {
      const float weight = power_of_two((lse[slice] - max_lse) * log2_e);
      total += weight;
      sum += weight * parts[slice];
    }
    const auto offset_in = [&](const auto& tensor) INLINE_LAMBDA {
      return row_offset(tensor, sequence.batch, work_tile.head_of(row),
                        sequence.first_query + work_tile.query_of(row));
    };
    const Vector<float, 1> o = {{total == 0 ? 0 : sum * reciprocal(total)}};
    store_global(config.split.o.data, offset_in(config.split.o) + column,
                 round_to<typename Config::Element>(o), true);
    if constexpr (present<decltype(config.lse)>) {
      const Vector<float, 1> combined = {{max_lse + binary_log(total) * ln_2}};
      store_global(config.lse.data, offset_in(config.lse), combined, column == 0);
    }
  }
  cluster_sync_shared();  // A block must not end while others read its shared memory.
}

}  // namespace ckprof
