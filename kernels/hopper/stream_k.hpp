// Stream-K on the Hopper schedule. The ranges of steps, the slots and the second launch are those
// of gemm/stream_k.hpp, where a cluster now stands for a block, and its stack of tiles for a tile.
//
// A cluster first takes its whole tiles, and then its pieces. The second launch therefore finds
// their sums still in the cache.
#pragma once

#include "gemm/stream_k.hpp"
#include "hopper/gemm.hpp"

namespace ckprof {

template <class Config>
class StreamKWorkTile : public GemmWorkTile<Config> {
 public:
  // Every cluster has equally many whole tiles, but its own number of pieces.
  static DEVICE int count(const Config& config) {
    const Range range = own_range(config);
    const int first = tile_of(config, range.begin), last = tile_of(config, range.end - 1);
    return config.whole_tiles + (range.begin < range.end ? last - first + 1 : 0) * clusters();
  }

  DEVICE StreamKWorkTile(const Config& config, int index, int row_rank, int)
      : StreamKWorkTile(config, piece_at(config, index), row_rank) {}

  DEVICE bool is_partial() const { return this->steps < this->tile_.config.steps; }

  DEVICE void store_partial_sums(const Accumulator<Config>& sums) const {
    store_partial<false>(this->tile_, sums, slot_of(this->tile_.config, this->index_, cluster()));
  }

 private:
  struct Range {
    int begin, end;
  };
  struct Piece {
    int stack;
    StepRange steps;
  };

  DEVICE StreamKWorkTile(const Config& config, const Piece& piece, int row_rank)
      : GemmWorkTile<Config>(config, piece.stack * Config::stacked + row_rank, piece.steps) {}

  static DEVICE int cluster() { return static_cast<uint32>(block_index()) / Config::stacked; }
  static DEVICE int clusters() { return static_cast<uint32>(block_count()) / Config::stacked; }
  static DEVICE int tile_of(const Config& config, uint32 step) { return step / config.steps; }

  // A division of 64 bits would be a call, for which the producer has too few registers.
  static DEVICE Range own_range(const Config& config) {
    const auto first = [&](int block) INLINE_LAMBDA {
      return first_step_of<uint32>(config, smaller(block, config.sharing_blocks));
    };
    return {first(cluster()), first(cluster() + 1)};
  }

  // The last piece comes first, as in the portable kernel.
  static DEVICE Piece piece_at(const Config& config, int index) {
    if (index < config.whole_tiles) return {config.shared_tiles + index, {0, config.steps}};
    const Range range = own_range(config);
    const int turn = static_cast<uint32>(index - config.whole_tiles) / clusters();
    const int stack = tile_of(config, range.end - 1) - turn, start = stack * config.steps;
    const int first = larger(range.begin - start, 0);
    return {stack, {first, smaller(range.end - start, config.steps) - first}};
  }
};

template <class Config>
DEVICE void hopper_stream_k(const Config& config) {
  using WorkTile = StreamKWorkTile<Config>;
  static_assert(CountsOnDevice<WorkTile, Config> && StoresPartialSums<WorkTile, Config>);
  run_schedule<WorkTile>(config);
}

}  // namespace ckprof
