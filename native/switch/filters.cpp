#include "filters.hpp"

#include <algorithm>
#include <bit>

#include "include/sift.hpp"

namespace mobius::embedded {
namespace {

constexpr size_t kMostAddedGrams = 8192;
constexpr size_t kCellsPerGram = 8;
constexpr int kMostCellBits = 17;

const uint8_t* key_of(const Prefix& prefix) {
  return reinterpret_cast<const uint8_t*>(prefix.bytes.data());
}

size_t count_grams(const std::vector<Prefix>& prefixes, int width) {
  size_t count = 0;
  for (const Prefix& prefix : prefixes) count += size_t{1} << std::max(0, width - prefix.length);
  return count;
}

}  // namespace

// A prefix that is shorter than a gram is entered with every way to go on.
GramFilter::GramFilter(const std::vector<Prefix>& prefixes) {
  int width = 32;
  while (width > 8 && count_grams(prefixes, width) > 4 * prefixes.size() + kMostAddedGrams) {
    width -= 8;
  }
  const int shared = width - 8;
  const int wanted = std::bit_width(count_grams(prefixes, width) * kCellsPerGram);
  const int size = std::max(1, std::min({wanted, shared, kMostCellBits}));
  cell_factor_ = uint64_t{size == shared ? 1 : 0x85ebca6b} << (32 - shared);
  cell_shift_ = 32 - size;
  bit_factor_ = uint32_t{0x9e3779b1} << (32 - width);
  cells_.resize(1 << size);
  for (const Prefix& prefix : prefixes) {
    for (uint32_t rest = 0; rest < 1u << std::max(0, width - prefix.length); ++rest) {
      const uint32_t gram = uint32_t(prefix.bytes[0]) | __builtin_bswap32(rest << (32 - width));
      cells_[cell_of(view(), gram)] |= bits_of(view(), gram);
      cells_[cell_of(view(), gram >> 8)] |= bits_of(view(), gram);
    }
  }
}

std::optional<NibbleFilter> nibble_filter(const std::vector<Prefix>& prefixes) {
  if (prefixes.size() > 2 * NibbleFilter::kBuckets) return {};
  NibbleFilter filter{};
  for (size_t number = 0; number < prefixes.size(); ++number) {
    const Prefix& prefix = prefixes[number];
    for (size_t at = 0; at < NibbleFilter::kBytes; ++at) {
      const int free_bits = 8 - std::clamp<int>(prefix.length - 8 * at, 0, 8);
      const int first = key_of(prefix)[at] >> free_bits << free_bits;
      for (int byte = first; byte < first + (1 << free_bits); ++byte) {
        filter.high[at][byte >> 4] |= 1 << number % NibbleFilter::kBuckets;
        filter.low[at][byte & 15] |= 1 << number % NibbleFilter::kBuckets;
      }
    }
  }
  return filter;
}

LongFilter::LongFilter(const std::vector<Prefix>& prefixes)
    : shift_(64 - std::bit_width(4 * prefixes.size() + 4)),
      lengths_(size_t{1} << (64 - shift_), kMostBytes),
      bits_(lengths_.size() * kBitsPerLength / 64) {
  for (const Prefix& prefix : prefixes) {
    uint8_t& length = lengths_[slot_of(key_of(prefix))];
    length = std::min<int>(length, prefix.length / 8);
  }
  for (const Prefix& prefix : prefixes) {
    const size_t hash = hash_of(key_of(prefix));
    bits_[hash / 64] |= Word{1} << hash % 64;
  }
}

}  // namespace mobius::embedded
