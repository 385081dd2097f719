// A reference for attention and its gradients, without matrix instructions or an online softmax. It
// checks the tuned kernels on large problems. With each sum it also adds up the squared error
// bounds of the terms, which `registry/ops/fmha/reference/accuracy.py` derives.
//
// A block keeps a tile of one result's rows resident: queries for O and dQ, or keys for dK and dV.
// It streams the other side a tile at a time. Each thread computes 4 by 4 scores, which lie 16 rows
// and columns apart.
#pragma once

#include "attention/reference_scores.hpp"

namespace ckprof::reference {

inline constexpr int tile = 64, side = 16, each = tile / side;

DEVICE int resident_row(int i) { return thread_index() / side + i * side; }
DEVICE int streamed_row(int j) { return thread_index() % side + j * side; }

template <class Accuracy>
DEVICE float noise_of(const Accuracy& accuracy, float lse) {
  const float size = magnitude(lse);
  return accuracy.per_score * ((size < accuracy.absorbing ? size : 0) + accuracy.score_size);
}

template <class Accuracy>
DEVICE float allowance(const Accuracy& accuracy, float expected, float error) {
  return accuracy.deviations * error + accuracy.negligible +
         (accuracy.rounding + accuracy.summing) * magnitude(expected);
}

// Rows of 128 bytes in shared memory, with a gap that spreads them over the banks.
template <class Real>
struct Panel {
  static constexpr int row_bytes = 144;
  static constexpr int depth = 128 / sizeof(Real), run = 16 / sizeof(Real);
  int first_row;

  DEVICE int address(int row, int k) const {
    return (first_row + row) * row_bytes + k * sizeof(Real);
  }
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
        load_shared<Real, run>(a.address(resident_row(i), first));
    UNROLL for (int j = 0; j < columns; ++j) {
      const auto right = load_shared<Real, run>(b.address(streamed_row(j), first));
      UNROLL for (int k = 0; k < run; ++k) {
        const Real factor = squared ? right.get(k) * right.get(k) : right.get(k);
        UNROLL for (int i = 0; i < each; ++i) sums[i][j] += left[i].get(k) * factor;
      }
    }
  }
}

template <class Config, class Real = typename Config::Real>
struct Block {
  static constexpr bool rows_are_keys = Config::rows_are_keys;
  static constexpr int depth = Panel<Real>::depth, columns = Config::columns / side;
  using Square = Real[each][each];
  static_assert((2 * tile + Config::columns) * Panel<Real>::row_bytes <= Config::shared_bytes);

  const Config& config;
  Rows<Config> rows;
  int block_head, first_row, first_column;
  Real sums[each][columns] = {}, squares[each][columns] = {};

  DEVICE int query(int start, int i, int j) const {
    return rows_are_keys ? start + streamed_row(j) : first_row + resident_row(i);
  }
  DEVICE int key(int start, int i, int j) const {
    return rows_are_keys ? first_row + resident_row(i) : start + streamed_row(j);
  }

  template <bool of_keys, class View>
  DEVICE float element(const View& view, int head, int row, int column) const {
    return rows.template element<of_keys>(view, of_keys ? head / config.group : head, row, column);
  }

  // Calls `visit(scores, start)` for each streamed tile that is not fully masked. `start` is the
  // tile's first row.
  template <class Visit>
  DEVICE void for_each_tile(Visit visit) const {
    const int heads = rows_are_keys ? config.group : 1;
    for (int head = block_head * heads; head < (block_head + 1) * heads; ++head) {
      const Scores<Config> scores(rows, head);
      for (int first = 0; first < rows.template count<!rows_are_keys>(); first += tile) {
        if (scores.any_seen(rows_are_keys ? first : first_row, rows_are_keys ? first_row : first,
                            tile))
          visit(scores, first);
      }
    }
  }

  // Multiplies a tensor indexed by queries and one indexed by keys, reducing over the head.
  template <class OfQueries, class OfKeys>
  DEVICE void products(Square& result, const OfQueries& of_queries, const OfKeys& of_keys, int head,
                       int start) const {
    const Panel<Real> resident{0}, streamed{tile};
    NO_UNROLL for (int first = 0; first < of_queries.width; first += depth) {
      block_sync();
      (rows_are_keys ? streamed : resident).template fill<tile, true>([&](int row, int k) {
        return element<false>(of_queries, head, (rows_are_keys ? start : first_row) + row,
                              first + k);
      });
      (rows_are_keys ? resident : streamed).template fill<tile, true>([&](int row, int k) {
        return element<true>(of_keys, head, (rows_are_keys ? first_row : start) + row, first + k);
      });
      block_sync();
      multiply<false>(result, resident, streamed);
    }
  }

  // Computes sums += terms * factors, and squares += errors^2 * factors^2.
  template <class View>
  DEVICE void add(const Square& terms, const Square& errors, const View& factors, int head,
                  int start) {
    const Panel<Real> of_terms{0}, of_errors{tile}, of_factors{2 * tile};
    UNROLL for (int first = 0; first < tile; first += depth) {
      block_sync();
      UNROLL for (int i = 0; i < each; ++i) {
        UNROLL for (int j = first / side; j < (first + depth) / side; ++j) {
          of_terms.put(resident_row(i), streamed_row(j) - first, terms[i][j]);
          of_errors.put(resident_row(i), streamed_row(j) - first, errors[i][j] * errors[i][j]);
        }
      }
      of_factors.template fill<Config::columns, false>([&](int column, int k) {
        return element<!rows_are_keys>(factors, head, start + first + k, first_column + column);
      });
      block_sync();
      multiply<false>(sums, of_terms, of_factors);
      if constexpr (present<decltype(config.allowed)>)
        multiply<true>(squares, of_errors, of_factors);
    }
  }

  DEVICE float noise(Real lse) const { return noise_of(config.accuracy, lse); }

  DEVICE float error_of(float p, float noise, float unit) const {
    const auto& accuracy = config.accuracy;
    return p * (accuracy.rounding + accuracy.summing + noise) +
           smaller(2 * p, accuracy.underflow * unit);
  }

  DEVICE float allowed(float expected, float error) const {
    return allowance(config.accuracy, expected, error);
  }

  DEVICE void store(Real factor) const {
    const auto& view = config.result;
    UNROLL for (int i = 0; i < each; ++i) {
      UNROLL for (int j = 0; j < columns; ++j) {
        const int row = first_row + resident_row(i), column = first_column + streamed_row(j);
        if (row >= rows.template count<rows_are_keys>() || column >= view.width) continue;
        const int64 offset = rows.template offset<rows_are_keys>(view, block_head, row, column);
        const float sum = factor * sums[i][j];
        write(view.tensor, offset, sum);
        if constexpr (present<decltype(config.allowed)>)
          write(config.allowed, offset, allowed(sum, factor * square_root(squares[i][j])));
      }
    }
  }
};

template <class Config, class Solve>
DEVICE void for_each_block(const Config& config, Solve solve) {
  const int heads = Config::rows_are_keys ? config.heads / config.group : config.heads;
  for (int64 index = block_index(); index < config.work_tiles; index += block_count()) {
    const int chunk = index % config.chunks, row_tile = index / config.chunks % config.tiles;
    const int64 rest = index / config.chunks / config.tiles;
    Block<Config> block{config, Rows<Config>(config, rest / heads), static_cast<int>(rest % heads),
                        row_tile * tile, chunk * Config::columns};
    if (block.first_row < block.rows.template count<Config::rows_are_keys>()) solve(block);
  }
}

// Computes the row max and the logarithm of the row sum for each of a thread's rows. They are not
// added to a log-sum-exp here, because a huge row max would absorb the logarithm.
template <class Config, class Real>
DEVICE void row_statistics(const Block<Config>& block, Real (&maxima)[each], Real (&logs)[each]) {
  Real totals[each] = {};
  for (Real& row_max : maxima) row_max = lowest_float;
  const auto join = [&](int i, Real row_max, Real total) {
    const Real both = larger(maxima[i], row_max);
    totals[i] = totals[i] * exponential(maxima[i] - both) + total * exponential(row_max - both);
    maxima[i] = both;
  };
  block.for_each_tile([&](const Scores<Config>& scores, int first) {
    Real products[each][each] = {};
    block.products(products, block.config.q, block.config.k, scores.head, first);
    UNROLL for (int n = 0; n < each * each; ++n) {
      const int i = n / each, j = n % each;
      join(i, scores.score(products[i][j], block.query(first, i, j), block.key(first, i, j)), 1);
    }
  });
  const Panel<Real> of_maxima{0}, of_totals{tile};
  block_sync();
  UNROLL for (int i = 0; i < each; ++i) {
    of_maxima.put(resident_row(i), streamed_row(0), maxima[i]);
    of_totals.put(resident_row(i), streamed_row(0), totals[i]);
    totals[i] = 0;
  }
  block_sync();
  UNROLL for (int i = 0; i < each; ++i) {
    NO_UNROLL for (int x = 0; x < side; ++x)
        join(i, of_maxima.get(resident_row(i), x), of_totals.get(resident_row(i), x));
    logs[i] = totals[i] > 0 ? logarithm(totals[i]) : minus_infinity();
  }
}

}  // namespace ckprof::reference

namespace ckprof {

template <class Config, class Real = typename Config::Real>
DEVICE void reference_forward(const Config& config) {
  using namespace reference;
  for_each_block(config, [&](Block<Config>& block) {
    Real maxima[each], logs[each], lse[each];
    Real shares[each];  // The part of each row's softmax that the sink logit leaves to the keys.
    row_statistics(block, maxima, logs);
    UNROLL for (int i = 0; i < each; ++i) {
      Real stored = maxima[i] + logs[i];
      if (stored == minus_infinity()) logs[i] = 0;
      shares[i] = 1;
      if constexpr (present<decltype(config.sink_logits)>) {
        const Real of_keys = stored, logit = read(config.sink_logits, block.block_head);
        if (logit != minus_infinity()) {
          stored = larger(of_keys, logit) + logarithm(1 + exponential(-magnitude(of_keys - logit)));
          shares[i] = exponential(of_keys - stored);
        }
      }
      lse[i] = stored == minus_infinity() ? 0 : stored;
      if constexpr (present<decltype(config.lse)>) {
        const int row = block.first_row + resident_row(i);
        if (row >= block.rows.queries || block.first_column + streamed_row(0) > 0) continue;
        const int64 offset =
            block.rows.template offset<false>(config.lse, block.block_head, row, 0);
        write(config.lse.tensor, offset, stored);
        if constexpr (present<decltype(config.lse_allowed)>) {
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
        const Real p =
            shares[i] * exponential(scores.score(terms[i][j], query, key) - maxima[i] - logs[i]);
        const Real dropout = scores.dropout(query, key),
                   largest = shares[i] * exponential(-logs[i]);
        terms[i][j] = dropout * p;
        errors[i][j] = dropout * block.error_of(p, block.noise(lse[i]), largest);
      }
      block.add(terms, errors, config.v, scores.head, first);
    });
    if constexpr (present<decltype(config.v_descale)>) {
      block.store(read(config.v_descale, 0));
    } else {
      block.store(1);
    }
  });
}

// Stores the rounding error of each given log-sum-exp, or zero if it is off by more than one ulp.
template <class Config, class Real = typename Config::Real>
DEVICE void reference_remainders(const Config& config) {
  using namespace reference;
  for_each_block(config, [&](Block<Config>& block) {
    Real maxima[each], logs[each];
    row_statistics(block, maxima, logs);
    UNROLL for (int i = 0; i < each; ++i) {
      const int row = block.first_row + resident_row(i);
      if (row >= block.rows.queries || streamed_row(0) > 0) continue;
      const int64 offset = block.rows.template offset<false>(config.lse, block.block_head, row, 0);
      const float given = read(config.lse.tensor, offset), remainder = maxima[i] - given + logs[i];
      const bool is_rounding =
          given != minus_infinity() && magnitude(remainder) <= 0x1p-23f * magnitude(given);
      write(config.result, offset, is_rounding ? remainder : 0);
    }
  });
}

// Computes each row's term of the gradient of its head's sink logit.
template <class Config>
DEVICE void reference_sink_gradient(const Config& config) {
  using namespace reference;
  const auto solve = [&](const Rows<Config>& rows, int head, int row, int) {
    const int64 offset = rows.template offset<false>(config.lse, head, row, 0);
    const float given = read(config.lse.tensor, offset), delta = read(config.deltas, offset);
    const double lse = given == minus_infinity() ? 0 : given;
    const float share = exponential(read(config.sink_logits, head) - lse);
    const auto& accuracy = config.accuracy;
    const float error = noise_of(accuracy, lse) * magnitude(delta) + accuracy.cancellation;
    write(config.result, offset, -share * delta);
    write(config.allowed, offset, allowance(accuracy, share * delta, share * error));
  };
  for_each_element<false>(config, config.heads, 1, solve);
}

// Computes one gradient: dV = P^T dO, or else dQ or dK as the product of dS and `factors`.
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
        if constexpr (present<decltype(config.remainders)>)
          exponent -= read(config.remainders, of_row, exists);
        const Real p = exponential(exponent);
        const Real dropout = scores.dropout(query, key);
        const float error = block.error_of(p, block.noise(lse), 1);
        if constexpr (Config::of_v) {
          terms[i][j] = dropout * p;
          errors[i][j] = dropout * error;
        } else {
          const Real excess = dropout * errors[i][j] - read(config.deltas, of_row, exists);
          const Real gradient = terms[i][j] = p * excess;
          errors[i][j] =
              1.41421356f * error * magnitude(excess) + p * config.accuracy.cancellation +
              smaller<float>(2 * magnitude(gradient), config.accuracy.gradient_underflow);
        }
        if constexpr (present<decltype(config.dbias)>) {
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
