// Lanes run one after another. This log groups their calls back into the wave's instructions,
// without stopping the lanes. Two calls are one instruction if they have the same call path, and
// each is the nth call with that path since the wave last stopped. So a lane that skips a call
// under a branch does not shift its later calls.
#pragma once

#include "arch/emulator/banks.hpp"

namespace ckprof::emulator {

class WaveLog {
 public:
  void reset() {
    entries.size = 0;
    for (int& bucket : buckets) bucket = none;
  }

  void add_access(uint64 path, Direction direction, int address, int bytes) {
    Entry& entry = next_entry(path);
    entry.direction = direction;
    entry.bytes = bytes;
    entry.add(address);
  }

  void add_uniform(uint64 path, int value, Site site) {
    Entry& entry = next_entry(path);
    if (entry.lanes) {
      const int lane = __builtin_ctzll(entry.lanes);
      if (entry.values[lane] != value) {
        fault("value not uniform", site, "has %d, but lane %d of its wave has %d", value, lane,
              entry.values[lane]);
      }
    }
    entry.add(value);
  }

  // Charges the banks for the accesses so far and forgets them.
  void settle() {
    for (const Entry& entry : entries) {
      if (entry.bytes) banks.serve(entry.direction, entry.bytes, entry.lanes, entry.values);
      bucket_of(entry.path) = none;
    }
    entries.size = 0;
  }

 private:
  static constexpr int none = -1, bucket_bits = 10;
  // Later occurrences go unrecorded, so that a kernel in an endless loop cannot fill the memory.
  static constexpr int most_entries = 1 << 18;

  struct Entry {
    uint64 path;
    int next_occurrence;
    // These three are used only in a path's first occurrence.
    int next_in_bucket, latest_thread, latest_occurrence;

    Direction direction;
    int bytes;  // 0 for `uniform`.
    uint64 lanes;
    int values[max_wave_size];

    void add(int value) {
      lanes |= uint64{1} << lane_index();
      values[lane_index()] = value;
    }
  };

  int& bucket_of(uint64 path) { return buckets[path >> (64 - bucket_bits)]; }

  int append(uint64 path) {
    Entry& entry = entries.append();
    entry.path = path;
    entry.next_occurrence = entry.latest_thread = none;
    entry.bytes = entry.lanes = 0;
    return entries.size - 1;
  }

  Entry& next_entry(uint64 path) {
    int& bucket = bucket_of(path);
    int first = bucket;
    while (first != none && entries[first].path != path) first = entries[first].next_in_bucket;
    if (first == none) {
      first = append(path);
      entries[first].next_in_bucket = bucket;
      bucket = first;
    }
    int index = first;
    if (entries[first].latest_thread == place.thread) {
      const int previous = entries[first].latest_occurrence;
      index = entries[previous].next_occurrence;
      if (index == none) {
        if (entries.size >= most_entries) return unrecorded = {};
        index = append(path);
        entries[previous].next_occurrence = index;
      }
    }
    entries[first].latest_thread = place.thread;
    entries[first].latest_occurrence = index;
    return entries[index];
  }

  List<Entry> entries;
  Entry unrecorded;
  int buckets[1 << bucket_bits];
};

inline WaveLog wave_log;

}  // namespace ckprof::emulator
