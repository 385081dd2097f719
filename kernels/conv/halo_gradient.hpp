// The main loop of the direct and depthwise kernels for backward weight; halo_tiles.hpp defines the
// words. A block keeps its slab of dw in registers while it goes through tiles of x (the sources)
// and dy (the results). At the end it writes one fp32 copy of that slab, and a second launch adds
// the copies. A micro-kernel (direct_gradient.hpp or depthwise_gradient.hpp) does the arithmetic.
//
// Shared memory holds the stages of the pipeline. After the last tile it holds `copies` copies of
// the slab instead, in which the block adds up the sums of its threads.
//
// Cells past the end of dy, and slots past the last patch, hold zeros that are multiplied by real
// values of x. A copy may therefore need the repair of tile/nan_repair.hpp.
#pragma once

#include "conv/definition.hpp"
#include "conv/halo_tiles.hpp"
#include "conv/halo_weights.hpp"
#include "tile/epilogue.hpp"

namespace ckprof {

// Threads divide the filter among themselves. A part is one plane of it, or one row of a plane.
template <class Config>
inline constexpr int row_parts = Config::Height::filter / Config::Rows::filter;
template <class Config>
inline constexpr int filter_parts = Config::Depth::filter * row_parts<Config>;

template <class Config>
DEVICE int offset_in_copies(int slice, int row, int position) {
  return (slice * Config::weight_rows + row) * Config::row_weights + position;
}

template <class Micro>
concept IsGradientMicroKernel = requires(Micro micro, int i, int (&address_of)(int slot)) {
  // The thread works on `slots` slots from the first on, and on one part of the filter.
  int{micro.first_slot() + Micro::slots + micro.filter_part()};
  // `address_of` gives the address in shared memory for each of those slots.
  micro.accumulate(i, micro.read_results(address_of, i), micro.read_sources(address_of));
};

template <class Config, IsGradientMicroKernel Micro>
class GradientConsumer {
  using Source = Box<Config, typename Config::Source>;
  using Result = Box<Config, typename Config::Result>;
  static constexpr int slab_rows = Config::slab_rows;
  static constexpr int copy_bytes = slab_rows * Config::copy_row_bytes;
  static_assert(Config::copies * copy_bytes <= Config::shared_bytes);

 public:
  DEVICE void publish() {}
  DEVICE void start(int) {}

  DEVICE void finish(int stage) {
    NO_UNROLL for (int first = micro_.first_slot(); first < Config::patches;
                   first += Config::slots) {
      compute_round(stage * Config::stage_bytes, first);
    }
  }

  // Threads that worked on different slots hold partial sums of the same weights. They add them in
  // shared memory, `copies` at a time and in a fixed order. Returns whether this thread stored a
  // sum that is not finite.
  DEVICE bool store(const Config& config, int slab, int slice) const {
    constexpr int partials = Config::slots / Micro::slots;
    int round = micro_.first_slot() / Micro::slots;
    const bool has_sums = round < partials;
    const int copy = divmod(round, Config::copies);
    block_sync();
    if (has_sums && round == 0) store_to_shared<false>(copy);
    NO_UNROLL for (int turn = 1; turn < ceil_div(partials, Config::copies); ++turn) {
      block_sync();
      if (has_sums && round == turn) store_to_shared<true>(copy);
    }
    block_sync();

    constexpr int vector = Config::copy_vector, vectors = slab_rows * Config::row_weights / vector;
    NonFiniteDetector detector;
    _Pragma("unroll 4") for (int index = thread_index(); index < vectors;
                             index += Config::threads) {
      int row = index;
      const int position = divmod(row, Config::row_weights / vector) * vector;
      Vector<float, vector> total{};
      UNROLL for (int i = 0; i < Config::copies; ++i) add(total, address_of(i, row, position));
      detector.see(total);
      row += slab * slab_rows;
      store_global(config.partials, offset_in_copies<Config>(slice, row, position), total,
                   row < Config::weight_rows);
    }
    return detector.saw_non_finite();
  }

 private:
  DEVICE void compute_round(int address, int first) {
    constexpr int columns = Config::Columns::patch;
    // Slots past the last patch repeat it, and the micro-kernel sets their results to zero.
    const auto cell = [&](int slot) INLINE_LAMBDA {
      return cell_of<Config>(smaller(first + slot, Config::patches - 1));
    };
    int tap_z = micro_.filter_part();
    const int tap_y = divmod(tap_z, row_parts<Config>);
    const Point shift{0, linked_source<typename Config::Depth>(0, tap_z).offset,
                      linked_source<typename Config::Height>(0, tap_y).offset, 0};
    // A row of results is read for the first row of sources that needs it.
    typename Micro::Results results[Config::Rows::patch][columns];
    const auto read_results = [&](int y, int tap) INLINE_LAMBDA {
      if (tap > 0) return;
      UNROLL for (int x = 0; x < columns; ++x) {
        const int offset = Config::source_bytes + Result::address({0, 0, y, x});
        const auto address_of = [&](int slot) INLINE_LAMBDA {
          return address + Result::address(cell(slot)) + offset;
        };
        results[y][x] = micro_.read_results(address_of, Config::patches - first);
      }
    };
    for_each_product<Config, 0>(
        [&](auto row) INLINE_LAMBDA {
          for_each_link<typename Config::Rows, decltype(row)::value, 0>(read_results);
        },
        [&](int offset) INLINE_LAMBDA {
          return micro_.read_sources([&](int slot) INLINE_LAMBDA {
            return address + Source::address(first_source<Config>(cell(slot)) + shift) + offset;
          });
        },
        [&](int y, int x, int tap, const auto& sources)
            INLINE_LAMBDA { micro_.accumulate(tap, results[y][x], sources); });
  }

  static DEVICE int address_of(int copy, int row, int position) {
    return copy * copy_bytes + row * Config::copy_row_bytes + position * int{sizeof(float)};
  }

  template <int count>
  static DEVICE void add(Vector<float, count>& total, int address) {
    const auto part = load_shared<float, count>(address);
    UNROLL for (int i = 0; i < count; ++i) total.words[i] += part.words[i];
  }

  template <bool adds>
  DEVICE void store_to_shared(int copy) const {
    micro_.for_each_sum([&](const WeightIndex& weight, auto sums) INLINE_LAMBDA {
      if (!weight.valid) return;
      const int address = address_of(copy, weight.row, weight.position);
      if constexpr (adds) add(sums, address);
      store_shared(address, sums);
    });
  }

  Micro micro_;
};

// Returns what the block's tiles add to one weight, computed from the definition.
template <class Config>
DEVICE float gradient_of_tiles(const Config& config, int row, int position) {
  using Shape = typename Config::Result;
  float sum = 0;
  NO_UNROLL for (auto iterator = TileIterator<Config>::first();
                 iterator.tile < config.tiles && !is_nan(sum);) {
    const Point corner = iterator.next_cell();
    constexpr int runs = Shape::images * Shape::depth * Shape::height;
    NO_UNROLL for (int run = 0; run < runs && !is_nan(sum); ++run) {
      int rest = run;
      const int y = divmod(rest, Shape::height);
      const int z = divmod(rest, Shape::depth);
      const Point first = corner + Point{rest, z, y, 0};
      sum += Definition<Config>(config).gradient_of_run(first, Shape::width, row, position);
    }
  }
  return sum;
}

template <class Config>
DEVICE void repair_copy(const Config& config, int slab, int slice) {
  revisit_results<Config>(Config::slab_rows * Config::row_weights, [&](int row) INLINE_LAMBDA {
    const int position = divmod(row, Config::row_weights);
    row += slab * Config::slab_rows;
    const int offset = offset_in_copies<Config>(slice, row, position);
    if (!is_nan(load_float(config.partials, offset, row < Config::weight_rows))) return;
    const Vector<float, 1> sum{{gradient_of_tiles(config, row, position)}};
    store_global(config.partials, offset, sum, true);
  });
}

template <IsGradientMicroKernel Micro, class Config>
DEVICE void gradient_block(const Config& config) {
  const auto iterator = TileIterator<Config>::first();
  HaloLoader<Config, true> loader{config, iterator};
  Pipeline<Config, decltype(loader)> pipeline(loader, iterator.remaining(config.tiles));
  GradientConsumer<Config, Micro> consumer;
  pipeline.run(consumer);
  const bool needs_repair = consumer.store(config, iterator.slab, iterator.tile);
  if (in_any_thread(needs_repair)) repair_copy(config, iterator.slab, iterator.tile);
}

}  // namespace ckprof
