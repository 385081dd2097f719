// Pooling that reads directly from global memory. A task is one vector of channels, for a strip of
// a few output rows. Neighbouring threads take neighbouring channels and pixels, so the cache
// serves the pixels that their windows share. With `slices` above 1, that many threads divide each
// window's taps among themselves, and merge their results in shared memory.
#pragma once

#include "pool/reducers.hpp"
#include "pool/window.hpp"

namespace ckprof {

// Reduces the taps of this thread's slice of the window.
template <IsWindowReducer Reducer, class Config>
DEVICE Reducer reduce_slice(const Window<Config>& window, int slice) {
  const Config& config = window.config;
  const auto read = [&](int first) INLINE_LAMBDA {
    Vector<typename Config::Element, Config::vector> taps[Config::loads_in_flight];
    typename Config::Offset offsets[Config::loads_in_flight];
    UNROLL for (int i = 0; i < Config::loads_in_flight; ++i) {
      const auto place = window.template tap<Config::is_max>(first + i * Config::slices);
      taps[i] = load_global<Config::vector>(config.x, place.offset, place.valid);
      offsets[i] = place.offset;
    }
    Reducer result = Reducer::of(taps[0], offsets[0]);
    UNROLL for (int i = 1; i < Config::loads_in_flight; ++i) {
      result.template merge<Config::slices == 1>(Reducer::of(taps[i], offsets[i]));
    }
    return result;
  };
  constexpr int step = Config::loads_in_flight * Config::slices;
  Reducer result = read(slice);
  NO_UNROLL for (int first = step; first < config.taps; first += step) {
    result.template merge<Config::slices == 1>(read(first + slice));
  }
  return result;
}

// Merges the results of the threads that share a window in a tree. Slice 0 gets the total.
template <class Config, IsWindowReducer Reducer>
DEVICE void merge_slices(Reducer& result, int slice) {
  static_assert(Config::threads * sizeof(Reducer) <= Config::shared_bytes);
  using Piece = Vector<uint32, smaller<int>(sizeof(Reducer) / 4, 4)>;
  struct Pieces {
    Piece each[sizeof(Reducer) / sizeof(Piece)];
  };
  const auto address = [](int thread, int piece) INLINE_LAMBDA {
    return (piece * Config::threads + thread) * int{sizeof(Piece)};
  };
  UNROLL for (int half = Config::slices / 2; half > 0; half /= 2) {
    Pieces pieces = bit_cast<Pieces>(result);
    if (inside(slice - half, half)) {
      UNROLL for (int i = 0; const Piece& piece : pieces.each) {
        store_shared(address(thread_index(), i++), piece);
      }
    }
    block_sync();
    if (slice < half) {
      const int partner = thread_index() + half * (Config::threads / Config::slices);
      UNROLL for (int i = 0; Piece& piece : pieces.each) {
        piece = load_shared<uint32, Piece::size>(address(partner, i++));
      }
      result.template merge<false>(bit_cast<Reducer>(pieces));
    }
  }
}

template <class Config>
DEVICE void pool_direct(const Config& config) {
  using Offset = typename Config::Offset;
  using Reducer =
      Conditional<!Config::is_max, Average<Config>,
                  Conditional<Config::return_index, IndexedMaximum<Config>, Maximum<Config>>>;
  static_assert(Config::slices == 1 || Config::rows == 1);
  constexpr int block_tasks = Config::threads / Config::slices;
  const int slice = Config::slices > 1 ? thread_index() / block_tasks : 0;
  const Offset task = Offset{block_index()} * block_tasks + (thread_index() - slice * block_tasks);

  // Threads past the end repeat the last task, so that all reach the barriers.
  Offset image = smaller<Offset>(task, config.tasks - 1);
  const int channel = divmod(image, config.vectors) * Config::vector;
  const int column = divmod(image, config.width.output);
  const int first_row = divmod(image, config.strips) * Config::rows;
  const int plane = divmod(image, config.depth.output);
  const int end_row = smaller(first_row + Config::rows, config.height.output.value);

  NO_UNROLL for (int row = first_row; row < end_row; ++row) {
    const Window<Config> window{config,
                                image * config.x_image + channel,
                                {config.depth, plane},
                                {config.height, row},
                                {config.width, column}};
    Reducer result = reduce_slice<Reducer>(window, slice);
    if constexpr (Config::slices > 1) merge_slices<Config>(result, slice);
    const Offset offset = image * config.y_image + plane * config.depth.y_stride +
                          row * config.height.y_stride + column * config.width.y_stride + channel;
    result.store(config, offset, window.template count<Config::count_pads>(),
                 task < config.tasks && slice == 0);
  }
}

}  // namespace ckprof
