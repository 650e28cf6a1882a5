// What spares a sweep most of its lookups. No kind ever stops a key that a prefix matches.
#pragma once

#include <array>
#include <optional>

#include "include/lookup.hpp"
#include "layout.hpp"

namespace mobius::embedded {

// The first two words of a prefix, with its bytes in network order, and how many bits count.
struct Prefix {
  std::array<Word, 2> bytes;
  int length;
};

// Owns what include/sift.hpp reads.
class GramFilter {
 public:
  explicit GramFilter(const std::vector<Prefix>& prefixes);
  Filter view() const { return {cells_.data(), cell_factor_, cell_shift_, bit_factor_}; }

 private:
  std::vector<uint32_t> cells_;
  uint32_t cell_factor_, cell_shift_, bit_factor_;
};

// Nothing if there are so many prefixes that it would let too much through.
std::optional<NibbleFilter> nibble_filter(const std::vector<Prefix>& prefixes);

// For prefixes of four bytes or more. A key's first four say how many bytes all the prefixes that
// may start so have, up to sixteen, and the hash of that many must be known.
class LongFilter {
 public:
  explicit LongFilter(const std::vector<Prefix>& prefixes);

  bool passes(const uint8_t* key) const {
    const size_t hash = hash_of(key);
    return bits_[hash / 64] >> hash % 64 & 1;
  }

 private:
  static constexpr size_t kMostBytes = 16, kBitsPerLength = 16;
  static constexpr Word kMasks[4] = {~Word{0}, ~Word{0}, 0, 0};

  size_t slot_of(const uint8_t* key) const {
    return load_raw<uint32_t>(key) * kHashFactor >> shift_;
  }

  size_t hash_of(const uint8_t* key) const {
    const auto* mask =
        reinterpret_cast<const uint8_t*>(kMasks) + kMostBytes - lengths_[slot_of(key)];
    const Word first = load_raw<Word>(key) & load_raw<Word>(mask);
    const Word second = load_raw<Word>(key + 8) & load_raw<Word>(mask + 8);
    return (first * kHashFactor + second * 0xc2b2ae3d27d4eb4f) >> (shift_ - 4);
  }

  int shift_;
  std::vector<uint8_t> lengths_;
  Words bits_;
};

}  // namespace mobius::embedded
