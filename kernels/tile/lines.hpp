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
//   applies                             Whether there is an elementwise pass, which needs these:
//   prepare(i, total)                   Receives the total of the thread's i-th line.
//   apply(location, vectors)            Returns the results of one vector.
//   store(location, results)            Stores them.
//
// Three hooks are optional:
//
//   scaled_slice(location, total)       Changes the total of a slice before it is merged.
//   reduce_again(reduce)                Makes a second reduction, if `reduces_again` is true.
//   parameter_terms(location, vectors, emit)   Gives the terms of the totals across lines.
// clang-format on
#pragma once

#include "tile/line_reader.hpp"
#include "tile/line_totals.hpp"

namespace ckprof {

namespace stage {
struct whole {};    // Reduces and applies.
struct partial {};  // Stores the total of each slice.
struct merge {};    // Reduces those totals, which are its inputs, and stores each line's.
struct apply {};    // Applies the stored totals, in the reverse order of `partial`.
}  // namespace stage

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

  // `across` collects totals across the lines, unless it is absent.
  template <class Across>
  DEVICE void run(Across& across) {
    if constexpr (is<stage::apply>) {
      load_totals();
    } else {
      reduce();
    }
    if constexpr (applies) apply(across);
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
      if (!is<stage::partial> && partition_.slice == 0) {
        Operation::store_results(config_, line, total);
      }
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
    if constexpr (ScalesSlices<Operation, Location>) {
      return operation_.scaled_slice(location, total);
    }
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

  // The compiler may not move a load above a store. So a round computes all of its results before
  // it stores any, and its loads of small tensors such as gamma can be in flight together.
  template <class Across>
  DEVICE void apply(Across& across) {
    reader_.template read<true>([&]<class Location, int loads>(const Location(&locations)[loads],
                                                               const auto& vectors) INLINE_LAMBDA {
      decltype(operation_.apply(locations[0], vectors[0])) results[loads];
      UNROLL for (int load = 0; load < loads; ++load) {
        if constexpr (present<Across>) {
          operation_.parameter_terms(locations[load], vectors[load],
                                     [&](int i, const Reducer& term)
                                         INLINE_LAMBDA { across.add(load, i, term); });
        }
        results[load] = operation_.apply(locations[load], vectors[load]);
      }
      UNROLL for (int load = 0; load < loads; ++load) {
        operation_.store(locations[load], results[load]);
      }
      if constexpr (present<Across>) across.end_round(config_, locations);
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
  using Reducer = typename Operation<Config>::Reducer;
  if constexpr (present<decltype(config.column_totals)>) {
    ColumnTotals<Config, Reducer> columns;
    NO_UNROLL for (int tile = block_index(); tile < config.tiles.value; tile += block_count()) {
      // The totals leave room for only a few blocks, so memory would idle while they compute.
      const int next = tile + block_count();
      if (next < config.tiles.value) LineReader<Config>::prefetch({config, next, 0});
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
    Conditional<present<decltype(config.segment_totals)>, SegmentTotals<Config, Reducer>, Absent>
        segments;
    Loop(config, tile, slice).run(segments);
  }
}

}  // namespace ckprof
