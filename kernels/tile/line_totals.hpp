// Totals that a launch leaves in the workspace, for a `merge` launch to finish.
//
// The gradients of gamma and beta are totals across the lines. `ColumnTotals` and `SegmentTotals`
// collect them during the elementwise pass, so that the inputs need not be read a second time.
#pragma once

#include "tile/thread_groups.hpp"

namespace ckprof {

// Reducers in the workspace are stored word by word, in planes of equal size.
template <IsReducer Reducer, class Planes>
DEVICE void store_reducer(const Planes& planes, int64 index, const Reducer& reducer,
                          bool valid = true) {
  const auto words = bit_cast<WordsOf<Reducer>>(reducer);
  static_assert(sizeof(planes) / sizeof(planes[0]) == words_in<Reducer>);
  UNROLL for (int i = 0; i < words_in<Reducer>; ++i) {
    const Vector<int32, 1> word{{bit_cast<int32>(words.each[i])}};
    store_global(planes[i].tensor, index, word, valid);
  }
}

template <IsReducer Reducer, class Planes>
DEVICE Reducer load_reducer(const Planes& planes, int64 index) {
  WordsOf<Reducer> words;
  UNROLL for (int i = 0; i < words_in<Reducer>; ++i) {
    words.each[i] = load_global<1>(planes[i].tensor, index, true).get(0);
  }
  return bit_cast<Reducer>(words);
}

// Totals down the columns, which a persistent block keeps in registers while it goes through many
// rows. A layer norm has one gamma for each column.
template <class Config, IsReducer Reducer>
class ColumnTotals {
 public:
  DEVICE void add(int load, int element, const Reducer& term) {
    totals_[load][element] = Reducer::merged(totals_[load][element], term);
  }

  template <class Locations>
  DEVICE void end_round(const Config&, const Locations&) {}

  // Each block stores its totals as one slice.
  DEVICE void store(const Config& config) {
    static_assert(Groups::template Parts<Reducer>::end <= Config::merge_bytes);
    UNROLL for (int load = 0; load < Config::loads; ++load) {
      block_sync();
      Groups::merge_once(totals_[load], [&](int slot, const Reducer& total) INLINE_LAMBDA {
        const int position = load * Groups::slots + slot;
        store_reducer(config.column_totals, int64{block_index()} * config.length + position, total,
                      position < config.length);
      });
    }
  }

 private:
  using Groups = ThreadGroups<Config::threads, Config::threads / Config::threads_per_line, true,
                              Config::vector>;
  Reducer totals_[Config::loads][Config::vector];
};

// One total for each segment of a packed tensor. A segment is the vectors that `segment_lanes`
// neighbouring lanes load together. In a channels-first group norm, it lies within one channel.
template <class Config, IsReducer Reducer>
class SegmentTotals {
 public:
  DEVICE void add(int load, int element, const Reducer& term) {
    totals_[load] = element == 0 ? term : Reducer::merged(totals_[load], term);
  }

  template <class Locations>
  DEVICE void end_round(const Config& config, const Locations& locations) {
    constexpr uint64 lanes = Config::segment_lanes;
    UNROLL for (int load = 0; load < Config::loads; ++load) {
      store_reducer(config.segment_totals, locations[load].offset / (lanes * Config::vector),
                    merge_lanes<lanes, 1>(totals_[load]),
                    locations[load].valid && thread_index() % lanes == 0);
    }
  }

 private:
  Reducer totals_[Config::loads];
};

}  // namespace ckprof
