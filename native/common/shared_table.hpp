// A bounded table that all workers of a machine count in, be they threads or processes.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>

#include "common/lru_table.hpp"
#include "common/shared_memory.hpp"

namespace mobius {

// When it is full, the entry that was updated longest ago makes way. Any thread may call it.
template <typename Key, typename Value>
class SharedTable {
  static_assert(std::is_trivially_copyable_v<Value>, "other processes read its bytes");

 public:
  // `capacity` is a power of two. Memory is taken only as the table fills.
  explicit SharedTable(uint32_t capacity)
      : capacity_(capacity),
        memory_(sizeof(Head) + capacity * sizeof(Place) + (capacity + 1) * sizeof(Entry)) {
    std::random_device source;  // secret, so that traffic cannot be made to collide
    SharedMemory::Lock lock(memory_);
    view(lock).head.seed = uint64_t{source()} << 32 | source();
  }

  // Returns what `change` does. It is given the key's value, which is new if there was none.
  auto update(const Key& key, auto&& change) {
    SharedMemory::Lock lock(memory_);
    Value alone{};
    if (!lock.bytes()) ++stalled_;
    return change(lock.bytes() ? view(lock).touch(key) : alone);
  }

  std::optional<Value> find(const Key& key) {
    SharedMemory::Lock lock(memory_);
    if (!lock.bytes()) return ++stalled_, std::nullopt;
    View table = view(lock);
    const Place place = table.link_to(key);
    return place ? std::optional(table.entries[place].value) : std::nullopt;
  }

  // What this process has made the table forget, or could not count while another stalled in it.
  uint64_t evicted() const { return evicted_ + stalled_; }
  SharedMemory& memory() { return memory_; }

 private:
  using Place = uint32_t;  // from 1. Entry 0 joins the two ends of the list by age.
  struct Head {
    uint64_t seed, used;
  };
  struct Entry {
    Key key;
    Value value;
    Place chained, older, newer;
  };

  struct View {
    SharedTable& table;
    Head& head;
    Place* buckets;
    Entry* entries;

    // What points to the key's entry, or else the end of its chain.
    Place& link_to(const Key& key) {
      Place* link = &buckets[hash_of(key, head.seed) & (table.capacity_ - 1)];
      while (*link && std::memcmp(&entries[*link].key, &key, sizeof key))
        link = &entries[*link].chained;
      return *link;
    }
    void unlist(Entry& entry) {
      entries[entry.older].newer = entry.newer;
      entries[entry.newer].older = entry.older;
    }
    void enlist(Place place) {
      entries[place].older = entries[0].older;
      entries[place].newer = 0;
      entries[entries[0].older].newer = place;
      entries[0].older = place;
    }
    Place evict() {
      const Place oldest = entries[0].newer;
      link_to(entries[oldest].key) = entries[oldest].chained;
      unlist(entries[oldest]);
      ++table.evicted_;
      return oldest;
    }
    Value& touch(const Key& key) {
      Place place = link_to(key);
      if (place) {
        unlist(entries[place]);
      } else {
        place = head.used < table.capacity_ ? ++head.used : evict();
        entries[place] = {key, Value{}, 0, 0, 0};
        link_to(key) = place;
      }
      enlist(place);
      return entries[place].value;
    }
    // A holder that was killed may have left any link half made. The values are kept.
    void relink() {
      std::fill_n(buckets, table.capacity_, 0);
      entries[0].older = entries[0].newer = 0;
      for (Place place = 1; place <= head.used; ++place) {
        entries[place].chained = 0;
        if (link_to(entries[place].key)) entries[place].key = filler(place);
        link_to(entries[place].key) = place;
        enlist(place);
      }
    }
    // In place of a key that was half written, and so has become another entry's.
    Key filler(Place place) const {
      std::array<uint64_t, sizeof(Key) / sizeof(uint64_t)> words;
      words.fill(head.seed + place);
      return std::bit_cast<Key>(words);
    }
  };

  View view(SharedMemory::Lock& lock) {
    auto* const head = static_cast<Head*>(lock.bytes());
    auto* const buckets = reinterpret_cast<Place*>(head + 1);
    View table{*this, *head, buckets, reinterpret_cast<Entry*>(buckets + capacity_)};
    if (lock.was_abandoned()) table.relink();
    return table;
  }

  const uint32_t capacity_;
  SharedMemory memory_;
  std::atomic<uint64_t> evicted_ = 0, stalled_ = 0;
};

}  // namespace mobius
