// The headers of p4src/shared/host_headers.p4, which is read here as C++.
#pragma once

#include "common/bytes.hpp"
#include "shared/constants.p4"

namespace mobius {

// A field in network byte order.
template <int kBits>
struct bit {
  static constexpr size_t kBytes = (kBits + 7) / 8;
  uint8_t bytes[kBytes];

  operator uint64_t() const {
    uint64_t aligned = 0;
    std::memcpy(&aligned, bytes, kBytes);
    return be64toh(aligned) >> (64 - 8 * kBytes);
  }
  void operator=(uint64_t value) {
    const uint64_t aligned = htobe64(value << (64 - 8 * kBytes));
    std::memcpy(bytes, &aligned, kBytes);
  }
};

// P4 has no semicolon after a header, so each one ends the one before.
// clang-format off
struct NoHeader {}
#define header ; struct
#include "shared/host_headers.p4"
#include "v1model/spared.p4"
#undef header
;
// clang-format on

static_assert(sizeof(from_host_t) == FROM_HOST_BYTES && sizeof(to_host_t) == TO_HOST_BYTES);

template <typename Header>
const Header& header_of(Bytes record) {
  if (record.size() < sizeof(Header)) throw std::invalid_argument("a frame lacks its host header");
  return *reinterpret_cast<const Header*>(record.data());
}

inline from_host_t order(uint8_t op) {
  from_host_t header{};
  header.op = op;
  header.ether_type = HOST_ETHER_TYPE;
  return header;
}

// Appends a frame for the switch, which may come in two parts.
inline void add_order(Batch& batch, const from_host_t& header, uint64_t time_ns, Bytes frame = {},
                      Bytes rest = {}) {
  const uint32_t length = sizeof header + frame.size() + rest.size();
  uint8_t* const record = batch.add({length, CPU_PORT, time_ns});
  std::memcpy(record, &header, sizeof header);
  copy_bytes(rest, copy_bytes(frame, record + sizeof header));
}

}  // namespace mobius
