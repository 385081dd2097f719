// Attention and its gradients without matrix instructions or online softmax, to judge the tuned
// kernels on large problems. Beside each sum goes that of its terms' squared errors;
// `registry/ops/fmha/reference/accuracy.py` says where those come from.
//
// A block owns a tile of rows of one result: queries for O and dQ, keys for dK and dV. It meets the
// other side's rows a tile at a time. A thread has 4 by 4 scores of the two, which lie 16 apart.
#pragma once

#include "attention/reference_scores.hpp"

namespace ckprof::reference {

inline constexpr int tile = 64, side = 16, each = tile / side;

DEVICE int own_row(int i) { return thread_index() / side + i * side; }
DEVICE int other_row(int j) { return thread_index() % side + j * side; }

// Rows of 128 bytes in shared memory, with a gap that spreads them over the banks.
template <class Real>
struct Panel {
  static constexpr int depth = 128 / sizeof(Real), run = 16 / sizeof(Real);
  int first_row;

  DEVICE int address(int row, int k) const { return (first_row + row) * 144 + k * sizeof(Real); }
  DEVICE Real get(int row, int k) const { return load_shared<Real, 1>(address(row, k)).get(0); }
  DEVICE void put(int row, int k, Real value) const {
    store_shared(address(row, k), Vector<Real, 1>{{value}});
  }

  // Neighbouring threads take neighbouring k, or else neighbouring rows.
  template <int rows, bool along_k, class Element>
  DEVICE void fill(Element element) const {
    const uint32 thread = thread_index();
    UNROLL for (int done = 0; done < rows * depth; done += side * side) {
      const int row = along_k ? done / depth + thread / depth : thread % rows;
      const int k = along_k ? thread % depth : done / rows + thread / rows;
      put(row, k, element(row, k));
    }
  }
};

// sums += a times the transpose of b, or of b's squares.
template <bool squared, class Real, int columns>
DEVICE void multiply(Real (&sums)[each][columns], Panel<Real> a, Panel<Real> b) {
  constexpr int run = Panel<Real>::run;
  NO_UNROLL for (int first = 0; first < Panel<Real>::depth; first += run) {
    Vector<Real, run> left[each];
    UNROLL for (int i = 0; i < each; ++i) left[i] =
        load_shared<Real, run>(a.address(own_row(i), first));
    UNROLL for (int j = 0; j < columns; ++j) {
      const auto right = load_shared<Real, run>(b.address(other_row(j), first));
      UNROLL for (int k = 0; k < run; ++k) {
        const Real factor = squared ? right.get(k) * right.get(k) : right.get(k);
        UNROLL for (int i = 0; i < each; ++i) sums[i][j] += left[i].get(k) * factor;
      }
    }
  }
}

template <class Config, class Real = typename Config::Real>
struct Block {
  static constexpr bool owns_keys = Config::owns_keys;
  static constexpr int depth = Panel<Real>::depth, columns = Config::columns / side;
  using Square = Real[each][each];

  const Config& config;
  Rows<Config> rows;
  int own_head, first_own, first_column;
  Real sums[each][columns] = {}, squares[each][columns] = {};

  DEVICE int query(int first_other, int i, int j) const {
    return owns_keys ? first_other + other_row(j) : first_own + own_row(i);
  }
  DEVICE int key(int first_other, int i, int j) const {
    return owns_keys ? first_own + own_row(i) : first_other + other_row(j);
  }

  template <bool of_keys, class View>
  DEVICE float element(const View& view, int head, int row, int column) const {
    return rows.template element<of_keys>(view, of_keys ? head / config.group : head, row, column);
  }

  // Calls `visit(scores, first_other)` for each of the other side's tiles that the mask leaves.
  template <class Visit>
  DEVICE void for_each_tile(Visit visit) const {
    const int heads = owns_keys ? config.group : 1;
    for (int head = own_head * heads; head < (own_head + 1) * heads; ++head) {
      const Scores<Config> scores(rows, head);
      for (int first = 0; first < rows.template count<!owns_keys>(); first += tile) {
        if (scores.any_seen(owns_keys ? first : first_own, owns_keys ? first_own : first, tile))
          visit(scores, first);
      }
    }
  }

  // The products along the head, of a tensor of queries and one of keys.
  template <class OfQueries, class OfKeys>
  DEVICE void products(Square& result, const OfQueries& of_queries, const OfKeys& of_keys, int head,
                       int first_other) const {
    const Panel<Real> own{0}, other{tile};
    NO_UNROLL for (int first = 0; first < of_queries.width; first += depth) {
      block_sync();
      (owns_keys ? other : own).template fill<tile, true>([&](int row, int k) {
        return element<false>(of_queries, head, (owns_keys ? first_other : first_own) + row,
                              first + k);
      });
      (owns_keys ? own : other).template fill<tile, true>([&](int row, int k) {
        return element<true>(of_keys, head, (owns_keys ? first_own : first_other) + row, first + k);
      });
      block_sync();
      multiply<false>(result, own, other);
    }
  }

  // Adds the other side's rows of `factors`, each times its term.
  template <class View>
  DEVICE void add(const Square& terms, const Square& errors, const View& factors, int head,
                  int first_other) {
    const Panel<Real> of_terms{0}, of_errors{tile}, of_factors{2 * tile};
    UNROLL for (int first = 0; first < tile; first += depth) {
      block_sync();
      UNROLL for (int i = 0; i < each; ++i) {
        UNROLL for (int j = first / side; j < (first + depth) / side; ++j) {
          of_terms.put(own_row(i), other_row(j) - first, terms[i][j]);
          of_errors.put(own_row(i), other_row(j) - first, errors[i][j] * errors[i][j]);
        }
      }
      of_factors.template fill<Config::columns, false>([&](int column, int k) {
        return element<!owns_keys>(factors, head, first_other + first + k, first_column + column);
      });
      block_sync();
      multiply<false>(sums, of_terms, of_factors);
      if constexpr (requires { config.allowed; }) multiply<true>(squares, of_errors, of_factors);
    }
  }

  DEVICE float noise(Real lse) const {
    const auto& accuracy = config.accuracy;
    const float size = magnitude<float>(lse);
    return accuracy.per_score * ((size < accuracy.absorbing ? size : 0) + accuracy.score_size);
  }

  DEVICE float error_of(float weight, float noise, float unit) const {
    const auto& accuracy = config.accuracy;
    return weight * (accuracy.rounding + accuracy.summing + noise) +
           smaller(2 * weight, accuracy.underflow * unit);
  }

  DEVICE float allowed(float expected, float error) const {
    const auto& accuracy = config.accuracy;
    return accuracy.deviations * error + accuracy.negligible +
           (accuracy.rounding + accuracy.summing) * magnitude(expected);
  }

  DEVICE void store(Real factor) const {
    const auto& view = config.result;
    UNROLL for (int i = 0; i < each; ++i) {
      UNROLL for (int j = 0; j < columns; ++j) {
        const int row = first_own + own_row(i), column = first_column + other_row(j);
        if (row >= rows.template count<owns_keys>() || column >= view.width) continue;
        const int64 offset = rows.template offset<owns_keys>(view, own_head, row, column);
        const float sum = factor * sums[i][j];
        write(view.tensor, offset, sum);
        if constexpr (requires { config.allowed; })
          write(config.allowed, offset, allowed(sum, factor * square_root(squares[i][j])));
      }
    }
  }
};

template <class Config, class Solve>
DEVICE void for_each_block(const Config& config, Solve solve) {
  const int heads = Config::owns_keys ? config.heads / config.group : config.heads;
  for (int64 job = block_index(); job < config.jobs; job += block_count()) {
    const int chunk = job % config.chunks, own_tile = job / config.chunks % config.tiles;
    const int64 rest = job / config.chunks / config.tiles;
    Block<Config> block{config, Rows<Config>(config, rest / heads), static_cast<int>(rest % heads),
                        own_tile * tile, chunk * Config::columns};
    if (block.first_own < block.rows.template count<Config::owns_keys>()) solve(block);
  }
}

// The largest score of each of a thread's rows, and what the log-sum-exp adds to it. The two stay
// apart, because a huge score would absorb the second.
template <class Config, class Real>
DEVICE void row_statistics(const Block<Config>& block, Real (&tops)[each], Real (&logs)[each]) {
  Real totals[each] = {};
  for (Real& top : tops) top = lowest_float;
  const auto join = [&](int i, Real top, Real total) {
    const Real both = larger(tops[i], top);
    totals[i] = totals[i] * exponential(tops[i] - both) + total * exponential(top - both);
    tops[i] = both;
  };
  block.for_each_tile([&](const Scores<Config>& scores, int first) {
    Real products[each][each] = {};
    block.products(products, block.config.q, block.config.k, scores.head, first);
    UNROLL for (int n = 0; n < each * each; ++n) {
      const int i = n / each, j = n % each;
      join(i, scores.score(products[i][j], block.query(first, i, j), block.key(first, i, j)), 1);
    }
  });
  const Panel<Real> of_tops{0}, of_totals{tile};
  block_sync();
  UNROLL for (int i = 0; i < each; ++i) {
    of_tops.put(own_row(i), other_row(0), tops[i]);
    of_totals.put(own_row(i), other_row(0), totals[i]);
    totals[i] = 0;
  }
  block_sync();
  UNROLL for (int i = 0; i < each; ++i) {
    NO_UNROLL for (int x = 0; x < side; ++x)
        join(i, of_tops.get(own_row(i), x), of_totals.get(own_row(i), x));
    logs[i] = totals[i] > 0 ? logarithm(totals[i]) : minus_infinity();
  }
}

}  // namespace ckprof::reference

namespace ckprof {

template <class Config, class Real = typename Config::Real>
DEVICE void reference_forward(const Config& config) {
  using namespace reference;
  for_each_block(config, [&](Block<Config>& block) {
    Real tops[each], logs[each], lse[each];
    row_statistics(block, tops, logs);
    UNROLL for (int i = 0; i < each; ++i) {
      const Real stored = lse[i] = tops[i] + logs[i];
      if (stored == minus_infinity()) lse[i] = logs[i] = 0;
      if constexpr (requires { config.lse; }) {
        const int row = block.first_own + own_row(i);
        if (row >= block.rows.queries || block.first_column + other_row(0) > 0) continue;
        const int64 offset = block.rows.template offset<false>(config.lse, block.own_head, row, 0);
        write(config.lse.tensor, offset, stored);
        if constexpr (requires { config.lse_allowed; }) {
          const auto& accuracy = config.accuracy;
          write(config.lse_allowed, offset,
                accuracy.deviations * (block.noise(lse[i]) + accuracy.summing) + accuracy.lse);
        }
      }
    }
    block.for_each_tile([&](const Scores<Config>& scores, int first) {
      Real terms[each][each] = {}, errors[each][each];
      block.products(terms, config.q, config.k, scores.head, first);
      UNROLL for (int n = 0; n < each * each; ++n) {
        const int i = n / each, j = n % each;
        const int query = block.query(first, i, j), key = block.key(first, i, j);
        const Real weight = exponential(scores.score(terms[i][j], query, key) - tops[i] - logs[i]);
        const Real dropout = scores.dropout(query, key), largest = exponential(-logs[i]);
        terms[i][j] = dropout * weight;
        errors[i][j] = dropout * block.error_of(weight, block.noise(lse[i]), largest);
      }
      block.add(terms, errors, config.v, scores.head, first);
    });
    if constexpr (requires { config.v_descale; }) {
      block.store(read(config.v_descale, 0));
    } else {
      block.store(1);
    }
  });
}

// What rounding took from each given log-sum-exp, or zero if it is off by more than its last place.
template <class Config, class Real = typename Config::Real>
DEVICE void reference_remainders(const Config& config) {
  using namespace reference;
  for_each_block(config, [&](Block<Config>& block) {
    Real tops[each], logs[each];
    row_statistics(block, tops, logs);
    UNROLL for (int i = 0; i < each; ++i) {
      const int row = block.first_own + own_row(i);
      if (row >= block.rows.queries || other_row(0) > 0) continue;
      const int64 offset = block.rows.template offset<false>(config.lse, block.own_head, row, 0);
      const float given = read(config.lse.tensor, offset), remainder = tops[i] - given + logs[i];
      const bool is_rounding =
          given != minus_infinity() && magnitude(remainder) <= 0x1p-23f * magnitude(given);
      write(config.result, offset, is_rounding ? remainder : 0);
    }
  });
}

// One gradient. That of V sums weights times dO; the others, dS times `factors`.
template <class Config, class Real = typename Config::Real>
DEVICE void reference_backward(const Config& config) {
  using namespace reference;
  for_each_block(config, [&](Block<Config>& block) {
    const auto& rows = block.rows;
    block.for_each_tile([&](const Scores<Config>& scores, int first) {
      Real terms[each][each] = {}, errors[each][each] = {};
      block.products(terms, config.q, config.k, scores.head, first);
      if constexpr (!Config::of_v) block.products(errors, config.d_o, config.v, scores.head, first);
      UNROLL for (int n = 0; n < each * each; ++n) {
        const int i = n / each, j = n % each;
        const int query = block.query(first, i, j), key = block.key(first, i, j);
        const bool exists = query < rows.queries;
        const int64 of_row = rows.template offset<false>(config.lse, scores.head, query, 0);
        const float given = read(config.lse.tensor, of_row, exists);
        const Real lse = given == minus_infinity() ? 0 : given;
        Real exponent = scores.score(terms[i][j], query, key) - lse;
        if constexpr (requires { config.remainders; })
          exponent -= read(config.remainders, of_row, exists);
        const Real weight = exponential(exponent);
        const Real dropout = scores.dropout(query, key);
        const float error = block.error_of(weight, block.noise(lse), 1);
        if constexpr (Config::of_v) {
          terms[i][j] = dropout * weight;
          errors[i][j] = dropout * error;
        } else {
          const Real excess = dropout * errors[i][j] - read(config.deltas, of_row, exists);
          const Real gradient = terms[i][j] = weight * excess;
          errors[i][j] =
              1.41421356f * error * magnitude(excess) + weight * config.accuracy.cancellation +
              smaller<float>(2 * magnitude(gradient), config.accuracy.gradient_underflow);
        }
        if constexpr (requires { config.dbias; }) {
          if (!exists || key >= rows.keys || block.first_column > 0) continue;
          const int64 matrix = int64{rows.number} * config.heads + scores.head;
          const int64 offset = (matrix * config.queries + query) * config.keys + key;
          write(config.dbias, offset, terms[i][j]);
          write(config.dbias_allowed, offset, block.allowed(terms[i][j], errors[i][j]));
        }
      }
      block.add(terms, errors, config.factors, scores.head, first);
    });
    block.store(Config::of_v ? 1 : config.scale);
  });
}

}  // namespace ckprof
