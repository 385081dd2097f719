// The checks that `--sanitize` adds. Every byte of shared and global memory records which thread
// accessed it, and with which call stack. That finds races and reads of unwritten memory, and names
// both sides of a race.
#pragma once

#include "arch/emulator/launch.hpp"

namespace ckprof::emulator {

// Stands in for a thread index where several threads, or a whole wave at once, made an access.
constexpr int several = max_threads;

enum class Touch : uint32 { read, write, update };

class Sanitizer {
 public:
  void reset() {
    epoch = 0;
    unwritten = {};
    blocks.size = pages.size = global_bytes.size = 0;
    for (int& bucket : buckets) bucket = none;
    shared_bytes.assign_zeros(request.cluster_blocks * request.shared_bytes);
  }

  void begin_block() { blocks.append() = {place.block, first_epoch = ++epoch}; }

  void pass_barrier() {
    report_unwritten();
    ++epoch;
  }

  // A read of unwritten memory is reported at the next barrier, because a write before then would
  // make it a race instead. It is also reported before an out-of-bounds access, which it probably
  // caused.
  void report_unwritten() const {
    if (!unwritten.site.file) return;
    place.thread = unwritten.thread;
    fault("unwritten shared memory", unwritten.site,
          "reads shared address %d, which no thread has written",
          unwritten.address % request.shared_bytes);
  }

  void touch_shared(Touch touch, int address, int bytes, int thread, Site site) {
    for (int at = address; at < address + bytes; ++at) {
      Byte& byte = shared_bytes[at];
      for (Access& access : byte.accesses) access = access.epoch < first_epoch ? Access{} : access;
      if (const Access* other = conflict(byte, touch, thread)) {
        fault("missing barrier", site, "%s shared address %d, which %s since the last block_sync",
              verbs[int(touch)], at % request.shared_bytes, blame(*other));
      }
      const bool is_unwritten = touch != Touch::write && !byte.accesses[0].epoch;
      if (is_unwritten && !unwritten.site.file) {
        unwritten = {site, place.thread, at};
      }
      record(byte, touch, thread, site);
    }
  }

  // Moves the write that `copy_async` announced to the current epoch.
  void land_copy(int address, int bytes) {
    for (int at = address; at < address + bytes; ++at) shared_bytes[at].accesses[0].epoch = epoch;
  }

  // Adds the call stack of the other access to a fault that the ordinary checks have found.
  void blame_shared(int address, bool has_written) {
    const Byte& byte = shared_bytes[address];
    const Access* other = conflict(byte, has_written ? Touch::read : Touch::write, place.thread);
    copy_calls((other ? other : byte.accesses)->trace, outcome.other_calls);
  }

  // An aligned access never crosses a page.
  void touch_global(Touch touch, uint64 address, int bytes, int64 element, Site site) {
    Byte* first = page_of(address / page_bytes) + address % page_bytes;
    for (Byte* byte = first; byte < first + bytes; ++byte) {
      if (const Access* other = conflict(*byte, touch, place.thread)) {
        fault("global race", site, "%s element %lld, which %s with nothing to order the two",
              verbs[int(touch)], element, blame(*other));
      }
      record(*byte, touch, place.thread, site);
    }
  }

  static constexpr const char* verbs[] = {"reads", "writes", "updates"};

 private:
  static constexpr int none = -1, page_bytes = 256, bucket_count = 1 << 16;

  // An epoch is one block's time between two barriers. They count from 1 through the launch.
  struct Access {
    uint32 epoch;
    uint32 thread : 11, trace : trace_bits;
    Touch touch : 2;
  };

  // The last write comes first. Then come reads or atomic updates by two different threads, so that
  // at least one is by another thread than the one that checks.
  struct Byte {
    Access accesses[3];
  };

  struct Block {
    int index;
    uint32 first_epoch;
  };

  struct Page {
    uint64 number;
    int next_in_bucket;
  };

  // Nothing orders two blocks of one launch.
  bool is_unordered(const Access& access, int thread) const {
    if (access.epoch < first_epoch) return access.epoch;
    return access.epoch == epoch && (access.thread != thread || thread == several);
  }

  const Access* conflict(const Byte& byte, Touch touch, int thread) const {
    for (const Access& access : byte.accesses) {
      const bool conflicts = touch == Touch::write || touch != access.touch;
      if (conflicts && is_unordered(access, thread)) return &access;
    }
    return nullptr;
  }

  void record(Byte& byte, Touch touch, int thread, Site site) const {
    const int slot = touch == Touch::write ? 0 : 1 + is_unordered(byte.accesses[1], thread);
    byte.accesses[slot] = {epoch, uint32(thread), uint32(site.trace), touch};
  }

  // Puts the access's call stack into the outcome, and returns words that say who did what.
  const char* blame(const Access& access) {
    constexpr const char* past[] = {"read", "wrote", "updated"};
    copy_calls(access.trace, outcome.other_calls);
    const Block* block = blocks.end() - 1;
    while (block->first_epoch > access.epoch) --block;
    char who[48] = "a whole wave";
    if (access.thread != several) {
      __builtin_snprintf(who, sizeof who, "block %d, thread %d", block->index, access.thread);
    }
    __builtin_snprintf(words, sizeof words, "%s %s", who, past[int(access.touch)]);
    return words;
  }

  Byte* page_of(uint64 number) {
    int& bucket = buckets[number % bucket_count];
    int index = bucket;
    while (index != none && pages[index].number != number) index = pages[index].next_in_bucket;
    if (index == none) {
      pages.append() = {number, bucket};
      bucket = index = pages.size - 1;
      global_bytes.resize(pages.size * page_bytes);
      __builtin_memset(&global_bytes[index * page_bytes], 0, page_bytes * sizeof(Byte));
    }
    return &global_bytes[index * page_bytes];
  }

  struct {
    Site site;
    int thread, address;
  } unwritten;
  uint32 epoch, first_epoch;
  List<Block> blocks;
  List<Byte> shared_bytes, global_bytes;
  List<Page> pages;
  int buckets[bucket_count];
  char words[64];
};

inline Sanitizer sanitizer;

}  // namespace ckprof::emulator
