// Finds one string, with or without regard to case.
#pragma once

#include <bit>
#include <string>

#include "common/bytes.hpp"

namespace mobius::detect {

class Literal {
 public:
  static constexpr int64_t kAbsent = -1;

  Literal() = default;
  Literal(std::string text, bool nocase) : text_(std::move(text)) {
    for (size_t i = 0; nocase && i < text_.size(); ++i) {
      const char lower = text_[i] | 0x20;
      if (lower < 'a' || lower > 'z') continue;
      text_[i] = lower;
      nocase_ = true;
    }
  }

  const std::string& text() const { return text_; }
  bool nocase() const { return nocase_; }
  int64_t size() const { return text_.size(); }

  // Where the first occurrence within bytes[from, to) ends. Adds the bytes read to `work`.
  int64_t find(const uint8_t* bytes, int64_t from, int64_t to, uint64_t& work) const {
    using Vector = uint8_t __attribute__((vector_size(16)));
    const int64_t last = size() - 1;
    // Three of its bytes, in locals: `work` could alias the string, which would be read again.
    const auto probe = [&](int64_t i) {
      return [=, free = Vector{} + free_bit(i), wanted = Vector{} + uint8_t(text_[i])](int64_t at) {
        return (load<Vector>(bytes + at + i) | free) == wanted;
      };
    };
    const auto first = probe(0), middle = probe(last / 2), final = probe(last);
    const auto is_at = [&](int64_t at) {
      int64_t same = 0;
      while (same <= last && char(bytes[at + same] | free_bit(same)) == text_[same]) ++same;
      work += 4 * same;
      return same > last;
    };
    int64_t at = from;
    for (; at + 16 + last <= to; at += 16) {
      using Halves = uint64_t __attribute__((vector_size(16)));
      const auto hits = Halves(first(at) & middle(at) & final(at) & 1);
      if (!(hits[0] | hits[1])) [[likely]]
        continue;
      for (const auto& [half, found] : {std::pair(0, hits[0]), std::pair(8, hits[1])}) {
        for (uint64_t left = found; left; left &= left - 1) {
          const int64_t start = at + half + std::countr_zero(left) / 8;
          if (is_at(start)) return work += start - from, start + size();
        }
      }
    }
    for (; at + last < to; ++at) {
      if (is_at(at)) return work += at - from, at + size();
    }
    work += at - from;
    return kAbsent;
  }

 private:
  // The bit in which a byte may differ from the string's.
  uint8_t free_bit(int64_t at) const { return (nocase_ & (uint8_t(text_[at] - 'a') < 26)) << 5; }

  std::string text_;
  bool nocase_ = false;
};

}  // namespace mobius::detect
