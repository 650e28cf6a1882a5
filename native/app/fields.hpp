// What protocols of binary fields share.
#pragma once

#include <string>

#include "common/bytes.hpp"

namespace mobius::app {

// Removes and returns at most `count` bytes.
inline Bytes take_front(Bytes& bytes, uint64_t count) {
  const Bytes front = bytes.first(std::min<uint64_t>(count, bytes.size()));
  bytes = bytes.subspan(front.size());
  return front;
}

// Reads a message in order. A field that is not all there is empty or zero, as is every later one.
class Fields {
 public:
  explicit Fields(Bytes bytes) : rest_(bytes) {}

  Bytes take(uint64_t count) {
    if (count <= rest_.size()) return take_up_to(count);
    is_short_ = true;
    return rest_ = {};
  }
  Bytes take_up_to(uint64_t count) { return take_front(rest_, count); }
  uint64_t number(size_t width) {
    uint64_t number = 0;
    for (const uint8_t byte : take(width)) number = number << 8 | byte;
    return number;
  }
  // Bytes that follow their count.
  Bytes counted(size_t width) { return take(number(width)); }

  Bytes rest() const { return rest_; }
  bool empty() const { return rest_.empty(); }
  bool is_short() const { return is_short_; }

 private:
  Bytes rest_;
  bool is_short_ = false;
};

// Moves bytes to `held` until it has `size`, and says whether it has.
inline bool fill(std::string& held, size_t size, Bytes& bytes) {
  if (held.size() < size) held.append(as_text(take_front(bytes, size - held.size())));
  return held.size() >= size;
}

inline void release(std::string& held) { std::string().swap(held); }

// In lower case, with a colon after every `group` bytes.
inline std::string to_grouped_hex(Bytes bytes, size_t group = 1) {
  std::string text;
  text.reserve(3 * bytes.size());
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (at && at % group == 0) text += ':';
    for (const int digit : {bytes[at] >> 4, bytes[at] & 15}) text += "0123456789abcdef"[digit];
  }
  return text;
}

}  // namespace mobius::app
