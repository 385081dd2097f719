// A tensor as a set of lines, and one thread's part of them. `registry/mainloops/lines/` plans it.
//
// A line is the elements that one reduction combines, and a position is an index along a line. Both
// are numbered through any modes of the tensor. A group of threads takes a line. If lines are rows,
// the vectors lie along them. If they are `columns`, each vector crosses neighbouring lines, and a
// group takes all of those.
#pragma once

#include "tile/modes.hpp"
#include "tile/thread_groups.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// The predicated offset of a vector of `width` elements, and its position along the line.
template <class Offset, int width_>
struct LineLocation {
  static constexpr int width = width_;
  Offset position, offset;
  bool valid;
};

// A small tensor's index is the sum of a part for the `line` and a part for the `position`. Either
// is absent if the tensor does not vary that way.
template <class Side, class Offset>
DEVICE Offset index_of_line(const Side& side, Offset line) {
  if constexpr (present<decltype(side.line)>) return offset_along<Offset>(side.line, line);
  return 0;
}

// One thread's part of a line. Consecutive vectors go to consecutive threads of the group, and each
// thread issues `loads` loads in a round. A long line is cut into slices, for the blocks of a
// cluster or of a split launch. A thread has `vectors_per_thread` vectors in each slice.
template <class Config>
struct LinePartition {
  using Offset = typename Config::Offset;
  using Location = LineLocation<Offset, Config::vector>;
  static constexpr int lines = Config::columns ? Config::vector : 1;
  static constexpr int positions = Config::vector / lines;  // Those of one vector.
  using Groups = ThreadGroups<Config::threads, Config::threads_per_line, Config::columns, lines,
                              Config::cluster>;

  const Config& config;
  int slice;
  Offset block_line;
  bool exists = block_line + Groups::group() * lines < config.lines;
  // This thread's first line. Past the last one it is 0, so that small tensors need no check.
  Offset line = exists ? block_line + Groups::group() * lines : 0;
  Offset start = index_of_line(config.data, line);
  // In `ragged` rows, whole aligned vectors cover only the positions from `head` to `end`.
  Offset head = Config::ragged ? smaller<Offset>(-start & (positions - 1), config.length) : 0;
  Offset end = Config::ragged ? head + ((config.length - head) & -positions) : config.length;
  // This thread's first position, and the end of its slice.
  Offset slice_length = Offset{config.vectors_per_thread} * Config::threads_per_line * positions;
  Offset first = head + slice * slice_length + Groups::rank() * positions;
  Offset limit = exists ? smaller<Offset>(head + (slice + 1) * slice_length, end) : 0;

  DEVICE LinePartition(const Config& config, Offset tile, int slice)
      : config(config), slice(slice), block_line(tile * Groups::slots) {}

  DEVICE Location location(int round, int load) const {
    const Offset step = round * Config::loads + load;
    const Offset position = first + step * Config::threads_per_line * positions;
    return {position, offset_of(position), position < limit};
  }

  // Each of the first threads takes one of the elements before `head` or from `end` on.
  DEVICE LineLocation<Offset, 1> edge() const {
    static_assert(Config::threads_per_line >= 2 * positions);
    const Offset position = Groups::rank() + (Groups::rank() < head ? 0 : end - head);
    return {position, offset_of(position), exists && slice == 0 && position < config.length};
  }

 private:
  DEVICE Offset offset_of(Offset position) const {
    if constexpr (Config::contiguous) {
      return start + position;
    } else {
      return start + offset_along<Offset>(config.data.position, position);
    }
  }
};

// Loads N neighbours as floats, in as many accesses as their type needs.
template <int N, class T, class Offset>
DEVICE Vector<float, N> load_floats(const Global<T>& tensor, Offset offset, bool valid) {
  constexpr int run = smaller(N, widest<T>);
  Vector<float, N> values;
  UNROLL for (int i = 0; i < N; i += run) {
    insert(values, i, widen(load_global<run>(tensor, offset + i, valid)));
  }
  return values;
}

// Stores a vector, unless the tensor is absent.
template <class Tensor, class Location, class Values>
DEVICE void store_at(const Tensor& tensor, const Location& location, const Values& values) {
  if constexpr (present<Tensor>) store_global(tensor, location.offset, values, location.valid);
}

template <class T, class Offset, class Number>
DEVICE void store_number(const Global<T>& tensor, Offset offset, Number value) {
  store_global(tensor, offset, Vector<T, 1>{{convert<T>(value)}}, true);
}

// A small tensor, such as gamma, as it lines up with a thread's vectors. If it is the same all
// along a line, it is loaded only once.
template <class Config, class Side, class Tensor>
class Broadcast {
 public:
  DEVICE Broadcast(const LinePartition<Config>& partition, const Side& side, const Tensor& tensor,
                   float)
      : side_(side), tensor_(tensor) {
    UNROLL for (int i = 0; i < lines; ++i) {
      firsts_[i] = index_of_line(side, partition.line + i);
      if constexpr (!varies) held_[i] = load_floats<1>(tensor, firsts_[i], true).get(0);
    }
  }

  template <class Location>
  DEVICE Vector<float, Location::width> at(const Location& location) const {
    Vector<float, Location::width> values;
    if constexpr (varies) {
      // A vector either runs through neighbours of the tensor, or has one element for each line.
      constexpr int run = Side::runs_along ? Location::width : 1;
      const auto step = offset_along<typename Config::Offset>(side_.position, location.position);
      Vector<float, run> loaded[lines];
      UNROLL for (int i = 0; i < lines; ++i) {
        loaded[i] = load_floats<run>(tensor_, firsts_[i] + step, location.valid);
      }
      UNROLL for (int i = 0; i < Location::width; ++i)
          values.set(i, loaded[i % lines].get(i % run));
    } else {
      UNROLL for (int i = 0; i < Location::width; ++i) values.set(i, held_[i % lines]);
    }
    return values;
  }

 private:
  static constexpr bool varies = present<decltype(Side::position)>;
  static constexpr int lines = present<decltype(Side::line)> ? LinePartition<Config>::lines : 1;

  const Side& side_;
  const Tensor& tensor_;
  typename Config::Offset firsts_[lines];
  float held_[lines];
};

// A tensor that is absent has the value `otherwise` everywhere.
template <class Config, class Side>
class Broadcast<Config, Side, const Absent> {
 public:
  DEVICE Broadcast(const LinePartition<Config>&, const Side&, Absent, float otherwise)
      : value_(otherwise) {}

  template <class Location>
  DEVICE Vector<float, Location::width> at(const Location&) const {
    Vector<float, Location::width> values;
    UNROLL for (float& value : values.words) value = value_;
    return values;
  }

 private:
  float value_;
};

}  // namespace ckprof
