// The Internet checksum. It refuses no packet, as offload leaves it unfinished in many.
#pragma once

#include "decode/packet.hpp"

namespace mobius {

// Adds the bytes as 16-bit words in ones' complement, in the machine's byte order.
inline uint16_t add_words(Bytes bytes, uint64_t sum = 0) {
  for (; bytes.size() >= 4; bytes = bytes.subspan(4)) sum += load<uint32_t>(bytes.data());
  uint8_t rest[4] = {};
  copy_bytes(bytes, rest);
  sum += load<uint32_t>(rest);
  while (sum >> 16) sum = (sum & 0xFFFF) + (sum >> 16);
  return sum;
}

// Of all that a segment's checksum covers but its payload.
inline uint16_t header_sum(const Packet& segment) {
  const size_t length = segment.transport_header.size() + segment.payload.size();
  uint64_t sum = htobe16(segment.protocol) + htobe16(length);
  for (size_t at = 0; at < sizeof(Address); at += 4) {
    sum += uint64_t{load<uint32_t>(&segment.source[at])} + load<uint32_t>(&segment.destination[at]);
  }
  return add_words(segment.transport_header, sum);
}

inline bool is_intact(uint16_t header_sum, Bytes payload) {
  return add_words(payload, header_sum) == 0xFFFF;
}

}  // namespace mobius
