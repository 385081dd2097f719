// The frame of the direct kernels. A block owns a slab of channels, whose weights stay in its
// registers, and streams tiles of cells past them. A tile's dy is loaded once, with its halo, and
// yields all stride phases of dx.
//
// Besides its arithmetic (stencil.hpp), a core says which patches of a round are its own: it reads
// for `reader_slot()`, from `source_channel()` on, and holds the results of `writer_slot(i)` for
// each i below `writers`, from `result_channel()` on.
#pragma once

#include "conv/box.hpp"
#include "conv/stencil.hpp"
#include "tile/epilogue.hpp"
#include "tile/pipeline.hpp"

namespace ckprof {

// The tiles of one block: every `step`-th, so that neighbours are worked on at the same time and
// find each other's halo in the cache.
template <class Config>
struct TileWalk {
  int slab, tile, step;

  static DEVICE TileWalk first() {
    int tile = block_index();
    const int slab = take(tile, Config::slabs);
    return {slab, tile, block_count() / Config::slabs};
  }

  DEVICE Point next_cell() {
    int rest = tile;
    tile += step;
    const int x = take(rest, Config::Width::tiles) * Config::Width::tile;
    const int y = take(rest, Config::Height::tiles) * Config::Height::tile;
    const int z = take(rest, Config::Depth::tiles) * Config::Depth::tile;
    return {rest * Config::Source::images, z, y, x};
  }
};

template <class Config>
struct HaloLoader {
  using Shape = typename Config::Source;
  using Source = Box<Config, Shape>;
  static constexpr int copies = 0;

  const Config& config;
  TileWalk<Config> walk;
  Vector<typename Config::Element, Shape::vector> held[Source::passes];

  DEVICE void fetch(int stage) {
    const Point corner = walk.next_cell() + Point{0, Config::Depth::nearest,
                                                  Config::Height::nearest, Config::Width::nearest};
    Source::for_each_vector([&](int pass, const Point& point, int channel) INLINE_LAMBDA {
      const auto place =
          Source::locate(corner, point, walk.slab * Shape::channels + channel, config.images);
      if constexpr (is_async<Config>) {
        copy_async<Shape::vector>(stage * Config::stage_bytes + Source::address(point, channel),
                                  config.dy, place.offset, place.valid);
      } else {
        held[pass] = load_global<Shape::vector>(config.dy, place.offset, place.valid);
      }
    });
  }

  DEVICE void deposit(int stage) const {
    // Pixels that are read 8 bytes at a time are aligned to no more.
    constexpr int alignment = Shape::pixel_bytes & -Shape::pixel_bytes;
    constexpr int piece = smaller<int>(Shape::vector, alignment / sizeof(typename Config::Element));
    Source::for_each_vector([&](int pass, const Point& point, int channel) INLINE_LAMBDA {
      UNROLL for (int i = 0; i < Shape::vector; i += piece) {
        store_shared(stage * Config::stage_bytes + Source::address(point, channel + i),
                     slice<piece>(held[pass], i));
      }
    });
  }
};

template <class Config, class Core>
class HaloConsumer {
  using T = typename Config::Element;
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;
  using Shape = typename Config::Result;
  using Result = Box<Config, Shape>;
  static constexpr bool staged = is_same<typename Config::Epilogue, epilogue::shuffle>;
  static constexpr int staging = Config::stages * Config::stage_bytes;

 public:
  DEVICE HaloConsumer(const Config& config, const TileWalk<Config>& walk)
      : config_(config), walk_(walk), core_(config, walk.slab) {}

  DEVICE void publish() {}
  DEVICE void start(int) {}

  DEVICE void finish(int stage) {
    const Point corner = position_of(walk_.next_cell());
    NO_UNROLL for (int first = 0; first < Config::patches; first += Config::slots) {
      if (first + core_.first_slot() < Config::patches) compute_round(stage, first, corner);
    }
    if constexpr (staged) {
      block_sync();
      Result::for_each_vector([&](int, const Point& point, int channel) INLINE_LAMBDA {
        const int address = staging + Result::address(point, channel);
        write(corner, point, channel, load_shared<T, Shape::vector>(address), true);
      });
    }
  }

 private:
  static DEVICE Point cell_of(int patch) {
    const int x = take(patch, Width::tile / Width::patch) * Width::patch;
    const int y = take(patch, Height::tile / Height::patch) * Height::patch;
    const int z = take(patch, Depth::tile);
    return {Shape::images == 1 ? 0 : patch, z, y, x};
  }

  static DEVICE Point position_of(const Point& cell) {
    return {cell.image, cell.z * Depth::stride, cell.y * Height::stride, cell.x * Width::stride};
  }

  DEVICE void compute_round(int stage, int first, const Point& corner) const {
    constexpr int piece = Config::result_piece;
    // Slots past the last patch repeat it, and store nothing.
    const Point read = cell_of(smaller(first + core_.reader_slot(), Config::patches - 1));
    const int address = stage * Config::stage_bytes +
                        Box<Config, typename Config::Source>::address(read, core_.source_channel());
    apply_stencil<Config>(core_, address, [&](int z, int y, int x, const auto& sum) INLINE_LAMBDA {
      UNROLL for (int writer = 0; writer < Core::writers; ++writer) {
        const int patch = first + core_.writer_slot(writer);
        const Point point = position_of(cell_of(patch)) + Point{0, z, y, x};
        const auto values = round_to<T>(core_.results(sum, writer));
        UNROLL for (int i = 0; i < values.size; i += piece) {
          const int channel = core_.result_channel() + i;
          const bool wanted = patch < Config::patches && core_.has_channel(i);
          if constexpr (!staged) {
            write(corner, point, channel, slice<piece>(values, i), wanted);
          } else if (wanted) {
            store_shared(staging + Result::address(point, channel), slice<piece>(values, i));
          }
        }
      }
    });
  }

  template <class Values>
  DEVICE void write(const Point& corner, const Point& point, int channel, const Values& values,
                    bool wanted) const {
    const auto place =
        Result::locate(corner, point, walk_.slab * Shape::channels + channel, config_.images);
    store_global(config_.dx, place.offset, values, place.valid & wanted);
  }

  const Config& config_;
  TileWalk<Config> walk_;
  const Core core_;
};

template <class Core, class Config>
DEVICE void halo_block(const Config& config) {
  const auto walk = TileWalk<Config>::first();
  HaloLoader<Config> loader{config, walk};
  Pipeline<Config, HaloLoader<Config>> pipeline(loader,
                                                ceil_div(config.tiles - walk.tile, walk.step));
  HaloConsumer<Config, Core> consumer(config, walk);
  pipeline.run(consumer);
}

}  // namespace ckprof
