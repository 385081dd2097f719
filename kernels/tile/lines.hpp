// The main loop of the kernels that are bound by memory: one reduction along each line of a tensor,
// and one elementwise pass that uses its result. `line_view.hpp` defines the terms.
//
// One launch does it all if a line is left to one block, or to one cluster of blocks. Otherwise
// three launches do it. An operation is a class of which each thread makes one for its part of a
// line:
//
// clang-format off
//   Reducer, Term                       What a line is reduced to, and what each element adds to it.
//   terms(location, vectors, emit)      Calls emit(i, term) for each element i of the vectors.
//   store_results(config, line, total)  Static. Stores the line's own results, once per line.
//   applies                             Whether there is an elementwise pass, which needs these two:
//   prepare(i, total)                   Receives the total of the thread's i-th line.
//   apply(location, vectors)            Computes and stores the results of one vector.
//
// Three hooks are optional:
//
//   scaled_slice(location, total)       Changes the total of a slice before it is merged.
//   reduce_again(reduce)                Makes a second reduction, if `reduces_again` is true.
//   column_terms(location, vectors, emit)   Gives the terms for `ColumnTotals`.
// clang-format on
#pragma once

#include "tile/line_reader.hpp"

namespace ckprof {

namespace stage {
struct whole {};    // Reduces and applies.
struct partial {};  // Stores the total of each slice.
struct merge {};    // Reduces those totals, which are its inputs, and stores each line's.
struct apply {};    // Applies the stored totals, in the reverse order of `partial`.
}  // namespace stage

// Reducers in the workspace are stored word by word, in planes of equal size.
template <IsReducer Reducer, class Planes>
DEVICE void store_reducer(const Planes& planes, int64 index, const Reducer& reducer) {
  const auto words = bit_cast<WordsOf<Reducer>>(reducer);
  static_assert(sizeof(planes) / sizeof(planes[0]) == words_in<Reducer>);
  UNROLL for (int i = 0; i < words_in<Reducer>; ++i) {
    store_global(planes[i].tensor, index, Vector<int32, 1>{{bit_cast<int32>(words.each[i])}}, true);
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

// Adds this thread's terms to the totals of its lines.
template <class Term, bool again, class Config, IsReducer Reducer, int lines, class TermsOf>
DEVICE void reduce_partition(LineReader<Config>& reader, Reducer (&totals)[lines],
                             TermsOf terms_of) {
  reader.template read<again>([&]<class Location, int loads>(const Location(&locations)[loads],
                                                             const auto& vectors) INLINE_LAMBDA {
    Terms<Term, loads, Location::width / lines> terms[lines];
    UNROLL for (int load = 0; load < loads; ++load) {
      terms_of(locations[load], vectors[load], [&](int i, const Term& term) INLINE_LAMBDA {
        terms[i % lines].values[load][i / lines] = term;
        terms[i % lines].exists[load] = locations[load].valid;
      });
    }
    UNROLL for (int i = 0; i < lines; ++i) {
      totals[i] = Reducer::merged(totals[i], reduce_terms<Reducer>(terms[i]));
    }
  });
}

// Totals down the columns, which a block keeps in registers while it goes through many rows. This
// gives a layer norm the gradients of gamma and beta without reading its inputs a second time.
template <class Config, IsReducer Reducer>
struct ColumnTotals {
  using Groups = ThreadGroups<Config::threads, Config::threads / Config::threads_per_line, true,
                              Config::vector>;
  Reducer totals[Config::loads][Config::vector];

  // Each block stores its totals as one slice, for a `merge` launch.
  DEVICE void store(const Config& config) {
    static_assert(Groups::template Parts<Reducer>::end <= Config::merge_bytes);
    UNROLL for (int load = 0; load < Config::loads; ++load) {
      block_sync();
      Groups::merge_once(totals[load], [&](int slot, const Reducer& total) INLINE_LAMBDA {
        const int position = load * Groups::slots + slot;
        if (position >= config.length) return;
        store_reducer(config.column_totals, int64{block_index()} * config.length + position, total);
      });
    }
  }
};

template <class Operation, class Location>
concept ScalesSlices =
    requires(Operation operation, Location location) { operation.scaled_slice(location, {}); };

template <class Operation>
concept ReducesAgain = Operation::reduces_again;

template <class Operation, class Config>
class LineLoop {
 public:
  DEVICE LineLoop(const Config& config, typename Config::Offset tile, int slice)
      : config_(config),
        partition_(config, tile, slice),
        reader_(partition_),
        operation_(partition_) {}

  template <class Columns>
  DEVICE void run(Columns& columns) {
    if constexpr (is<stage::apply>) {
      load_totals();
    } else {
      reduce();
    }
    if constexpr (applies) apply(columns);
  }

 private:
  using Partition = LinePartition<Config>;
  using Groups = typename Partition::Groups;
  using Reducer = typename Operation::Reducer;
  template <class Stage>
  static constexpr bool is = is_same<typename Config::Stage, Stage>;
  static constexpr bool applies = Operation::applies && (is<stage::whole> || is<stage::apply>);

  DEVICE void reduce() {
    static_assert(Groups::template Results<Reducer>::end <= Config::merge_bytes);
    static_assert(Config::merge_bytes <= Config::shared_bytes);
    Reducer totals[Partition::lines];
    using Term = Conditional<is<stage::merge>, Reducer, typename Operation::Term>;
    reduce_partition<Term, false>(
        reader_, totals, [&](const auto& location, const auto& vectors, auto emit) INLINE_LAMBDA {
          if constexpr (is<stage::merge>) {
            emit(0, scaled_slice(location, bit_cast<Reducer>(vectors)));
          } else {
            operation_.terms(location, vectors, emit);
          }
        });
    const auto store_results = [&](int slot, const Reducer& total) INLINE_LAMBDA {
      const auto line = partition_.block_line + slot;
      if (line >= config_.lines) return;
      if constexpr (present<decltype(config_.totals)>) {
        store_reducer(config_.totals, int64{partition_.slice} * config_.lines + line, total);
      }
      if (!is<stage::partial> && partition_.slice == 0)
        Operation::store_results(config_, line, total);
    };
    if constexpr (applies) {
      Groups::merge_for_all(totals, store_results);
      UNROLL for (int i = 0; i < Partition::lines; ++i) operation_.prepare(i, totals[i]);
      reduce_again();
    } else {
      Groups::merge_once(totals, store_results);
    }
  }

  template <class Location>
  DEVICE Reducer scaled_slice(const Location& location, const Reducer& total) const {
    if constexpr (ScalesSlices<Operation, Location>)
      return operation_.scaled_slice(location, total);
    return total;
  }

  // The hook calls reduce(totals, terms_of, store_results), where a term is a reducer.
  DEVICE void reduce_again() {
    const auto again = [&]<class Second>(Second(&totals)[Partition::lines], auto terms_of,
                                         auto store_results) INLINE_LAMBDA {
      reduce_partition<Second, true>(reader_, totals, terms_of);
      if constexpr (Groups::shares_results) block_sync();
      Groups::merge_for_all(totals, [&](int slot, const Second& total) {
        const auto line = partition_.block_line + slot;
        if (line < config_.lines && partition_.slice == 0) store_results(line, total);
      });
    };
    if constexpr (ReducesAgain<Operation>) operation_.reduce_again(again);
  }

  DEVICE void load_totals() {
    if constexpr (present<decltype(config_.totals)>) {
      UNROLL for (int i = 0; i < Partition::lines; ++i) {
        const int64 index = index_of_line(config_.result, partition_.line + i);
        operation_.prepare(i, load_reducer<Reducer>(config_.totals, index));
      }
    }
  }

  template <class Columns>
  DEVICE void apply(Columns& columns) {
    reader_.template read<true>([&]<class Location, int loads>(const Location(&locations)[loads],
                                                               const auto& vectors) INLINE_LAMBDA {
      UNROLL for (int load = 0; load < loads; ++load) {
        if constexpr (present<Columns>) {
          auto& totals = columns.totals[load];
          operation_.column_terms(locations[load], vectors[load],
                                  [&](int i, const Reducer& term) INLINE_LAMBDA {
                                    totals[i] = Reducer::merged(totals[i], term);
                                  });
        }
        operation_.apply(locations[load], vectors[load]);
      }
    });
  }

  const Config& config_;
  const Partition partition_;
  LineReader<Config> reader_;
  Operation operation_;
};

// A tile is the lines of one block.
template <template <class> class Operation, class Config>
DEVICE void run_lines(const Config& argument) {
  const Config& config = in_place(argument);
  using Loop = LineLoop<Operation<Config>, Config>;
  if constexpr (present<decltype(config.column_totals)>) {
    ColumnTotals<Config, typename Operation<Config>::Reducer> columns;
    NO_UNROLL for (int tile = block_index(); tile < config.tiles.value; tile += block_count()) {
      Loop(config, tile, 0).run(columns);
    }
    columns.store(config);
  } else {
    constexpr bool reversed = is_same<typename Config::Stage, stage::apply>;
    int tile = block_index(), slice = reversed ? block_count() - 1 - tile : tile;
    if constexpr (reversed || is_same<typename Config::Stage, stage::partial>) {
      tile = divmod(slice, config.tiles);
    } else {
      slice = divmod(tile, Config::cluster);
    }
    Absent none;
    Loop(config, tile, slice).run(none);
  }
}

}  // namespace ckprof
