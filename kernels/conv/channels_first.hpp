// Moves a box between shared memory, where a pixel's channels are neighbours, and a channels-first
// tensor, where a row's pixels are. A thread takes squares of `Shape::vector` channels by
// `Shape::run` pixels, and transposes each in its registers.
//
// A run is aligned in the tensor, so it lies wholly inside or outside it. The first run of a row
// starts `Shape::lead` pixels before the box does.
#pragma once

#include "conv/box.hpp"

namespace ckprof {

template <class Config, class Shape>
class ChannelsFirstBox {
  using Layout = Box<Config, Shape>;
  using Whole = typename Shape::Whole;
  using T = typename Config::Element;
  static constexpr int run = Shape::run, vector = Shape::vector;
  static constexpr int row_runs = ceil_div(Shape::lead + Shape::width, run);
  static constexpr int squares = Layout::planes * Shape::height * row_runs * Layout::pixel_vectors;
  static constexpr int passes = ceil_div(squares, Config::threads);
  static constexpr int channel_stride = Whole::depth * Whole::height * Whole::width;

 public:
  // This and `store_to_shared` make it a loader, like `BoxLoader`.
  DEVICE void fetch(int, const Global<T>& tensor, const Point& corner, int slab, int images) {
    for_each_square([&](int pass, const Point& point, int channel) INLINE_LAMBDA {
      const int first = slab * Shape::channels + channel;
      const auto place = locate(corner + point, first, images);
      UNROLL for (int i = 0; i < vector; ++i) {
        held_[pass][i] = load_global<run>(tensor, place.offset + i * channel_stride,
                                          place.valid & has_channel(first + i));
      }
    });
  }

  DEVICE void store_to_shared(int address) const {
    for_each_square([&](int pass, const Point& point, int channel) INLINE_LAMBDA {
      UNROLL for (int x = 0; x < run; ++x) {
        Vector<T, vector> pixel{};
        UNROLL for (int i = 0; i < vector; ++i) pixel.set(i, held_[pass][i].get(x));
        if (!is_in_box(point.x + x)) continue;
        store_shared(address + Layout::address(point + Point{0, 0, 0, x}, channel), pixel);
      }
    });
  }

  // Writes the box at `address` to the tensor.
  static DEVICE void write(int address, const Global<T>& tensor, const Point& corner, int slab,
                           int images) {
    static_assert(Shape::lead == 0);
    for_each_square([&](int, const Point& point, int channel) INLINE_LAMBDA {
      Vector<T, vector> pixels[run] = {};
      UNROLL for (int x = 0; x < run; ++x) {
        if (!is_in_box(point.x + x)) continue;
        pixels[x] =
            load_shared<T, vector>(address + Layout::address(point + Point{0, 0, 0, x}, channel));
      }
      const int first = slab * Shape::channels + channel;
      const auto place = locate(corner + point, first, images);
      UNROLL for (int i = 0; i < vector; ++i) {
        Vector<T, run> row{};
        UNROLL for (int x = 0; x < run; ++x) row.set(x, pixels[x].get(i));
        store_global(tensor, place.offset + i * channel_stride, row,
                     place.valid & has_channel(first + i));
      }
    });
  }

 private:
  // Calls visit(pass, first pixel, first channel) for this thread's squares. Neighbouring lanes
  // take neighbouring channels, which lie in different banks.
  template <class Visit>
  static DEVICE void for_each_square(Visit visit) {
    UNROLL for (int pass = 0; pass < passes; ++pass) {
      int rest = pass * Config::threads + thread_index();
      if ((pass + 1) * Config::threads > squares && rest >= squares) continue;
      const int channel = divmod(rest, Layout::pixel_vectors) * vector;
      const int x = divmod(rest, row_runs) * run - Shape::lead;
      const int y = divmod(rest, Shape::height);
      const int z = divmod(rest, Shape::depth);
      visit(pass, Point{Shape::images == 1 ? 0 : rest, z, y, x}, channel);
    }
  }

  static DEVICE bool is_in_box(int x) {
    return row_runs * run == Shape::width || inside(x, Shape::width);
  }

  static DEVICE bool has_channel(int channel) {
    return Whole::channels % Shape::channels == 0 || channel < Whole::channels;
  }

  static DEVICE PredicatedOffset<int> locate(const Point& at, int channel, int images) {
    const bool valid = (Shape::images == 1 || at.image < images) &
                       (Shape::fits_depth || inside(at.z, Whole::depth)) &
                       (Shape::fits_height || inside(at.y, Whole::height)) &
                       inside(at.x, Whole::width);
    const uint32 plane = uint32(at.image) * Whole::channels + channel;
    return {static_cast<int>(flatten<uint32>(plane, at.z, Whole::depth, at.y, Whole::height, at.x,
                                             Whole::width)),
            valid};
  }

  Vector<T, run> held_[passes][vector];
};

template <class Config, class Shape>
using LoaderOf = Conditional<Config::Definition::channels_first, ChannelsFirstBox<Config, Shape>,
                             BoxLoader<Config, Shape>>;

}  // namespace ckprof
