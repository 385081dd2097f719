// The gradient of pooling. A task is one vector of channels in one pixel of dx, and gathers from
// the windows that cover that pixel. Neighbouring tasks share windows, which the cache then serves.
#pragma once

#include "pool/window.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// Along one axis, one of the windows that may cover a position. They are counted back from the
// last.
template <class Axis>
struct CoveringWindow {
  const Axis& axis;
  int output;
  bool covers;

  DEVICE CoveringWindow(const Axis& axis, int position, int back) : axis(axis) {
    const uint32 padded = position + Axis::left_pad;
    output = smaller<int>(padded / Axis::stride, axis.output.value - 1) - back;
    int tap = padded - output * Axis::stride;
    const bool is_tap = divmod(tap, axis.dilation) == 0;
    covers = output >= 0 && is_tap && tap < axis.filter.value;
  }

  DEVICE auto offset() const { return output * axis.y_stride; }

  template <bool with_pads>
  DEVICE int count() const {
    return WindowAxis<Axis>(axis, output).template count<with_pads>();
  }
};

template <class Config>
DEVICE void pool_gradient(const Config& config) {
  using Offset = typename Config::Offset;
  using T = typename decltype(config.dx)::Element;
  constexpr int vector = Config::vector, loads = Config::loads_in_flight;
  constexpr int index_run = smaller(vector, widest<int32>);
  constexpr int windows =
      Config::Depth::overlapping * Config::Height::overlapping * Config::Width::overlapping;
  constexpr bool is_max = present<decltype(config.indices)>;

  const Offset task = Offset{block_index()} * Config::threads + thread_index();
  if (task >= config.tasks) return;
  Offset image = task;
  const int channel = divmod(image, config.vectors) * vector;
  const int column = divmod(image, config.width.pixels), row = divmod(image, config.height.pixels);
  const int plane = divmod(image, config.depth.pixels);

  Vector<float, vector> sums{};
  NO_UNROLL for (int first = 0; first < windows; first += loads) {
    Vector<T, vector> dy[loads];
    Vector<int32, vector> winners[loads];
    float shares[loads];
    UNROLL for (int load = 0; load < loads; ++load) {
      int rest = first + load;
      const CoveringWindow<typename Config::Width> x(config.width, column,
                                                     divmod(rest, Config::Width::overlapping));
      const CoveringWindow<typename Config::Height> y(config.height, row,
                                                      divmod(rest, Config::Height::overlapping));
      const CoveringWindow<typename Config::Depth> z(config.depth, plane, rest);
      const bool valid = first + load < windows && x.covers && y.covers && z.covers;
      const Offset offset = image * config.y_image + z.offset() + y.offset() + x.offset() + channel;
      dy[load] = load_global<vector>(config.dy, offset, valid);
      if constexpr (is_max) {
        UNROLL for (int i = 0; i < vector; i += index_run) {
          insert(winners[load], i, load_global<index_run>(config.indices, offset + i, valid));
        }
      } else {
        constexpr bool pads = Config::count_pads;
        const int count =
            x.template count<pads>() * y.template count<pads>() * z.template count<pads>();
        shares[load] = reciprocal(valid ? count : 1);
      }
    }
    UNROLL for (int load = 0; load < loads; ++load) {
      UNROLL for (int i = 0; i < vector; ++i) {
        const float value = to_float(dy[load].get(i));
        if constexpr (is_max) {
          if (winners[load].get(i) == static_cast<int32>(task * vector + i)) sums.words[i] += value;
        } else {
          sums.words[i] += value * shares[load];
        }
      }
    }
  }
  store_global(config.dx, task * vector, round_to<T>(sums), true);
}

}  // namespace ckprof
