// A stable counting sort of the routes by expert, in one launch. Only counts are added atomically,
// so the order never varies.
#pragma once

#include "moe/routes.hpp"

namespace ckprof {

template <class Record>
struct SharedArray {
  using Words = Vector<int32, sizeof(Record) / 4>;
  int start;

  DEVICE int address(int index) const { return start + index * int{sizeof(Record)}; }
  DEVICE Record operator[](int index) const {
    return bit_cast<Record>(load_shared<int32, Words::size>(address(index)));
  }
  DEVICE void set(int index, const Record& record) const {
    store_shared(address(index), bit_cast<Words>(record));
  }
};

template <class Config>
class RouteSorter {
 public:
  DEVICE explicit RouteSorter(const Config& config)
      : config_(config),
        first_(block_index() * config.share),
        end_(smaller(first_ + config.share, config.routes)) {}

  // Bucket b is counted in entry b + 1, so that running sums give each bucket its start.
  DEVICE void count() {
    for_each_entry([&](int entry) {
      starts_.set(entry, {});
      placed_.set(entry, 0);
    });
    block_sync();
    constexpr int together = 4;
    for (int first = thread_index(); first < config_.routes; first += together * threads) {
      int buckets[together];
      UNROLL for (int i = 0; i < together; ++i) buckets[i] = bucket_of(first + i * threads);
      UNROLL for (int i = 0; i < together; ++i) {
        const int route = first + i * threads;
        if (route < config_.routes) increment_shared(starts_.address(buckets[i] + 1));
        if (route < first_) increment_shared(placed_.address(buckets[i]));
      }
    }
    block_sync();
  }

  // A prefix sum turns the counts into each bucket's first row and first row tile.
  DEVICE void accumulate() {
    for_each_entry([&](int entry) {
      const int rows = starts_[entry].row;
      starts_.set(entry, {rows, ceil_div(rows, config_.tile_rows)});
    });
    for (int distance = 1; distance <= config_.experts; distance *= 2) {
      block_sync();
      for_each_entry([&](int entry) {
        const Start own = starts_[entry], before = starts_[larger(entry - distance, 0)];
        spare_.set(entry, {own.row + before.row, own.tile + before.tile});
      });
      const SharedArray<Start> summed = spare_;
      spare_ = starts_;
      starts_ = summed;
    }
    block_sync();
  }

  DEVICE void write_tables() const {
    if (block_index() == 0) {
      for_each_entry([&](int entry) { store_record(config_.starts, entry, starts_[entry]); });
    }
    for (int tile = block_index() * threads + thread_index(); tile < config_.most_tiles;
         tile += block_count() * threads) {
      int bucket = 0;
      for (int step = Config::capacity / 2; step; step /= 2) {
        if (bucket + step <= config_.experts && starts_[bucket + step].tile <= tile) bucket += step;
      }
      const Start start = starts_[bucket], end = starts_[bucket + 1];
      const int row =
          tile < end.tile ? start.row + (tile - start.tile) * config_.tile_rows : end.row;
      const int rows = smaller(end.row - row, config_.tile_rows);
      store_record(config_.row_tiles, tile, RowTile{bucket, row, rows});
    }
  }

  // Gives each of this block's routes its sorted row. In each pass, a thread takes one route.
  DEVICE void place() const {
    const int own = thread_index();
    for (int first = first_; first < end_; first += threads) {
      const int count = smaller(end_ - first, int{threads}), bucket = bucket_of(first + own);
      buckets_.set(own, bucket);
      block_sync();
      if (own < count) {
        int row = starts_[bucket].row + placed_[bucket];
        _Pragma("unroll 4") for (int other = 0; other < own; ++other) {
          row += buckets_[other] == bucket;
        }
        write_row(row, first + own, bucket);
        rows_.set(own, row);
      }
      block_sync();
      if (own < count) increment_shared(placed_.address(bucket));
      if constexpr (present<decltype(config_.sorted_a)>) gather(first, count);
      if constexpr (present<decltype(config_.sorted_scales)>) gather_scales(first, count);
    }
  }

 private:
  static constexpr int threads = Config::threads, capacity = Config::capacity;

  template <class Visit>
  DEVICE void for_each_entry(Visit visit) const {
    for (int entry = thread_index(); entry < config_.experts + 2; entry += threads) visit(entry);
  }

  // Only this reads an expert id, so an id that is out of range never becomes an address.
  DEVICE int bucket_of(int route) const {
    const int id = load_global<1>(config_.expert_ids, int64{route}, route < config_.routes).get(0);
    return inside(id, config_.experts) ? id : config_.experts;
  }

  DEVICE void write_row(int row, int route, int bucket) const {
    store_record(config_.sorted_routes, row, route);
    if constexpr (present<decltype(config_.sorted_weights)>) {
      const bool counts = bucket < config_.experts;
      const auto weight = load_global<1>(config_.routing_weights, int64{route}, counts);
      store_global(config_.sorted_weights, int64{row}, weight, true);
    }
  }

  DEVICE void gather(int first_route, int count) const {
    constexpr int vector = Config::vector, together = 8;
    using Values = decltype(load_global<vector>(config_.a, 0, true));
    for (int first = 0; first < count; first += together) {
      for (int k = thread_index() * vector; k < config_.k; k += threads * vector) {
        Values values[together];
        UNROLL for (int i = 0; i < together; ++i) {
          const int64 row = static_cast<uint32>(first_route + first + i) / config_.routes_per_row;
          values[i] = load_global<vector>(config_.a, row * config_.k + k, first + i < count);
        }
        UNROLL for (int i = 0; i < together; ++i) {
          const int64 row = rows_[smaller(first + i, count - 1)];
          store_global(config_.sorted_a, row * config_.k + k, values[i], first + i < count);
        }
      }
    }
  }

  DEVICE void gather_scales(int first_route, int count) const {
    const int steps = config_.scale_steps;
    for (int index = thread_index(); index < count * steps; index += threads) {
      int own = index;
      const int step = divmod(own, steps);
      const int row = static_cast<uint32>(first_route + own) / config_.routes_per_row;
      const auto scale = load_global<1>(config_.a_scale, row * steps + step, true);
      store_global(config_.sorted_scales, rows_[own] * steps + step, scale, true);
    }
  }

  const Config& config_;
  const int first_, end_;  // This block's routes.
  SharedArray<Start> starts_{0}, spare_{8 * capacity};
  const SharedArray<int> placed_{16 * capacity};  // Each bucket's routes before this pass.
  const SharedArray<int> buckets_{20 * capacity}, rows_{20 * capacity + 4 * threads};
  static_assert(Config::shared_bytes == 20 * capacity + 8 * threads);
};

template <class Config>
DEVICE void sort_routes(const Config& config) {
  RouteSorter<Config> sorter(config);
  sorter.count();
  sorter.accumulate();
  sorter.write_tables();
  sorter.place();
}

}  // namespace ckprof
