// A hash table whose entries also stand in lists, each in the order of last use.
#pragma once

#include <array>
#include <random>
#include <type_traits>
#include <utility>
#include <vector>

#include "common/bytes.hpp"

namespace mobius {

template <typename Key>
uint64_t hash_of(const Key& key, uint64_t seed) {
  static_assert(sizeof key % 16 == 0 && std::has_unique_object_representations_v<Key>);
  const auto fold = [](uint64_t a, uint64_t b) {
    const auto product = static_cast<unsigned __int128>(a) * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  };
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  const char* const bytes = reinterpret_cast<const char*>(&key);
  uint64_t state = seed * kOdd;
  for (size_t at = 0; at < sizeof key; at += 16) {
    state = fold(load<uint64_t>(bytes + at) ^ seed, load<uint64_t>(bytes + at + 8) ^ state);
  }
  return fold(state, kOdd);
}

template <typename Key, typename State, size_t kLists = 1>
class LruTable {
 public:
  // An entry stays at its address until it is erased.
  class Entry : public State {
   public:
    const Key key;
    uint64_t last_seen_ns = 0;

    size_t list() const { return list_; }

   private:
    friend LruTable;
    Entry(const Key& key, uint32_t hash) : State(), key(key), hash_(hash) {}
    uint32_t hash_, list_ = 0;
    Entry *chained_ = nullptr, *older_ = nullptr, *newer_ = nullptr;
  };

  // What an entry costs, with its share of the buckets and the allocator's overhead.
  static constexpr size_t kEntryBytes = sizeof(Entry) + 4 * sizeof(Entry*) + 16;

  LruTable() = default;
  LruTable(const LruTable&) = delete;
  LruTable& operator=(const LruTable&) = delete;
  ~LruTable() {
    for_each([](Entry& entry) { delete &entry; });
  }

  size_t size() const { return size_; }
  Entry* oldest(size_t list = 0) const { return lists_[list].oldest; }
  Entry* find(const Key& key) { return find(key, hash_of(key, seed_)); }

  // Finds the entry, or creates it in the first list, and makes it the newest of its list. The flag
  // says that it was created. `last_seen_ns` is the caller's to set.
  std::pair<Entry&, bool> touch(const Key& key) {
    Entry* entry = latest_;
    bool created = false;
    if (!entry || !is_at(*entry, key)) {
      const uint32_t hash = hash_of(key, seed_);
      entry = find(key, hash);
      if ((created = !entry)) {
        if (2 * ++size_ > buckets_.size()) grow();
        entry = new Entry(key, hash);
        chain(*entry);
        enlist(*entry);
      }
    }
    if (entry->newer_) move(*entry, entry->list_);
    return {*(latest_ = entry), created};
  }

  // Makes it the newest of that list.
  void move(Entry& entry, size_t list) {
    unlist(entry);
    entry.list_ = list;
    enlist(entry);
  }

  void erase(Entry& entry) {
    Entry** link = &bucket(entry.hash_);
    while (*link != &entry) link = &(*link)->chained_;
    *link = entry.chained_;
    unlist(entry);
    --size_;
    if (latest_ == &entry) latest_ = nullptr;
    delete &entry;
  }

  // `visit` may erase the entry that it is given.
  template <typename Visit>
  void for_each(Visit&& visit) {
    for (const List& list : lists_) {
      for (Entry* entry = list.oldest; entry;) visit(*std::exchange(entry, entry->newer_));
    }
  }

 private:
  struct List {
    Entry *oldest = nullptr, *newest = nullptr;
  };

  static bool is_at(const Entry& entry, const Key& key) {
    return !std::memcmp(&entry.key, &key, sizeof key);
  }
  Entry*& bucket(uint32_t hash) { return buckets_[hash & (buckets_.size() - 1)]; }
  void chain(Entry& entry) { entry.chained_ = std::exchange(bucket(entry.hash_), &entry); }

  Entry* find(const Key& key, uint32_t hash) {
    Entry* entry = bucket(hash);
    while (entry && !(entry->hash_ == hash && is_at(*entry, key))) entry = entry->chained_;
    return entry;
  }

  void enlist(Entry& entry) {
    List& list = lists_[entry.list_];
    entry.newer_ = nullptr;
    entry.older_ = list.newest;
    (list.newest ? list.newest->newer_ : list.oldest) = &entry;
    list.newest = &entry;
  }

  void unlist(Entry& entry) {
    List& list = lists_[entry.list_];
    (entry.older_ ? entry.older_->newer_ : list.oldest) = entry.newer_;
    (entry.newer_ ? entry.newer_->older_ : list.newest) = entry.older_;
  }

  void grow() {
    buckets_.assign(2 * buckets_.size(), nullptr);
    for_each([&](Entry& entry) { chain(entry); });
  }

  // Secret, so that traffic cannot be made to collide. No result depends on it.
  static uint64_t random_seed() {
    std::random_device source;
    return uint64_t{source()} << 32 | source();
  }

  const uint64_t seed_ = random_seed();
  std::vector<Entry*> buckets_ = std::vector<Entry*>(256);
  std::array<List, kLists> lists_;
  Entry* latest_ = nullptr;
  size_t size_ = 0;
};

}  // namespace mobius
