// The main loop of the direct and depthwise kernels for forward convolution and backward data;
// halo_tiles.hpp defines the words. A block loads the weights of its slab once, and then computes
// one tile after another. A micro-kernel (direct.hpp or depthwise.hpp) does the arithmetic.
//
// Shared memory holds the stages of source tiles, then one tile of results if the epilogue is
// `shuffle`, then any weights that stay there, and last the vote of tile/nan_repair.hpp. Weights on
// their way to registers borrow the stage that is filled last.
#pragma once

#include "conv/definition.hpp"
#include "conv/halo_tiles.hpp"
#include "conv/stencil.hpp"
#include "tile/epilogue.hpp"
#include "tile/fusion.hpp"

namespace ckprof {

template <class Micro>
concept IsMicroKernel =
    requires(const Micro micro, typename Micro::Sum (&sums)[1][1], int i, Constant<0> part) {
      // The lowest slot of this thread's wave or, if threads work alone, this thread's slot.
      int{micro.first_slot()};
      // The thread reads the sources of one slot, from this channel on, in `parts` parts.
      int{micro.reader_slot() + micro.source_channel() + Micro::parts};
      micro.accumulate(sums[0][0], micro.read(i, part), micro.weights(i, part));
      // It holds the results of `writers` slots, each with `result_channels` from this channel on.
      int{micro.writer_slot(i) + micro.result_channel() + Micro::writers + Micro::result_channels};
      micro.results(sums[0][0], i);
      bool{micro.has_channel(i)};
      // Either tells that a result may need repair. A micro-kernel uses the cheaper one.
      bool{micro.has_suspect_sums(sums) || micro.has_suspect_weights()};
    };

template <class Config, IsMicroKernel Micro>
class HaloConsumer {
  using T = typename Config::Element;
  using Shape = typename Config::Result;
  using Source = Box<Config, typename Config::Source>;
  using Result = Box<Config, Shape>;
  static constexpr bool staged = is_same<typename Config::Epilogue, epilogue::shuffle>;
  static constexpr int piece = Config::result_piece;
  static constexpr int staging = Config::stages * Config::stage_bytes;
  static_assert(staging + staged * Result::bytes <= Config::vote_address);
  static_assert(Config::vote_address + sizeof(int32) <= Config::shared_bytes);

 public:
  DEVICE HaloConsumer(const Config& config, const TileIterator<Config>& iterator)
      : config_(config), iterator_(iterator), micro_(config, iterator.slab) {
    vote().clear();
    block_sync();
    vote().cast(micro_.has_suspect_weights());
    if constexpr (Config::Fusion::tensors > 0) {
      const int first = iterator.slab * Shape::channels + micro_.result_channel();
      UNROLL for (int i = 0; i < Micro::result_channels; i += piece) {
        const bool exists = first + i < Shape::Whole::channels && micro_.has_channel(i);
        insert(bias_.d0, i, load_global<piece>(config.bias, first + i, exists));
      }
    }
  }

  // Every thread calls this after the last tile.
  DEVICE bool needs_repair() const { return vote().has_any(); }

  DEVICE void publish() {}
  DEVICE void start(int) {}

  DEVICE void finish(int stage) {
    const Point corner = first_result<Config>(iterator_.next_cell());
    NO_UNROLL for (int first = 0; first < Config::patches; first += Config::slots) {
      if (first + micro_.first_slot() < Config::patches) compute_round(stage, first, corner);
    }
    if constexpr (Config::Definition::channels_first) {
      static_assert(staged);
      block_sync();
      ChannelsFirstBox<Config, Shape>::write(staging, config_.result_tensor, corner, iterator_.slab,
                                             config_.images);
    } else if constexpr (staged) {
      block_sync();
      Result::for_each_vector([&](int, const Point& point, int channel) INLINE_LAMBDA {
        const int address = staging + Result::address(point, channel);
        write(corner, point, channel, Result::template load<Shape::vector>(address), true);
      });
    }
  }

 private:
  DEVICE void compute_round(int stage, int first, const Point& corner) const {
    // Slots past the last patch repeat it, and store nothing.
    const Point cell = cell_of<Config>(smaller(first + micro_.reader_slot(), Config::patches - 1));
    const int address = stage * Config::stage_bytes +
                        Source::address(first_source<Config>(cell), micro_.source_channel());
    const auto emit = [&](const Point& within, const auto& sum) INLINE_LAMBDA {
      UNROLL for (int writer = 0; writer < Micro::writers; ++writer) {
        const int patch = first + micro_.writer_slot(writer);
        const Point point = first_result<Config>(cell_of<Config>(patch)) + within;
        const auto values = fuse<T>(config_.fusion, micro_.results(sum, writer), bias_);
        UNROLL for (int i = 0; i < values.size; i += piece) {
          const int channel = micro_.result_channel() + i;
          const bool wanted = patch < Config::patches && micro_.has_channel(i);
          if constexpr (!staged) {
            write(corner, point, channel, slice<piece>(values, i), wanted);
          } else if (wanted) {
            Result::store(staging + Result::address(point, channel), slice<piece>(values, i));
          }
        }
      }
    };
    // The vote goes to shared memory at once. If it were kept in a register, ptxas would delay the
    // test of the sums, and keep the sums of all turns live until then.
    const auto inspect = [&](const auto& sums)
                             INLINE_LAMBDA { vote().cast(micro_.has_suspect_sums(sums)); };
    apply_stencil<Config>(micro_, address, emit, inspect);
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
  const Micro micro_;
  Addends<T, Micro::result_channels> bias_{};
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

template <IsMicroKernel Micro, class Config>
DEVICE void halo_block(const Config& config) {
  const auto iterator = TileIterator<Config>::first();
  HaloLoader<Config, false> loader{config, iterator};
  Pipeline<Config, decltype(loader)> pipeline(loader, iterator.remaining(config.tiles));
  HaloConsumer<Config, Micro> consumer(config, iterator);
  pipeline.run(consumer);
  if (consumer.needs_repair()) repair_tiles(config);
}

}  // namespace ckprof
