// The bias of attention on Hopper. Each consumer wave fetches the part that its own scores need,
// one step ahead, so the rings and their producers are the same as without a bias.
#pragma once

#include "hopper/attention_tile_map.hpp"
#include "hopper/attention_tiles.hpp"

namespace ckprof {

// Presents a wave's scores to `ScoreModifiers` as a `ScoreTile`.
template <class Result, int columns>
struct WaveScores {
  using Layout = typename Result::Layout;
  static constexpr int repeats = 1, groups = 4, run = 2, per_row = columns / groups;

  struct Rows {
    int wave;

    DEVICE int first_row(int) const { return wave * wave_rows; }
    DEVICE int first_column() const { return 0; }
  };

  WaveAccumulator<columns>& sums;

  static DEVICE int column(int i) { return i / run * 8 + lane_first_column() + i % run; }
  DEVICE float& at(int, int r, int i) { return sums[i / run].words[r * run + i % run]; }

  template <class Visit>
  static DEVICE void for_each_row(const Rows& rows, Visit visit) {
    UNROLL for (int r = 0; r < 2; ++r) visit(rows.first_row(0) + lane_row(r), 0, r);
  }
};

// The next three classes have the same members. `fetch` starts to load what one tile needs, and
// `apply` applies it to that tile's scores. Each call of `fetch` must follow the last `apply`.
// `packed_heads` rows of the scores share one row of the mask.

// Without a matrix there is nothing to load, but there may be ALiBi or a soft cap.
template <class Config>
struct ComputedBias {
  DEVICE void fetch(const MaskRows<Config>&, int, int, int, bool) {}

  template <class Modifiers, class Scores, class RowOf>
  DEVICE void apply(const Modifiers& modifiers, Scores scores, int first_column, RowOf row_of) {
    modifiers.apply_bias(scores, first_column, row_of);
  }
};

// A boolean mask arrives as the bits that `map_tiles` has packed.
template <class Config, int packed_heads>
class PackedMask {
 public:
  DEVICE void fetch(const MaskRows<Config>& rows, int wave, int first_column, int, bool is_biased) {
    const auto& map = rows.config.tile_map;
    hides_ = is_biased;
    UNROLL for (int r = 0; r < 2; ++r) {
      const uint32 in_block = wave * wave_rows + lane_row(r);
      const int row = rows.first_row % map.rows + in_block / packed_heads;
      const int64 first = int64{rows.slot(first_column)} * (map.rows * words_per_row);
      const int word = row * words_per_row + lane_index() % words_per_row;
      bits_[r] = load_global<1>(map.bits, first + word, hides_).get(0);
    }
  }

  template <class Modifiers, class Scores, class RowOf>
  DEVICE void apply(const Modifiers& modifiers, Scores scores, int first_column, RowOf row_of) {
    modifiers.apply_bias(scores, first_column, row_of);
    if (!hides_) return;
    UNROLL for (int r = 0; r < 2; ++r) {
      UNROLL for (int i = 0; i < Scores::per_row; ++i) {
        float& score = scores.at(0, r, i);
        score = bits_[r] >> mask_bit(i / 2, i % 2) & 1 ? score : -infinity;
      }
    }
  }

 private:
  uint32 bits_[2];
  bool hides_;
};

// An added bias is copied by cp.async into the wave's own buffer, which has one line for each
// query.
//
// The copies always move aligned chunks of 16 bytes. A line whose first key lies inside a chunk
// takes one more chunk, and is read with a shift. The matrix's rows therefore need no alignment,
// which TMA would demand. Keys past the end get whatever follows them, and are masked afterwards.
template <class Config, int packed_heads, int columns>
class StagedBias {
  using T = typename decltype(Config::Matrix::data)::Element;
  using Buffer = typename Config::BiasBuffer;
  static constexpr bool of_keys = Config::rows_are_keys;
  static constexpr int size = sizeof(T), chunk = widest<T>;
  static constexpr int lines = of_keys ? columns : wave_rows,
                       length = of_keys ? wave_rows : columns;
  static constexpr bool is_aligned = Buffer::alignment == chunk;
  static constexpr int chunks = length / chunk + !is_aligned, line_lanes = of_keys ? 2 : 4;
  static_assert(16 * chunks <= Buffer::line_bytes && lines * Buffer::line_bytes <= Buffer::bytes);

 public:
  DEVICE void fetch(const MaskRows<Config>& rows, int wave, int first_column, int queries,
                    bool is_biased) {
    adds_ = is_biased;
    if (!adds_) return;
    const auto& matrix = rows.config.matrix;
    const auto query_of = [&](uint32 line) INLINE_LAMBDA -> int {
      return of_keys ? first_column + line
                     : rows.first_row + (wave * wave_rows + line) / packed_heads;
    };
    const int first_key = of_keys ? rows.first_row + wave * wave_rows : first_column;
    const auto start_of = [&](int line) INLINE_LAMBDA {
      return row_offset(matrix, rows.sequence, rows.head, query_of(line)) + first_key;
    };
    const int buffer = Buffer::offset + wave * Buffer::bytes;
    wave_sync();
    UNROLL for (int first = 0; first < lines; first += Target::wave_size / line_lanes) {
      const int line = first + lane_index() / line_lanes;
      const bool exists = query_of(line) < queries;
      copy_line(buffer + line * Buffer::line_bytes, matrix.data,
                exists ? start_of(line) & -chunk : 0, exists);
    }
    commit_copies();

    // Lines that are eight apart have the same shift, so a lane needs only two addresses.
    UNROLL for (int which = 0; which < 2; ++which) {
      const int line = of_keys ? lane_first_column() + which : lane_row(which);
      const int shift = is_aligned ? 0 : start_of(line) & (chunk - 1);
      const int position = shift + (of_keys ? lane_row(0) : lane_first_column());
      addresses_[which] = buffer + line * Buffer::line_bytes + position * size;
    }
  }

  template <class Modifiers, class Scores, class RowOf>
  DEVICE void apply(const Modifiers& modifiers, Scores scores, int, RowOf) {
    if (!adds_) {
      UNROLL for (auto& four : scores.sums) {
        UNROLL for (float& score : four.words) score = modifiers.scaled(score);
      }
      return;
    }
    wait_copies<0, 0>();
    wave_sync();
    constexpr int run = of_keys ? 1 : smaller(Buffer::alignment, 2);
    UNROLL for (int i = 0; i < Scores::per_row; i += run) {
      UNROLL for (int r = 0; r < 2; ++r) {
        const int address = of_keys
                                ? addresses_[i % 2] + i / 2 * 8 * Buffer::line_bytes + 8 * r * size
                                : addresses_[r] + (i / 2 * 8 + i % 2) * size;
        const auto bias = widen(load_shared<T, run>(address));
        UNROLL for (int j = 0; j < run; ++j) {
          float& score = scores.at(0, r, i + j);
          score = modifiers.scaled(score) + bias.get(j);
        }
      }
    }
  }

 private:
  // A line that does not exist becomes zeros. Nothing is read past the end of the tensor.
  static DEVICE void copy_line(int address, const Global<T>& tensor, int64 first, bool exists) {
    const int64 most = chunks * chunk;
    const int left = exists ? larger<int64>(smaller(tensor.size - first, most), 0) : most;
    const int own = lane_index() % line_lanes;
    UNROLL for (int index = 0; index < chunks; index += line_lanes) {
      const int position = (index + own) * chunk;
      if (position + chunk <= left)
        copy_async<chunk>(address + position * size, tensor, first + position, exists);
    }
    if constexpr (!is_aligned) {
      NO_UNROLL for (int position = (left & -chunk) + own; position < left;
                     position += line_lanes) {
        store_shared(address + position * size, load_global<1>(tensor, first + position, true));
      }
    }
  }

  int addresses_[2];
  bool adds_;
};

template <class Config, int packed_heads, int columns>
using WaveBias = Conditional<
    Config::adds_bias, StagedBias<Config, packed_heads, columns>,
    Conditional<MaskRows<Config>::has_map, PackedMask<Config, packed_heads>, ComputedBias<Config>>>;

}  // namespace ckprof
