// Scaled GEMM on instructions that read packed numbers and their E8M0 scales themselves. Both
// operands stay bytes, in shared memory and in registers.
#pragma once

#include "gemm/tiled.hpp"
#include "scaled_gemm/scales.hpp"
#include "scaled_gemm/views.hpp"

namespace ckprof {

// The config under which a tile copy counts an operand's bytes.
template <class Config, class Stored>
struct InBytes {
  using Element = Stored;
  using Pipeline = typename Config::Pipeline;
  static constexpr int block_k = Config::block_k * bits_of<Stored> / 8;
  static constexpr int threads = Config::threads, stage_bytes = Config::stage_bytes;
};

template <class Config, class Operand, class View>
struct ByteOperand {
  using Stored = typename decltype(View::tensor)::Element;
  using Bytes = InBytes<Config, Stored>;
  using Loader = OperandLoader<Bytes, Operand, View>;
  using Layout = typename Accumulator<Config>::Layout;
  static constexpr int bits = bits_of<Stored>;

  static DEVICE Loader loader(const View& view, int first_step, int k) {
    const int length = int64{k} * bits / 8;
    return Loader(view, {first_step * Bytes::block_k, length});
  }

  // Reads a lane's fragment. An 8-bit type lies in the atom's runs, and a narrower one in one run.
  static DEVICE ScaledOperand read(int stage, int line, int first_k, float scale) {
    constexpr int runs = bits == 8 ? Layout::left_runs : 1, run = Layout::k_per_lane / runs;
    constexpr int run_bytes = run * bits / 8, piece = run_bytes & -run_bytes;
    Vector<Stored, 32> bytes{};
    UNROLL for (int i = 0; i < runs * run_bytes; i += piece) {
      const int k = first_k + Layout::template operand_k<runs>(lane_index(), i / run_bytes * run);
      const int address =
          OperandTile<Bytes, Operand>::address_of(line, k / 8 * bits + i % run_bytes);
      insert(bytes, i, load_shared<Stored, piece>(stage * Config::stage_bytes + address));
    }
    ScaledOperand operand{.scale = float_to_byte<e8m0>(scale).bits};
    UNROLL for (int i = 0; i < 8; ++i) operand.words[i] = bytes.words[i];
    return operand;
  }
};

template <class A, class B>
struct ByteLoader {
  static constexpr int copies = A::Loader::copies + B::Loader::copies;

  typename A::Loader a;
  typename B::Loader b;

  DEVICE void fetch(int stage) {
    a.fetch(stage);
    b.fetch(stage);
  }

  DEVICE void store_to_shared(int stage) const {
    a.store_to_shared(stage);
    b.store_to_shared(stage);
  }
};

template <class Config, class A, class B>
struct ScaledMultiplier {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  using Scales = StepScales<Config>;
  static_assert(Layout::swapped && Config::scale_group == Layout::k_per_lane);

  Scales scales;
  Sums& total;

  DEVICE void publish() { scales.publish(); }
  DEVICE void start(int) { scales.start(); }

  DEVICE void finish(int stage) {
    const int line = Layout::lane_row(lane_index());
    UNROLL for (int k = 0; k < Config::block_k; k += Layout::depth) {
      const int group = k / Config::scale_group + Layout::lane_group(lane_index());
      ScaledOperand right[Sums::column_repeats];
      UNROLL for (int across = 0; across < Sums::column_repeats; ++across) {
        const int column = total.first_column() + across * Layout::columns + line;
        const float scale = Scales::B::template read<1>(scales.slot, group, column).get(0);
        right[across] = B::read(stage, column, k, scale);
      }
      UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
        const int row = total.first_row(down) + line;
        const float scale = Scales::A::template read<1>(scales.slot, group, row).get(0);
        const ScaledOperand left = A::read(stage, row, k, scale);
        UNROLL for (int across = 0; across < Sums::column_repeats; ++across) {
          multiply_add_scaled<NumberOf<typename B::Stored>, NumberOf<typename A::Stored>>(
              typename Config::Atom::Instruction{}, right[across], left, total.sums[down][across]);
        }
      }
      schedule_barrier();
    }
  }
};

template <class Config>
DEVICE void microscaled_gemm(const Config& config) {
  for_each_piece(config, [](const ProductTile<Config>& tile, StepRange steps) INLINE_LAMBDA {
    const auto a = view_of_a<true>(tile);
    const auto b = view_of_b<true>(tile);
    using A = ByteOperand<Config, typename Config::ATile, Plain<decltype(a)>>;
    using B = ByteOperand<Config, typename Config::BTile, Plain<decltype(b)>>;
    ByteLoader<A, B> loader{A::loader(a, steps.first, tile.product.k),
                            B::loader(b, steps.first, tile.product.k)};
    Pipeline<Config, ByteLoader<A, B>> pipeline(loader, steps.count);
    Accumulator<Config> total;
    ScaledMultiplier<Config, A, B> multiplier{{tile, steps.first * Config::block_k}, total};
    pipeline.run(multiplier);
    apply_last_scales(tile, total);
    return total;
  });
}

}  // namespace ckprof
