// A box of pixels that a block keeps in shared memory, and the tensor that it is cut from.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

struct Point {
  int image, z, y, x;

  DEVICE Point operator+(const Point& other) const {
    return {image + other.image, z + other.z, y + other.y, x + other.x};
  }
};

// `Shape` is the config's `Source` (of dy) or `Result` (of dx).
template <class Config, class Shape>
struct Box {
  using T = typename Config::Element;

  static DEVICE int address(const Point& point, int channel) {
    return point.image * Shape::image_bytes + point.z * Shape::plane_bytes +
           point.y * Shape::row_bytes + point.x * Shape::pixel_bytes + channel * int{sizeof(T)};
  }

  // Where a point of the box that starts at `corner` lies in the tensor.
  static DEVICE Place<int> locate(const Point& corner, const Point& point, int channel,
                                  int images) {
    using Whole = typename Shape::Whole;
    const auto offset_of = [](const Point& at) INLINE_LAMBDA {
      return (((at.image * Whole::depth + at.z) * Whole::height + at.y) * Whole::width + at.x) *
             Whole::channels;
    };
    const Point at = corner + point;
    const bool valid = (Shape::images == 1 || at.image < images) &
                       (Shape::fits_depth || inside(at.z, Whole::depth)) &
                       (Shape::fits_height || inside(at.y, Whole::height)) &
                       (Shape::fits_width || inside(at.x, Whole::width)) &
                       (Whole::channels % Shape::channels == 0 || channel < Whole::channels);
    return {offset_of(corner) + channel + offset_of(point), valid};
  }

  // A thread keeps its column and channels, and goes down the rows in constant strides. That
  // leaves some threads idle, but a vector then costs a comparison and an addition.
  static constexpr int pixel_vectors = Shape::channels / Shape::vector;
  static constexpr int row_vectors = Shape::width * pixel_vectors;
  static constexpr int rows_at_once =
      smaller(larger(Config::threads / row_vectors, 1), Shape::height);
  static constexpr int column_passes = ceil_div(row_vectors, Config::threads);
  static constexpr int row_passes = ceil_div(Shape::height, rows_at_once);
  static constexpr int planes = Shape::images * Shape::depth;
  static constexpr int passes = column_passes * planes * row_passes;

  // Calls visit(pass, point, channel) for this thread's share of the box's vectors.
  template <class Visit>
  static DEVICE void for_each_vector(Visit visit) {
    UNROLL for (int column_pass = 0; column_pass < column_passes; ++column_pass) {
      int first_row = column_pass * Config::threads + thread_index();
      const int channel = take(first_row, pixel_vectors) * Shape::vector;
      const int x = take(first_row, Shape::width);
      if (first_row >= rows_at_once) continue;
      UNROLL for (int plane = 0; plane < planes; ++plane) {
        UNROLL for (int row_pass = 0; row_pass < row_passes; ++row_pass) {
          const int y = first_row + row_pass * rows_at_once;
          if ((row_pass + 1) * rows_at_once > Shape::height && y >= Shape::height) continue;
          visit((column_pass * planes + plane) * row_passes + row_pass,
                Point{plane / Shape::depth, plane % Shape::depth, y, x}, channel);
        }
      }
    }
  }
};

}  // namespace ckprof
