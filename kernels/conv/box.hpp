// A box is a rectangular block of an activation's pixels that lies in shared memory. This file has
// its layout there, its place in the tensor, and the loader that copies it.
#pragma once

#include "conv/point.hpp"
#include "tile/index.hpp"
#include "tile/pipeline.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// `Shape` is the config's `Source` or `Result`.
template <class Config, class Shape>
struct Box {
  using T = typename Config::Element;
  static constexpr int bytes = Shape::images * Shape::image_bytes;

  // The pixels of a row are sorted by their column's remainder modulo `column_phases`. Neighbouring
  // cells then read neighbouring pixels at any stride, which avoids bank conflicts.
  static DEVICE int address(const Point& point, int channel = 0) {
    int x = point.x;
    if constexpr (Shape::column_phases > 1) {
      const int phase = divmod(x, Shape::column_phases);
      x += phase * ceil_div(Shape::width, Shape::column_phases);
    }
    return point.image * Shape::image_bytes + point.z * Shape::plane_bytes +
           point.y * Shape::row_bytes + x * Shape::pixel_bytes + channel * int{sizeof(T)};
  }

  // A padded pixel's pitch may be a multiple of only 8 bytes, and no access may be wider than that.
  static constexpr int widest_access = Shape::pixel_bytes == Shape::channels * sizeof(T)
                                           ? widest<T>
                                           : (Shape::pixel_bytes & -Shape::pixel_bytes) / sizeof(T);

  // These take an `address` plus the box's start, and split an access that would be too wide.
  template <int count>
  static DEVICE void store(int at, const Vector<T, count>& values) {
    if constexpr (count <= widest_access) {
      store_shared(at, values);
    } else {
      UNROLL for (int i = 0; i < count; i += widest_access) {
        store_shared(at + i * sizeof(T), slice<widest_access>(values, i));
      }
    }
  }

  template <int count>
  static DEVICE Vector<T, count> load(int at) {
    if constexpr (count <= widest_access) {
      return load_shared<T, count>(at);
    } else {
      Vector<T, count> values{};
      UNROLL for (int i = 0; i < count; i += widest_access) {
        insert(values, i, load_shared<T, widest_access>(at + i * sizeof(T)));
      }
      return values;
    }
  }

  // The offset in the tensor of `point`, for the box whose first pixel is `corner`.
  static DEVICE PredicatedOffset<int> locate(const Point& corner, const Point& point, int channel,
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

  // Where a vector is moved in two halves, the lanes of one access use only every other pair of
  // banks. So after each row of banks they go on to the pixel that is stored next, which starts in
  // the other pairs.
  static constexpr bool in_halves = Shape::vector == 2 * widest_access;
  static constexpr int bank_row_vectors = 128 / (Shape::vector * sizeof(T));
  static constexpr int side_by_side =
      in_halves && pixel_vectors % bank_row_vectors == 0 ? bank_row_vectors : pixel_vectors;

  static DEVICE int column_in_turn(int turn) {
    constexpr int phases = Shape::column_phases, per_phase = ceil_div(Shape::width, phases);
    // With more than one pixel missing from the phases, the stored row has gaps.
    if constexpr (!in_halves || phases * per_phase > Shape::width + 1) return turn;
    const int position = divmod(turn, per_phase);
    return position * phases + turn;
  }

  // Calls visit(pass, point, channel) for this thread's share of the box's vectors.
  template <class Visit>
  static DEVICE void for_each_vector(Visit visit) {
    UNROLL for (int column_pass = 0; column_pass < column_passes; ++column_pass) {
      int first_row = column_pass * Config::threads + thread_index();
      int channel = divmod(first_row, side_by_side) * Shape::vector;
      const int x = column_in_turn(divmod(first_row, Shape::width));
      channel += divmod(first_row, pixel_vectors / side_by_side) * side_by_side * Shape::vector;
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

// Loads one box for a pipeline. Shared memory is written in vectors, and the tensor is read in
// pieces. A piece is shorter than a vector where pixels with few channels are padded with zeros.
template <class Config, class Shape>
class BoxLoader {
  using Layout = Box<Config, Shape>;
  using T = typename Config::Element;
  static constexpr int pieces = Shape::vector / Shape::piece;

 public:
  DEVICE void fetch(int address, const Global<T>& tensor, const Point& corner, int slab,
                    int images) {
    Layout::for_each_vector([&](int pass, const Point& point, int channel) INLINE_LAMBDA {
      const auto place = Layout::locate(corner, point, slab * Shape::channels + channel, images);
      if constexpr (is_async<Config>) {
        static_assert(pieces == 1);
        copy_async<Shape::vector>(address + Layout::address(point, channel), tensor, place.offset,
                                  place.valid);
      } else {
        UNROLL for (int i = 0; i < Shape::vector; i += Shape::piece) {
          const bool exists = i == 0 || channel + i < Shape::Whole::channels;
          held_[pass][i / Shape::piece] =
              load_global<Shape::piece>(tensor, place.offset + i, place.valid & exists);
        }
      }
    });
  }

  DEVICE void store_to_shared(int address) const {
    Layout::for_each_vector([&](int pass, const Point& point, int channel) INLINE_LAMBDA {
      Vector<T, Shape::vector> whole{};
      UNROLL for (int i = 0; i < pieces; ++i) insert(whole, i * Shape::piece, held_[pass][i]);
      Layout::store(address + Layout::address(point, channel), whole);
    });
  }

 private:
  Vector<T, Shape::piece> held_[Layout::passes][pieces];
};

}  // namespace ckprof
