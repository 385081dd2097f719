// The tile map of a mask: a launch that reads the mask once, ahead of attention's main kernel, and
// notes what each tile of scores needs. All the heads that share the mask then skip the tiles that
// it hides, and do not read it where it changes nothing.
//
// A boolean mask is also packed to one bit for each score, in the order of the registers that hold
// the scores. The main kernel then never sees how the mask's rows are aligned.
//
// Rows and columns are those of the scores: queries by keys forward, and keys by queries backward.
#pragma once

#include "attention/scoring.hpp"

#include "arch/hopper_async.hpp"

namespace ckprof {

inline constexpr int visible_flag = 1, biased_flag = 2;

// The four lanes that hold a row of wgmma's accumulator each have one word of its bits.
inline constexpr int words_per_row = 4;

// The bit of a lane's i-th score in a block of eight columns.
DEVICE constexpr int mask_bit(int block, int i) { return block % 4 * 8 + block / 4 * 2 + i; }

// Each of four lanes has the bits of 32 consecutive columns. Returns this lane's bits by
// `mask_bit`.
DEVICE uint32 in_accumulator_order(uint32 consecutive) {
  const int lane = lane_index(), member = lane % words_per_row;
  uint32 word = 0;
  UNROLL for (int source = 0; source < words_per_row; ++source) {
    const uint32 bits = from_lane(consecutive, lane - member + source);
    word |= (bits >> 2 * member & 0x03030303) << 2 * source;
  }
  return word;
}

// A block maps one tile, and a thread reads 32 columns of a row at a time.
template <class Config>
DEVICE void map_tiles(const Config& config) {
  using Map = typename Config::TileMap;
  constexpr bool of_keys = Config::rows_are_keys;
  constexpr int words = Map::rows * words_per_row, vector = Config::vector;
  static_assert(Map::columns <= 32 * words_per_row && (!of_keys || vector == 1));
  int batch = block_index();
  const int first_column = divmod(batch, config.column_tiles) * Map::columns;
  const int first_row = divmod(batch, config.row_tiles) * Map::rows;
  const int head = divmod(batch, config.heads);

  bool any_visible = false, any_biased = false;
  NO_UNROLL for (int first_word = 0; first_word < words; first_word += Config::threads) {
    const int word = first_word + thread_index();
    const int row = first_row + word / words_per_row, start = word % words_per_row * 32;
    uint32 visible = 0;
    UNROLL for (int i = 0; i < 32; i += vector) {
      const int column = first_column + start + i;
      const int query = of_keys ? column : row, key = of_keys ? row : column;
      const bool exists =
          word < words && start + i < Map::columns && query < config.queries && key < config.keys;
      const int64 offset = row_offset(config.matrix, batch, head, query) + key;
      const auto bias = load_bias<vector>(config.matrix.data, offset, exists);
      UNROLL for (int j = 0; j < vector; ++j) {
        visible |= uint32{exists && bias.get(j) != -infinity} << (i + j);
        any_biased |= exists && bias.get(j) != 0;
      }
    }
    any_visible |= visible != 0;
    if constexpr (present<decltype(config.tile_map.bits)>) {
      const Vector<uint32, 1> bits = {{in_accumulator_order(visible)}};
      store_global(config.tile_map.bits, int64{block_index()} * words + word,
                   bit_cast<Vector<int32, 1>>(bits), word < words);
    }
  }

  const int of_wave =
      in_any_lane(any_visible) * visible_flag | in_any_lane(any_biased) * biased_flag;
  const int slot = 4 * wave_index();
  if (lane_index() == 0) store_shared(slot, Vector<int32, 1>{{of_wave}});
  block_sync();
  if (thread_index() > 0) return;
  Vector<int32, 1> flags{};
  UNROLL for (int wave = 0; wave < Config::threads / Target::wave_size; ++wave) {
    flags.words[0] |= load_shared<int32, 1>(4 * wave).get(0);
  }
  store_global(config.tile_map.flags, block_index(), flags, true);
}

// A tile of scores that the mask does not hide.
struct VisibleTile {
  int tile;
  bool is_biased;  // False if the mask changes none of its scores.
};

// The rows of the mask that belong to one work tile and head. Without a map, every tile has both
// flags.
template <class Config>
struct MaskRows {
  static constexpr bool has_map = present<decltype(Config::tile_map)>;

  const Config& config;
  int sequence, head;
  uint32 first_row;

  DEVICE int slot(uint32 first_column) const {
    const auto& map = config.tile_map;
    return sequence * map.batch_stride + head * map.head_stride +
           first_row / map.rows * map.row_stride + first_column / map.columns * map.column_stride;
  }

  DEVICE int flags(int first_column) const {
    if constexpr (has_map) {
      const auto& map = config.tile_map;
      return load_global<1>(map.flags, slot(first_column), first_column < map.length).get(0);
    } else {
      return visible_flag | biased_flag;
    }
  }

  // Returns the first of `tiles` from `tile` on that the mask does not hide, or their end.
  template <int columns, class Tiles>
  DEVICE VisibleTile next_visible(const Tiles& tiles, int tile) const {
    if constexpr (has_map) {
      NO_UNROLL for (; tile < tiles.end; ++tile) {
        const int found = flags(tiles.start_of(tile * columns));
        if (found & visible_flag) return {tile, (found & biased_flag) != 0};
      }
    }
    return {tile, true};
  }
};

}  // namespace ckprof
