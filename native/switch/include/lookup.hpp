// Table lookups, compiled into each program for the shape of each key. blocks.cpp is the writer.
//
// A key's words are its exact fields, then its masked fields, then its ranges. The exact words
// find a slot, and so a *block*: one allocation with an index of the group and its *records*.
// A record is the action's number in the low 16 bits, its data, and last any Direct's address.
#pragma once

#include "bits.hpp"

namespace mobius::embedded {

// A slot is one of these or the address of a block, and then the exact words.
constexpr Word kEmptySlot = 0;
constexpr Word kStaleSlot = 1;
constexpr Word kHashFactor = 0x9e3779b97f4a7c15;

MOBIUS_INLINE size_t home_slot(const TableView& table, const Word* exact, size_t words) {
  Word hash = 0;
  for (size_t i = 0; i < words; ++i) hash = (hash ^ hash >> 32 ^ exact[i]) * kHashFactor;
  return hash >> table.shift;
}

// The slot that has these words, or the empty one where they belong.
MOBIUS_INLINE size_t find_slot(const TableView& table, const Word* exact, size_t words) {
  for (size_t i = home_slot(table, exact, words);; i = (i + 1) & table.mask) {
    const Word* slot = table.slots + i * (1 + words);
    Word difference = 0;
    for (size_t w = 0; w < words; ++w) difference |= slot[1 + w] ^ exact[w];
    if (!difference || *slot == kEmptySlot) return i;
  }
}

// In a table with only exact fields, the block is the record. `kAllSmall` is for narrow ones.
template <size_t kWords, bool kAllSmall>
MOBIUS_INLINE const Word* find_block(Runtime& runtime, const TableView& table, const Word* exact) {
  const bool is_small = kAllSmall || (kWords == 1 && *exact < table.small_keys);
  const Word block = is_small ? table.by_small_key[kWords ? *exact : 0]
                              : table.slots[find_slot(table, exact, kWords) * (1 + kWords)];
  if (block == kStaleSlot) [[unlikely]] {
    Word copy[kWords + 1];  // so that the key need not be in memory otherwise
    for (size_t w = 0; w < kWords; ++w) copy[w] = exact[w];
    return runtime.build(table, copy);
  }
  return reinterpret_cast<const Word*>(block);
}

// Prefixes and single ranges become disjoint intervals of one 32-bit *digit* of the key. A node is
// these numbers, of the same size:
// - the count of intervals, and where each but the first starts;
// - each one's target: twice its distance back from the node in words, plus one if it is the node
//   for the next digit and not a record; 0 for a miss;
// - if they are many, a shift, the last bucket's number, and the interval at which each begins.
using Digit = uint32_t;
constexpr size_t kMostIntervalsWithoutBuckets = 24;
constexpr size_t kStartsAtOnce = 8;

// The last of `count` intervals from `first` that starts at or below a key.
MOBIUS_INLINE size_t last_at_most(const Digit* starts, size_t first, size_t count, uint32_t key) {
#ifdef __AVX2__
  constexpr size_t kFew = 1 + kStartsAtOnce;
#else
  constexpr size_t kFew = 1;
#endif
  while (count > kFew) {
    const size_t half = count / 2;
    first += starts[first + half] <= key ? half : 0;
    count -= half;
  }
#ifdef __AVX2__
  using Starts = uint32_t __attribute__((vector_size(32)));
  using Signs = float __attribute__((vector_size(32)));
  const int above = __builtin_ia32_movmskps256(Signs(load_raw<Starts>(starts + first + 1) > key));
  first += __builtin_ctz(above | 1 << (count - 1));
#endif
  return first;
}

MOBIUS_INLINE uint32_t find_target(const Digit* node, uint32_t key) {
  const size_t intervals = *node;
  size_t first = 0, count = intervals;
  if (intervals > kMostIntervalsWithoutBuckets) {
    // Keys often share their high bits, so the buckets begin with the data.
    const Digit* buckets = node + 2 * intervals;
    const uint32_t bucket = (key < node[1] ? 0 : key - node[1]) >> buckets[0];
    const Digit* bounds = buckets + 2 + (bucket < buckets[1] ? bucket : buckets[1]);
    first = bounds[0];
    count = bounds[1] - first + 1;
  }
  return node[intervals + last_at_most(node, first, count, key)];
}

// `digit(n)` gives the key's nth digit from the top, and is called only when that digit matters.
template <typename KeyDigit>
MOBIUS_INLINE const Word* search_intervals(const Word* at, KeyDigit digit) {
  for (size_t depth = 0;; ++depth) {
    const uint32_t target = find_target(reinterpret_cast<const Digit*>(at), digit(depth));
    at -= target / 2;
    if (target % 2 == 0) return target ? at : nullptr;
  }
}

template <size_t kWords>
MOBIUS_INLINE const Word* search_prefixes(const Word* block, const Word* key) {
  return search_intervals(block, [&](size_t depth) {
    return Digit(key[kWords - 1 - depth / 2] >> (depth % 2 ? 0 : 32));
  });
}

MOBIUS_INLINE const Word* search_ranges(const Word* block, const Word* key) {
  return search_intervals(block, [&](size_t) { return uint32_t(*key); });
}

// Ranges and masked fields that fit one word make a list in priority order, whose nodes are two
// words and a record. The first word has lows and values, and the second highs and masks. Above
// each range is a spare bit for a subtraction to borrow from, so all fields are tested at once.
constexpr Word kLastNode = Word{1} << 63;

template <Word kSpareBits, Word kMaskedBits, size_t kRecordWords>
MOBIUS_INLINE const Word* search_packed(const Word* node, const Word* key) {
  for (;; node += 2 + kRecordWords) {
    const Word unborrowed = ((*key | kSpareBits) - node[0]) & ((node[1] | kSpareBits) - *key);
    if (!((~unborrowed & kSpareBits) | ((*key ^ node[0]) & node[1] & kMaskedBits))) return node + 2;
    if (node[1] & kLastNode) return nullptr;
  }
}

// Everything else is a count and a list in priority order. Each node has a pair of words for each
// word of the key (value and mask, or low and high) and then its record, side by side.
template <size_t kMaskedWords, size_t kRecordWords, size_t... kRangeWords>
MOBIUS_INLINE const Word* search_list(const Word* block, const Word* key) {
  constexpr size_t kKeyWords = (kMaskedWords + ... + kRangeWords);
  const Word* node = block + 1;
  for (Word left = *block; left; --left, node += 2 * kKeyWords + kRecordWords) {
    Word mismatch = 0;
    size_t w = 0;
#pragma GCC unroll 8
    for (; w < kMaskedWords; ++w) mismatch |= (key[w] & node[2 * w + 1]) ^ node[2 * w];
    [[maybe_unused]] const auto outside = [&](size_t words) {
      bool below = false, above = false;
      for (; words; --words, ++w) {
        below = (key[w] < node[2 * w]) | (below & (key[w] == node[2 * w]));
        above = (key[w] > node[2 * w + 1]) | (above & (key[w] == node[2 * w + 1]));
      }
      return below | above;
    };
    ((mismatch |= outside(kRangeWords)), ...);
    if (!mismatch) return node + 2 * kKeyWords;
  }
  return nullptr;
}

}  // namespace mobius::embedded
