// The gradient of pooling. A task is one vector of dx, and gathers from the windows that cover it.
// The vector holds channels of one pixel, or in a channels-first tensor `columns` of one row.
// Neighbouring tasks share windows, which the cache then serves.
#pragma once

#include "pool/window.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// Along one axis, one of the windows that may cover the `span` positions from `first` on. They are
// counted back from the last, unless every window of the axis may cover them.
template <class Axis, int span = 1>
struct CoveringWindow {
  const Axis& axis;
  int output, distance;  // The distance leads from the window's start to `first`.

  DEVICE CoveringWindow(const Axis& axis, int first, int back) : axis(axis) {
    const uint32 last = first + span - 1 + Axis::left_pad;
    if constexpr (Axis::all_overlap) {
      output = back;
      distance = first + Axis::left_pad - back * Axis::stride;
    } else {
      // If the stride divides the span, the distance is a constant.
      output = last / Axis::stride - back;
      distance = last % Axis::stride + back * Axis::stride - (span - 1);
    }
  }

  DEVICE bool has_tap_at(int i) const {
    int tap = larger(distance + i, 0);
    return distance + i >= 0 && divmod(tap, axis.dilation) == 0 && tap < axis.filter.value;
  }

  DEVICE bool covers() const {
    bool has_tap = false;
    UNROLL for (int i = 0; i < span; ++i) has_tap |= has_tap_at(i);
    return has_tap && inside(output, axis.output.value);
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
  constexpr int vector = Config::vector, columns = Config::columns, channels = vector / columns;
  constexpr int loads = Config::loads_in_flight, index_run = smaller(channels, widest<int32>);
  constexpr int windows =
      Config::Depth::overlapping * Config::Height::overlapping * Config::Width::overlapping;
  constexpr bool is_max = present<decltype(config.indices)>;

  const Offset task = Offset{block_index()} * Config::threads + thread_index();
  if (task >= config.tasks) return;
  Offset image = task;
  const int channel = divmod(image, config.vectors) * channels;
  const int column = divmod(image, config.width.tasks) * columns;
  const int row = divmod(image, config.height.tasks), plane = divmod(image, config.depth.tasks);

  Vector<float, vector> sums{};
  NO_UNROLL for (int first = 0; first < windows; first += loads) {
    Vector<T, channels> dy[loads];
    Vector<int32, channels> winners[loads];
    float shares[loads];
    bool reaches[loads][columns];
    UNROLL for (int load = 0; load < loads; ++load) {
      int rest = first + load;
      const CoveringWindow<typename Config::Width, columns> x(
          config.width, column, divmod(rest, Config::Width::overlapping));
      const CoveringWindow<typename Config::Height> y(config.height, row,
                                                      divmod(rest, Config::Height::overlapping));
      const CoveringWindow<typename Config::Depth> z(config.depth, plane, rest);
      const bool valid = first + load < windows && x.covers() && y.covers() && z.covers();
      const Offset offset = image * config.y_image + z.offset() + y.offset() + x.offset() + channel;
      UNROLL for (int i = 0; i < columns; ++i) reaches[load][i] = columns == 1 || x.has_tap_at(i);
      dy[load] = load_global<channels>(config.dy, offset, valid);
      if constexpr (is_max) {
        UNROLL for (int i = 0; i < channels; i += index_run) {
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
        if (!reaches[load][i % columns]) continue;
        const float value = to_float(dy[load].get(i % channels));
        if constexpr (is_max) {
          const auto index = static_cast<int32>(task * vector + i);
          if (winners[load].get(i % channels) == index) sums.words[i] += value;
        } else {
          sums.words[i] += value * shares[load];
        }
      }
    }
  }
  store_global(config.dx, task * vector, round_to<T>(sums), true);
}

}  // namespace ckprof
