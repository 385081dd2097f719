// The frame of the direct kernels for forward and backward data. A slab's weights stay in its
// block, and tiles stream past them. A tile's sources are loaded once, with their halo.
//
// Besides its arithmetic (stencil.hpp), a core says which patches of a round are its own: it reads
// for `reader_slot()`, from `source_channel()` on, and holds the results of `writer_slot(i)` for
// each i below `writers`, `result_channels` of them from `result_channel()` on.
//
// Results may need repair (tile/nan_repair.hpp). A core finds that out from whichever is cheaper to
// look at: it has `doubts_sums(sums)`, for those of one turn, and `doubts_weights()`.
#pragma once

#include "conv/definition.hpp"
#include "conv/halo_tiles.hpp"
#include "conv/stencil.hpp"
#include "tile/epilogue.hpp"
#include "tile/fusion.hpp"

namespace ckprof {

template <class Config, class Core>
class HaloConsumer {
  using T = typename Config::Element;
  using Shape = typename Config::Result;
  using Source = Box<Config, typename Config::Source>;
  using Result = Box<Config, Shape>;
  static constexpr bool staged = is_same<typename Config::Epilogue, epilogue::shuffle>;
  static constexpr int piece = Config::result_piece;
  static constexpr int staging = Config::stages * Config::stage_bytes;

 public:
  DEVICE HaloConsumer(const Config& config, const TileIterator<Config>& iterator)
      : config_(config), iterator_(iterator), core_(config, iterator.slab) {
    vote().clear();
    if constexpr (Config::Fusion::tensors > 0) {
      const int first = iterator.slab * Shape::channels + core_.result_channel();
      UNROLL for (int i = 0; i < Core::result_channels; i += piece) {
        const bool exists = first + i < Shape::Whole::channels && core_.has_channel(i);
        insert(bias_.d0, i, load_global<piece>(config.bias, first + i, exists));
      }
    }
  }

  // After the last tile.
  DEVICE bool needs_repair() const {
    vote().cast(core_.doubts_weights());
    return vote().has_any();
  }

  DEVICE void publish() {}
  DEVICE void start(int) {}

  DEVICE void finish(int stage) {
    const Point corner = first_result<Config>(iterator_.next_cell());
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
  DEVICE void compute_round(int stage, int first, const Point& corner) const {
    // Slots past the last patch repeat it, and store nothing.
    const Point cell = cell_of<Config>(smaller(first + core_.reader_slot(), Config::patches - 1));
    const int address = stage * Config::stage_bytes +
                        Source::address(first_source<Config>(cell), core_.source_channel());
    const auto emit = [&](const Point& within, const auto& sum) INLINE_LAMBDA {
      UNROLL for (int writer = 0; writer < Core::writers; ++writer) {
        const int patch = first + core_.writer_slot(writer);
        const Point point = first_result<Config>(cell_of<Config>(patch)) + within;
        const auto values = fuse<T>(config_.fusion, core_.results(sum, writer), bias_);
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
    };
    // The vote is cast at once. With a flag in a register, ptxas would put off the look at the
    // sums, and keep those of all turns alive until then.
    const auto inspect = [&](const auto& sums)
                             INLINE_LAMBDA { vote().cast(core_.doubts_sums(sums)); };
    apply_stencil<Config>(core_, address, emit, inspect);
  }

  static DEVICE Vote vote() { return {Config::vote_address}; }

  template <class Values>
  DEVICE void write(const Point& corner, const Point& point, int channel, const Values& values,
                    bool wanted) const {
    const auto place =
        Result::locate(corner, point, iterator_.slab * Shape::channels + channel, config_.images);
    store_global(config_.result_tensor, place.offset, values, place.valid & wanted);
  }

  const Config& config_;
  TileIterator<Config> iterator_;
  const Core core_;
  Addends<T, Core::result_channels> bias_{};
};

template <class Config>
DEVICE void repair_tiles(const Config& config) {
  using Shape = typename Config::Result;
  constexpr int pixels = Shape::images * Shape::depth * Shape::height * Shape::width;
  NO_UNROLL for (auto iterator = TileIterator<Config>::first(); iterator.tile < config.tiles;) {
    const Point corner = first_result<Config>(iterator.next_cell());
    revisit_results<Config>(pixels * Shape::channels, [&](int rest) INLINE_LAMBDA {
      const int channel = iterator.slab * Shape::channels + divmod(rest, Shape::channels);
      const int x = divmod(rest, Shape::width);
      const int y = divmod(rest, Shape::height);
      const int z = divmod(rest, Shape::depth);
      Definition<Config>(config).repair(corner + Point{rest, z, y, x}, channel);
    });
  }
}

template <class Core, class Config>
DEVICE void halo_block(const Config& config) {
  const auto iterator = TileIterator<Config>::first();
  HaloLoader<Config, false> loader{config, iterator};
  Pipeline<Config, decltype(loader)> pipeline(loader, iterator.remaining(config.tiles));
  HaloConsumer<Config, Core> consumer(config, iterator);
  pipeline.run(consumer);
  if (consumer.needs_repair()) repair_tiles(config);
}

}  // namespace ckprof
