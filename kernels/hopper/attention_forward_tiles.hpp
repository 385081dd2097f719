// The shared memory and the work tiles of attention's forward pass on Hopper.
#pragma once

#include "hopper/attention_tile_map.hpp"
#include "hopper/attention_tiles.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

template <class Config>
struct ForwardLayout {
  using T = typename Config::Element;
  static constexpr int rows = Config::warpgroups * warpgroup_rows, waves = rows / wave_rows;
  using Queries = HeadTile<T, rows, Config::head>;
  using Keys = HeadTile<T, Config::block_keys, Config::head>;
  using Values = HeadTile<T, Config::block_keys, Config::head_v>;
  using QueryRing = StageRing<Config::query_stages, Config::query_barriers, waves>;
  using KeyRing = StageRing<Config::stages, Config::key_barriers, waves, Config::cluster_blocks>;
  using Scheduler = AttentionScheduler<Config, Config::cluster_blocks>;
  using Staging = typename Config::Result::CTile;

  static_assert(Config::stages * larger(Keys::bytes, Values::bytes) <= Config::query_offset);
  static_assert(Config::query_offset + Config::query_stages * Queries::bytes <= Staging::offset);
  static_assert(Staging::offset + Staging::buffers * rows * Staging::chunk_columns * sizeof(T) <=
                Config::key_barriers);
  static_assert(Config::key_barriers + Config::stages * stage_barrier_bytes <=
                Config::query_barriers);
  static_assert(Config::query_barriers + Config::query_stages * stage_barrier_bytes <=
                Config::shared_bytes);

  static DEVICE int query_address(int stage) {
    return Config::query_offset + stage * Queries::bytes;
  }
  static DEVICE int key_address(int stage) { return stage * larger(Keys::bytes, Values::bytes); }
  static DEVICE int rank() { return static_cast<uint32>(block_index()) % Config::cluster_blocks; }
};

// One tile of queries, or one split-KV slice of it. Its rows interleave `Config::packed_heads`
// heads that share their keys, of which the first `Config::tile_heads` exist.
template <class Config>
struct ForwardWorkTile {
  using Layout = ForwardLayout<Config>;
  static constexpr int block_queries = Layout::rows / Config::packed_heads;
  static constexpr int block_keys = Config::block_keys;

  Sequence<Config> sequence;
  int index, head, first_query, slice = 0;
  // The tiles of keys. There is at least one, and a whole cluster has the same. The first and the
  // last are visited, but a tile map may hide some between them.
  typename Sequence<Config>::Tiles tiles;

  DEVICE bool fetch(typename Layout::Scheduler& scheduler, const Config& config) {
    constexpr int cluster_queries = Config::cluster_blocks * block_queries;
    do {
      if (!scheduler.pop()) return false;
      sequence = Sequence<Config>(config, scheduler.sequence);
      first_query = scheduler.tile * cluster_queries;
    } while (first_query >= sequence.queries);
    tiles = sequence.key_tiles({first_query, first_query + cluster_queries}, block_keys);
    tiles.end = larger(tiles.end, 1);
    first_query += Layout::rank() * block_queries;
    index = scheduler.sequence;
    head = scheduler.head;
    if constexpr (present<decltype(config.split)>) take_slice(config.split.slices);
    head *= Config::tile_heads;
    if constexpr (MaskRows<Config>::has_map) trim(mask_rows(config));
    return true;
  }

  DEVICE int first_key(int tile) const { return tiles.start_of(tile * block_keys); }

  DEVICE VisibleTile tile_after(const Config& config, int tile) const {
    return mask_rows(config).template next_visible<block_keys>(tiles, tile + 1);
  }

  DEVICE int query_of(uint32 row) const { return first_query + row / Config::packed_heads; }

  // A row whose head does not exist repeats the last head, and is never stored.
  DEVICE int head_of(uint32 row) const {
    return head + smaller<int>(row % Config::packed_heads, Config::tile_heads - 1);
  }

  DEVICE bool has_row(uint32 row) const {
    return query_of(row) < sequence.queries && row % Config::packed_heads < Config::tile_heads;
  }

  DEVICE MaskRows<Config> mask_rows(const Config& config) const {
    return {config, index, head, static_cast<uint32>(first_query)};
  }

  template <class Map>
  DEVICE MappedRows query_rows(const Map& map) const {
    return {map, sequence.batch, head, sequence.first_query, sequence.queries};
  }

  // The rows of K or V that belong to the sequence, or to the page that holds `key`. A page or a
  // cache index that is out of range gets no rows, so that it reads as zeros.
  template <class Map>
  DEVICE MappedRows key_rows(const Config& config, const Map& map, int key = 0) const {
    int key_head = head, entry = sequence.batch, rows = sequence.keys;
    divmod(key_head, config.heads_per_key);
    if constexpr (present<decltype(config.pages)>) {
      const auto& pages = config.pages;
      int page = key;
      rows = smaller(rows - (key - divmod(page, pages.size)), pages.size.value);
      entry =
          load_global<1>(pages.table, int64{index} * pages.per_sequence + page, rows > 0).get(0);
    } else if constexpr (present<decltype(config.cache_entries)>) {
      entry = load_global<1>(config.cache_entries, index, true).get(0);
    }
    if constexpr (present<decltype(config.cache_size)>) {
      if (rows < 0 || !inside(entry, config.cache_size)) entry = rows = 0;
    }
    return {map, entry, key_head, sequence.first_key, rows};
  }

 private:
  // An empty slice takes the tile past the last key, which is wholly masked.
  template <class Slices>
  DEVICE void take_slice(const Slices& slices) {
    slice = divmod(head, slices);
    const StepRange steps = slice_of(tiles.end - tiles.first, slice, slices.value);
    tiles.first = steps.count ? tiles.first + steps.first : ceil_div(sequence.keys, block_keys);
    tiles.end = tiles.first + larger(steps.count, 1);
  }

  DEVICE void trim(const MaskRows<Config>& rows) {
    tiles.first =
        smaller(rows.template next_visible<block_keys>(tiles, tiles.first).tile, tiles.end - 1);
    NO_UNROLL while (tiles.end > tiles.first + 1 &&
                     !(rows.flags(first_key(tiles.end - 1)) & visible_flag)) {
      --tiles.end;
    }
  }
};

}  // namespace ckprof
