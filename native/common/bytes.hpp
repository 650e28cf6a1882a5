// Numbers in network byte order.
#pragma once

#include <endian.h>

#include <cstdint>
#include <cstring>
#include <string_view>

#include "common/batch.hpp"

namespace mobius {

template <typename Number>
Number load(const void* at) {
  Number value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

inline uint16_t be16(const uint8_t* at) { return be16toh(load<uint16_t>(at)); }
inline uint32_t be32(const uint8_t* at) { return be32toh(load<uint32_t>(at)); }
inline uint64_t be64(const uint8_t* at) { return be64toh(load<uint64_t>(at)); }

template <typename Number>
void put_be(uint8_t* at, Number value) {
  const uint64_t aligned = htobe64(uint64_t{value} << (64 - 8 * sizeof value));
  std::memcpy(at, &aligned, sizeof value);
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline Bytes as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

constexpr uint64_t kSecond = 1'000'000'000;

}  // namespace mobius
