// The frame of the direct kernels for backward weight. Tiles of x (the sources, with their halo)
// and of dy (the results) stream past a slab's dw, which stays in registers for the block's whole
// life. Each block then writes one fp32 copy of that slab for `sum_slices`.
//
// A core works for `slots` patches of a round from `first_slot()` on, and holds the sums of one
// `share()` of the taps: a plane of the filter, or one row of it. `read_sources` and `read_results`
// take a function that gives the address for each of those patches.
//
// Cells past the end of dy, and slots past the last patch, hold zeros that meet real values of x.
// A copy may therefore need repair; see tile/nan_repair.hpp.
#pragma once

#include "conv/definition.hpp"
#include "conv/direct_bundle.hpp"
#include "conv/halo_tiles.hpp"
#include "tile/epilogue.hpp"

namespace ckprof {

template <class Config>
inline constexpr int row_shares = Config::Height::filter / Config::Rows::filter;
template <class Config>
inline constexpr int tap_shares = Config::Depth::filter * row_shares<Config>;

template <class Config>
DEVICE int offset_in_copies(int slice, int row, int position) {
  return (slice * Config::weight_rows + row) * Config::row_weights + position;
}

template <class Config, class Core>
class GradientConsumer {
  using Source = Box<Config, typename Config::Source>;
  using Result = Box<Config, typename Config::Result>;
  static constexpr int slab_rows = Config::slab_rows;
  static constexpr int copy_bytes = slab_rows * Config::copy_row_bytes;

 public:
  DEVICE void publish() {}
  DEVICE void start(int) {}

  DEVICE void finish(int stage) {
    NO_UNROLL for (int first = core_.first_slot(); first < Config::patches;
                   first += Config::slots) {
      compute_round(stage * Config::stage_bytes, first);
    }
  }

  // Cores that worked on different patches add up in shared memory, `copies` at a time and in a
  // fixed order. Returns whether this thread stored a sum that is not finite.
  DEVICE bool store(const Config& config, int slab, int slice) const {
    constexpr int teams = Config::slots / Core::slots;
    int round = core_.first_slot() / Core::slots;
    const bool has_sums = round < teams;
    const int copy = divmod(round, Config::copies);
    block_sync();
    if (has_sums && round == 0) store_to_shared<false>(copy);
    NO_UNROLL for (int turn = 1; turn < ceil_div(teams, Config::copies); ++turn) {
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
    // Slots past the last patch repeat it, and the core drops their results.
    const auto cell = [&](int slot) INLINE_LAMBDA {
      return cell_of<Config>(smaller(first + slot, Config::patches - 1));
    };
    int tap_z = core_.share();
    const int tap_y = divmod(tap_z, row_shares<Config>);
    const Point shift{0, linked_source<typename Config::Depth>(0, tap_z).offset,
                      linked_source<typename Config::Height>(0, tap_y).offset, 0};
    // A row of results is read for the first row of sources that needs it.
    typename Core::Results results[Config::Rows::patch][columns];
    const auto read_results = [&](int y, int tap) INLINE_LAMBDA {
      if (tap > 0) return;
      UNROLL for (int x = 0; x < columns; ++x) {
        const int offset = Config::source_bytes + Result::address({0, 0, y, x});
        const auto address_of = [&](int slot) INLINE_LAMBDA {
          return address + Result::address(cell(slot)) + offset;
        };
        results[y][x] = core_.read_results(address_of, Config::patches - first);
      }
    };
    for_each_product<Config, 0>(
        [&](auto row) INLINE_LAMBDA {
          for_each_link<typename Config::Rows, decltype(row)::value, 0>(read_results);
        },
        [&](int offset) INLINE_LAMBDA {
          return core_.read_sources([&](int slot) INLINE_LAMBDA {
            return address + Source::address(first_source<Config>(cell(slot)) + shift) + offset;
          });
        },
        [&](int y, int x, int tap, const auto& sources)
            INLINE_LAMBDA { core_.accumulate(tap, results[y][x], sources); });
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
    core_.for_each_sum([&](const Link& link, auto sums) INLINE_LAMBDA {
      if (!link.valid) return;
      const int address = address_of(copy, link.row, link.position);
      if constexpr (adds) add(sums, address);
      store_shared(address, sums);
    });
  }

  Core core_;
};

// What the block's tiles add to one weight, by the definition.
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

template <class Core, class Config>
DEVICE void gradient_block(const Config& config) {
  const auto iterator = TileIterator<Config>::first();
  HaloLoader<Config, true> loader{config, iterator};
  Pipeline<Config, decltype(loader)> pipeline(loader, iterator.remaining(config.tiles));
  GradientConsumer<Config, Core> consumer;
  pipeline.run(consumer);
  const bool needs_repair = consumer.store(config, iterator.slab, iterator.tile);
  if (in_any_thread(needs_repair)) repair_copy(config, iterator.slab, iterator.tile);
}

}  // namespace ckprof
