// DCE/RPC is only recognised, so that rules with its name read its raw bytes.
#include <optional>

#include "app/protocol.hpp"

namespace mobius::app::dcerpc {
namespace {

constexpr uint8_t kLastType = 20, kLittleEndian = 0x10;

// Request, ping, acknowledgment, cancel, bind, alter context, auth3, connected cancel, orphaned.
bool is_from_client(uint8_t type) {
  for (const uint8_t own : {0, 1, 7, 8, 11, 14, 16, 18, 19}) {
    if (own == type) return true;
  }
  return false;
}

// `header` has the sender's order of bytes at 4, in both forms.
std::optional<uint16_t> number_at(Bytes header, size_t at) {
  if (header[4] & ~(kLittleEndian | 1) || header[6]) return {};
  const uint16_t number = be16(&header[at]);
  return header[4] & kLittleEndian ? __builtin_bswap16(number) : number;
}

Recognition recognise(const Opening& opening) {
  const Bytes bytes = opening.bytes;
  const uint8_t version = opening.is_datagram ? 4 : 5;
  const size_t header_size = opening.is_datagram ? 80 : 16;
  if (!bytes.empty() && bytes[0] != version) return Recognition::kNo;
  if (bytes.size() < header_size) return Recognition::kNeedsMore;
  const uint8_t type = bytes[opening.is_datagram ? 1 : 2];
  const std::optional<uint16_t> length = number_at(bytes, opening.is_datagram ? 74 : 8);
  if (!length || type > kLastType) return Recognition::kNo;
  const bool fits = opening.is_datagram ? header_size + *length <= bytes.size()
                                        : bytes[1] <= 1 && *length >= header_size;
  const bool is_in_role = is_from_client(type) == (opening.direction == kToServer);
  return fits && is_in_role ? Recognition::kYes : Recognition::kNo;
}

}  // namespace
}  // namespace mobius::app::dcerpc

namespace mobius::app {

const Protocol& dcerpc_protocol() {
  static const Protocol protocol{
      .name = "dcerpc", .on_tcp = true, .on_udp = true, .recognise = dcerpc::recognise};
  return protocol;
}

}  // namespace mobius::app
