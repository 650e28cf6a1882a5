// The latest bytes of one direction of a stream, and where its segments and messages began.
#pragma once

#include <algorithm>
#include <vector>

#include "decode/checksum.hpp"

namespace mobius {

// How far before its fast pattern a match can begin.
constexpr int64_t kLookBack = 8192;

class StreamBuffer {
 public:
  struct Start {
    int64_t offset;
    int64_t message;  // where the sender began after its peer last spoke
    uint16_t header_sum = 0;
  };

  int64_t begin() const { return begin_; }
  int64_t end() const { return begin_ + std::ssize(bytes_); }
  Bytes from(int64_t offset) const { return Bytes(bytes_).subspan(offset - begin_); }
  size_t memory() const {
    return bytes_.capacity() + (starts_.capacity() + read_.capacity()) * sizeof(Start);
  }

  // The starts at or after `offset`, oldest first.
  std::span<const Start> starts_from(int64_t offset) const {
    return {std::ranges::lower_bound(starts_, offset, {}, &Start::offset), starts_.end()};
  }
  int64_t message_at(int64_t offset) const {
    const auto after = std::ranges::upper_bound(starts_, offset, {}, &Start::offset);
    return after == starts_.begin() ? begin_ : std::max(begin_, std::prev(after)->message);
  }

  // Returns how many of these bytes were not marked before.
  int64_t mark_read(int64_t from, int64_t to) {
    if (from >= to) return 0;
    int64_t added = to - from;
    std::pair joined(from, to);
    for (; !read_.empty() && read_.back().second >= from; read_.pop_back()) {
      const auto [low, high] = read_.back();
      added -= std::max<int64_t>(0, std::min(high, to) - std::max(low, from));
      joined = {std::min(joined.first, low), std::max(joined.second, high)};
    }
    read_.push_back(joined);
    return added;
  }

  // Calls `visit(offset, bytes, starts_message)` for each segment that reaches past `offset`.
  template <typename Visit>
  void for_each_segment(int64_t offset, Visit&& visit) const {
    auto next = std::ranges::upper_bound(starts_, std::max(offset, begin_), {}, &Start::offset);
    Start start = next == starts_.begin() ? Start{begin_, begin_} : *std::prev(next);
    while (start.offset < end()) {
      const Start after = next == starts_.end() ? Start{end(), 0} : *next++;
      visit(start.offset, from(start.offset).first(after.offset - start.offset),
            start.offset == start.message);
      start = after;
    }
  }

  // Whether the segments that brought these bytes are known to have had right checksums.
  bool came_intact(int64_t offset, int64_t length) const {
    auto next = std::ranges::upper_bound(starts_, offset, {}, &Start::offset);
    if (next == starts_.begin()) return false;
    for (auto start = std::prev(next); start != starts_.end() && start->offset < offset + length;
         ++start) {
      const int64_t stop = std::next(start) == starts_.end() ? end() : std::next(start)->offset;
      if (!is_intact(start->header_sum, from(start->offset).first(stop - start->offset)))
        return false;
    }
    return true;
  }

  void overwrite(int64_t offset, Bytes bytes) { copy_bytes(bytes, &bytes_[offset - begin_]); }

  bool is_in_message() const { return in_message_; }
  void end_message() { in_message_ = false; }

  void restart(int64_t offset) {
    *this = {};
    begin_ = offset;
  }

  // Bytes before `needed` may be let go.
  void append(Bytes bytes, bool starts_segment, int64_t needed, uint16_t header_sum = 0) {
    if (bytes_.size() + bytes.size() > bytes_.capacity()) make_room(bytes.size(), needed);
    if (!in_message_) message_ = end();
    in_message_ = true;
    if (starts_segment) starts_.push_back({end(), message_, header_sum});
    bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  }

 private:
  void make_room(size_t more, int64_t needed) {
    const int64_t spare = needed - begin_;
    if (2 * spare >= std::ssize(bytes_) && spare > 0) {
      bytes_.erase(bytes_.begin(), bytes_.begin() + spare);
      starts_.erase(starts_.begin(), starts_.end() - starts_from(needed).size());
      std::erase_if(read_, [&](const auto& range) { return range.second < needed; });
      begin_ = needed;
    }
    if (bytes_.size() + more > bytes_.capacity()) bytes_.reserve(2 * bytes_.size() + more);
  }

  std::vector<uint8_t> bytes_;
  std::vector<Start> starts_;
  std::vector<std::pair<int64_t, int64_t>> read_;
  int64_t begin_ = 0, message_ = 0;
  bool in_message_ = false;
};

}  // namespace mobius
