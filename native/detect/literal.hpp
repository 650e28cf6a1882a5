// Finds one string, with or without regard to case.
#pragma once

#include <string>

#include "common/bytes.hpp"

namespace mobius::detect {

class Literal {
 public:
  static constexpr int64_t kAbsent = -1;

  Literal() = default;
  Literal(std::string text, bool nocase) : text_(std::move(text)), free_bits_(text_.size(), 0) {
    for (size_t i = 0; nocase && i < text_.size(); ++i) {
      const char lower = text_[i] | 0x20;
      if (lower < 'a' || lower > 'z') continue;
      text_[i] = lower;
      free_bits_[i] = 0x20;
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
    const auto agree = [&](int64_t at, int64_t i) {
      return (load<Vector>(bytes + at + i) | uint8_t(free_bits_[i])) == uint8_t(text_[i]);
    };
    for (int64_t at = from; at + last < to;) {
      const int64_t stop = std::min(at + 16, to - last);
      work += stop - at;
      if (stop == at + 16) {
        const auto hits = agree(at, 0) & agree(at, last / 2) & agree(at, last);
        if (!load<unsigned __int128>(&hits)) at = stop;
      }
      for (; at < stop; ++at) {
        int64_t same = 0;
        while (same <= last && char(bytes[at + same] | free_bits_[same]) == text_[same]) ++same;
        work += 4 * same;
        if (same > last) return at + same;
      }
    }
    return kAbsent;
  }

 private:
  std::string text_, free_bits_;
  bool nocase_ = false;
};

}  // namespace mobius::detect
