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
    if constexpr (Config::copies_async) start_copies();
    if constexpr (Config::ragged) edge_[0] = load(partition.edge());
  }

  // Calls visit(locations, vectors) with the arrays of each round, and then with those of the edge.
  // All loads of a round are issued before the first is used.
  template <bool again, class Visit>
  DEVICE void read(Visit visit) {
    constexpr bool from_shared = is_in<held_in::shared> && (again || Config::copies_async);
    constexpr bool from_global = is_in<held_in::cache> || (!again && !from_shared);
    const int rounds = ceil_div(int{partition_.config.vectors_per_thread}, Config::loads);
    NO_UNROLL for (int done = 0; done < rounds; ++done) {
      const int round = again ? rounds - 1 - done : done;
      typename Partition::Location locations[Config::loads];
      UNROLL for (int i = 0; i < Config::loads; ++i) {
        locations[i] = partition_.location(round, i);
        if constexpr (from_global) round_[i] = load(locations[i]);
      }
      if constexpr (Config::copies_async && !again) wait_for_next_round();
      if constexpr (is_in<held_in::shared>) {
        for_each_held(round, [&](int i, int input, int address) INLINE_LAMBDA {
          if constexpr (from_shared) {
            round_[i].of[input] = load_shared<typename Config::Element, Config::vector>(address);
          } else {
            store_shared(address, round_[i].of[input]);
          }
        });
      }
      visit(locations, round_);
    }
    if constexpr (Config::ragged) {
      const decltype(partition_.edge()) locations[]{partition_.edge()};
      visit(locations, edge_);
    }
  }

  // Starts to bring another partition's first round into the L2, which takes no registers.
  static DEVICE void prefetch(const Partition& partition) {
    UNROLL for (int i = 0; i < Config::loads; ++i) {
      const auto location = partition.location(0, i);
      UNROLL for (const auto& input : partition.config.inputs) {
        prefetch_global(input.tensor, location.offset, location.valid);
      }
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

  // Calls visit(load, input, address) for each vector that shared memory holds of a round.
  template <class Visit>
  static DEVICE void for_each_held(int round, Visit visit) {
    constexpr int bytes = sizeof(typename Config::Element) * Config::vector;
    constexpr int step_bytes = Config::threads * Config::input_count * bytes;
    static_assert(Config::merge_bytes + Config::vectors_per_thread * step_bytes <=
                  Config::shared_bytes);
    int address = Config::merge_bytes + round * Config::loads * step_bytes + thread_index() * bytes;
    UNROLL for (int i = 0; i < Config::loads; ++i) {
      if (round * Config::loads + i >= Config::vectors_per_thread) break;
      UNROLL for (int input = 0; input < Config::input_count; ++input) {
        visit(i, input, address);
        address += Config::threads * bytes;
      }
    }
  }

  // Asynchronous copies need no registers, so the whole slice is in flight at once. Each round is
  // one commit group.
  DEVICE void start_copies() const {
    NO_UNROLL for (int round = 0; round * Config::loads < Config::vectors_per_thread; ++round) {
      for_each_held(round, [&](int i, int input, int address) INLINE_LAMBDA {
        const auto location = partition_.location(round, i);
        copy_async<Config::vector>(address, partition_.config.inputs[input].tensor, location.offset,
                                   location.valid);
      });
      commit_copies();
    }
  }

  // The count of a wait is a constant, so an empty group pushes the oldest one out of it.
  static DEVICE void wait_for_next_round() {
    commit_copies();
    wait_copies<ceil_div(Config::vectors_per_thread, Config::loads), 0>();
  }

  // A reference would point into the object that holds this one, and keep it out of registers.
  const Partition partition_;
  LineVectors<Config, Config::vector> round_[Config::loads];
  LineVectors<Config, 1> edge_[1];
};

}  // namespace ckprof
