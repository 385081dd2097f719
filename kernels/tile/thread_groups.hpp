// Merges the reducers of threads that work on the same data: first over the lanes of each wave,
// then over the waves of the block, and last over the blocks of a cluster. The order is fixed, so
// results repeat bit for bit.
#pragma once

#include "tile/index.hpp"
#include "tile/reducers.hpp"

#if defined(CKPROF_HAS_GROUP_PRODUCTS)
#include "arch/hopper_async.hpp"
#endif

namespace ckprof {

// A table of reducers in shared memory. Word by word, so that neighbours lie in different banks.
template <IsReducer Reducer, int size, int address>
struct SharedReducers {
  static constexpr int end = address + size * sizeof(Reducer);

  static DEVICE void store(int index, const Reducer& reducer) {
    const auto words = bit_cast<WordsOf<Reducer>>(reducer);
    UNROLL for (int i = 0; i < words_in<Reducer>; ++i) {
      store_shared(address + 4 * (i * size + index), Vector<uint32, 1>{{words.each[i]}});
    }
  }

  static DEVICE Reducer load(int index) {
    WordsOf<Reducer> words;
    UNROLL for (int i = 0; i < words_in<Reducer>; ++i) {
      words.each[i] = load_shared<uint32, 1>(address + 4 * (i * size + index)).get(0);
    }
    return bit_cast<Reducer>(words);
  }

#if defined(CKPROF_HAS_GROUP_PRODUCTS)
  static DEVICE Reducer load_from(int block, int index) {
    WordsOf<Reducer> words;
    UNROLL for (int i = 0; i < words_in<Reducer>; ++i) {
      words.each[i] = load_from_block(block, address + 4 * (i * size + index));
    }
    return bit_cast<Reducer>(words);
  }
#endif
};

// Merges part(first) to part(first + count - 1) in pairs.
template <int count, int first = 0, class Part>
DEVICE auto merge_pairwise(const Part& part) {
  if constexpr (count == 1) {
    return part(first);
  } else {
    using Reducer = decltype(part(0));
    return Reducer::merged(merge_pairwise<count / 2, first>(part),
                           merge_pairwise<count - count / 2, first + count / 2>(part));
  }
}

// Merges over groups of `count` lanes that lie `stride` apart. Every lane gets its group's result.
template <int count, int stride, IsReducer Reducer>
DEVICE Reducer merge_lanes(const Reducer& own) {
  if constexpr (count == 1) {
    return own;
  } else {
    auto words = bit_cast<WordsOf<Reducer>>(own);
    UNROLL for (uint32& word : words.each) word = from_lane_xor<stride>(word);
    return merge_lanes<count / 2, 2 * stride>(Reducer::merged(own, bit_cast<Reducer>(words)));
  }
}

// A block that is divided into groups of `size` threads, like the tiled partition of CUDA's
// cooperative groups. The threads of a group are neighbours, unless the groups are `interleaved`.
// Each group reduces `count` things at once, and the block numbers them all as slots. The `blocks`
// of a cluster all have the same slots. Every thread must call the functions that merge.
template <int threads, int size, bool interleaved, int count, int blocks = 1>
struct ThreadGroups {
  static constexpr int groups = threads / size, slots = groups * count;
  static constexpr int stride = interleaved ? groups : 1;
  // A group has `lanes` threads in each of `waves` waves.
  static constexpr int lanes = smaller(size, larger(Target::wave_size / stride, 1));
  static constexpr int waves = size / lanes;

  static DEVICE int group() { return interleaved ? thread() % groups : thread() / size; }
  static DEVICE int rank() { return interleaved ? thread() / groups : thread() % size; }

  template <class Reducer>
  using Parts = SharedReducers<Reducer, (waves > 1) * waves * slots, 0>;
  template <class Reducer>
  using OfBlock = SharedReducers<Reducer, (blocks > 1) * slots, Parts<Reducer>::end>;
  static constexpr bool shares_results = waves > 1 || blocks > 1;
  template <class Reducer>
  using Results = SharedReducers<Reducer, shares_results * slots, OfBlock<Reducer>::end>;

  // Calls emit(slot, total) once for each slot, on one thread. The total is this block's alone.
  template <IsReducer Reducer, class Emit>
  static DEVICE void merge_once(Reducer (&own)[count], Emit emit) {
    UNROLL for (Reducer& each : own) each = merge_lanes<lanes, stride>(each);
    if (rank() % lanes == 0) {
      UNROLL for (int i = 0; i < count; ++i) {
        const int slot = group() * count + i;
        if constexpr (waves == 1) {
          emit(slot, own[i]);
        } else {
          Parts<Reducer>::store(rank() / lanes * slots + slot, own[i]);
        }
      }
    }
    if constexpr (waves > 1) {
      block_sync();
      for_own_slots([&](int slot) INLINE_LAMBDA {
        emit(slot, merge_pairwise<waves>([&](int wave) INLINE_LAMBDA {
               return Parts<Reducer>::load(wave * slots + slot);
             }));
      });
    }
  }

  // Gives every thread its group's totals. Each block also calls emit(slot, total) once for each
  // slot.
  template <IsReducer Reducer, class Emit>
  static DEVICE void merge_for_all(Reducer (&own)[count], Emit emit) {
    if constexpr (!shares_results) {
      merge_once(own, emit);
    } else {
      using Table = Results<Reducer>;
      if constexpr (blocks > 1) {
        merge_in_cluster(own);
      } else {
        merge_once(own, Table::store);
        block_sync();
      }
      UNROLL for (int i = 0; i < count; ++i) own[i] = Table::load(group() * count + i);
      // This comes last, so that nobody waits for what `emit` loads.
      for_own_slots([&](int slot) INLINE_LAMBDA { emit(slot, Table::load(slot)); });
    }
  }

 private:
  static DEVICE uint32 thread() { return thread_index(); }

  template <class Reducer>
  static DEVICE void merge_in_cluster(Reducer (&own)[count]) {
#if defined(CKPROF_HAS_GROUP_PRODUCTS)
    merge_once(own, OfBlock<Reducer>::store);
    cluster_sync_shared();
    for_own_slots([&](int slot) INLINE_LAMBDA {
      Results<Reducer>::store(slot, merge_pairwise<blocks>([&](int block) INLINE_LAMBDA {
                                return OfBlock<Reducer>::load_from(block, slot);
                              }));
    });
    // This also keeps each block alive until the others have read its totals.
    cluster_sync_shared();
#else
    static_assert(sizeof(Reducer) == 0, "this target has no clusters");
#endif
  }

  template <class Visit>
  static DEVICE void for_own_slots(Visit visit) {
    NO_UNROLL for (int slot = thread_index(); slot < slots; slot += threads) visit(slot);
  }
};

}  // namespace ckprof
