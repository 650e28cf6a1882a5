// A batch is how frames travel between captures, switches and workers: records back to back, each a
// RecordHead (host byte order) and then its frame.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

namespace mobius {

using Bytes = std::span<const uint8_t>;

constexpr size_t kLongestFrame = 1 << 19;

// GCC 12's std::ranges::copy would take a byte at a time.
inline uint8_t* copy_bytes(Bytes from, uint8_t* to) {
  return std::copy_n(from.data(), from.size(), to);
}

// For memory that another core used last.
inline void prefetch(const uint8_t* bytes, size_t size, bool to_write = false) {
  constexpr size_t kLineBytes = 64, kMostBytes = 2048;
  for (size_t at = 0; at < std::min(size, kMostBytes); at += kLineBytes) {
#ifdef __x86_64__
    if (to_write) {
      asm("prefetchw (%0)" : : "r"(bytes + at));  // the builtin needs a compiler flag for this
      continue;
    }
#endif
    __builtin_prefetch(bytes + at);
  }
}

struct RecordHead {
  uint32_t length;
  uint32_t port;
  uint64_t time_ns;
};

// A batch that is being written.
class Batch {
 public:
  // Where the next record's frame goes, so that it can be written before its length is known.
  uint8_t* room_for(size_t length) {
    const size_t end = size_ + sizeof(RecordHead) + length;
    if (end > buffer_.size()) buffer_.resize(end + end / 4);
    return buffer_.data() + size_ + sizeof(RecordHead);
  }
  uint8_t* add(RecordHead head) {
    uint8_t* const frame = room_for(head.length);
    std::memcpy(frame - sizeof head, &head, sizeof head);
    size_ += sizeof head + head.length;
    return frame;
  }
  void add(RecordHead head, Bytes frame) {
    head.length = frame.size();
    copy_bytes(frame, add(head));
  }
  Bytes bytes() const { return {buffer_.data(), size_}; }
  bool empty() const { return !size_; }
  void clear() { size_ = 0; }

 private:
  std::vector<uint8_t> buffer_;
  size_t size_ = 0;
};

struct Record {
  RecordHead head;
  Bytes frame;

  // The first of a batch.
  explicit Record(Bytes batch) {
    if (batch.size() < sizeof head) throw std::invalid_argument("a batch ends inside a record");
    std::memcpy(&head, batch.data(), sizeof head);
    if (batch.size() < size()) throw std::invalid_argument("a batch ends inside a frame");
    frame = batch.subspan(sizeof head, head.length);
  }
  size_t size() const { return sizeof head + head.length; }
  // As a batch of its own.
  Bytes bytes() const { return {frame.data() - sizeof head, size()}; }
};

inline std::vector<Record> records_of(Bytes batch) {
  std::vector<Record> records;
  for (; !batch.empty(); batch = batch.subspan(records.back().size())) records.emplace_back(batch);
  return records;
}

template <typename Visit>
void for_each_record(Bytes batch, Visit&& visit) {
  while (!batch.empty()) {
    const Record record(batch);
    visit(record.head, record.frame);
    batch = batch.subspan(record.size());
  }
}

}  // namespace mobius
