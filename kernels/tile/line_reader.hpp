// Reads a thread's part of the large inputs, once for a reduction and again for what follows it.
#pragma once

#include "tile/line_view.hpp"

namespace ckprof {

// Where a line waits between its readings.
namespace held_in {
struct registers {};  // The line is a single round.
struct shared {};     // Each thread reads back only what it wrote, so this needs no barrier.
struct cache {};      // It is loaded again, last round first, since that is the likeliest to hit.
}  // namespace held_in

// One vector from each of the large inputs, which all have one type and layout.
template <class Config, int width>
struct LineVectors {
  Vector<typename Config::Element, width> of[Config::input_count];
};

template <class Config>
class LineReader {
 public:
  using Partition = LinePartition<Config>;
  template <class Where>
  static constexpr bool is_in = is_same<typename Config::Held, Where>;

  DEVICE explicit LineReader(const Partition& partition) : partition_(partition) {
    if constexpr (Config::ragged) edge_[0] = load(partition.edge());
  }

  // Calls visit(locations, vectors) with the arrays of each round, and then with those of the edge.
  // All loads of a round are issued before the first is used.
  template <bool again, class Visit>
  DEVICE void read(Visit visit) {
    const int rounds = ceil_div(int{partition_.config.vectors_per_thread}, Config::loads);
    NO_UNROLL for (int done = 0; done < rounds; ++done) {
      const int round = again ? rounds - 1 - done : done;
      typename Partition::Location locations[Config::loads];
      UNROLL for (int i = 0; i < Config::loads; ++i) {
        locations[i] = partition_.location(round, i);
        if (!again || is_in<held_in::cache>) round_[i] = load(locations[i]);
      }
      if constexpr (is_in<held_in::shared>) exchange<again>(round);
      visit(locations, round_);
    }
    if constexpr (Config::ragged) {
      const decltype(partition_.edge()) locations[]{partition_.edge()};
      visit(locations, edge_);
    }
  }

 private:
  template <class Location>
  DEVICE auto load(const Location& location) const {
    LineVectors<Config, Location::width> vectors;
    UNROLL for (int i = 0; i < Config::input_count; ++i) {
      const auto& tensor = partition_.config.inputs[i].tensor;
      vectors.of[i] = load_global<Location::width>(tensor, location.offset, location.valid);
    }
    return vectors;
  }

  // Writes a round to shared memory, or reads it back.
  template <bool back>
  DEVICE void exchange(int round) {
    constexpr int bytes = sizeof(round_[0].of[0]), step_bytes = Config::threads * sizeof(round_[0]);
    static_assert(Config::merge_bytes + Config::vectors_per_thread * step_bytes <=
                  Config::shared_bytes);
    int address = Config::merge_bytes + round * Config::loads * step_bytes + thread_index() * bytes;
    UNROLL for (int i = 0; i < Config::loads; ++i) {
      if (round * Config::loads + i >= Config::vectors_per_thread) break;
      UNROLL for (auto& vector : round_[i].of) {
        if constexpr (back) {
          vector = load_shared<typename Config::Element, Config::vector>(address);
        } else {
          store_shared(address, vector);
        }
        address += Config::threads * bytes;
      }
    }
  }

  // A reference would point into the object that holds this one, and keep it out of registers.
  const Partition partition_;
  LineVectors<Config, Config::vector> round_[Config::loads];
  LineVectors<Config, 1> edge_[1];
};

}  // namespace ckprof
