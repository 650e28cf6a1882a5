// SMB is only recognised, so that rules with its name read its raw bytes.
#include "app/protocol.hpp"

namespace mobius::app::smb {
namespace {

// NetBIOS frames each message with a type and a length.
constexpr size_t kFrameSize = 4;
constexpr uint8_t kSessionMessage = 0, kSessionRequest = 0x81;
// A message starts with a byte for its dialect, from this one up, and then "SMB".
constexpr uint8_t kLowestDialect = 0xfc;

bool is_usual(uint16_t port) { return port == 139 || port == 445; }

Recognition recognise(const Opening& opening) {
  const Bytes bytes = opening.bytes;
  if (!bytes.empty() && bytes[0] != kSessionMessage && bytes[0] != kSessionRequest)
    return Recognition::kNo;
  if (bytes.size() < kFrameSize + 4) return Recognition::kNeedsMore;
  if (opening.may_turn && is_usual(opening.client_port) && !is_usual(opening.server_port))
    return Recognition::kNo;
  const Bytes message = bytes.subspan(kFrameSize);
  constexpr uint8_t kEncodedNameSize = 32;
  const bool is_smb =
      bytes[0] == kSessionRequest
          ? is_usual(opening.server_port) && !bytes[1] && message[0] == kEncodedNameSize
          : message[0] >= kLowestDialect && as_text(message).substr(1, 3) == "SMB";
  return is_smb ? Recognition::kYes : Recognition::kNo;
}

}  // namespace
}  // namespace mobius::app::smb

namespace mobius::app {

const Protocol& smb_protocol() {
  static const Protocol protocol{.name = "smb", .on_tcp = true, .recognise = smb::recognise};
  return protocol;
}

}  // namespace mobius::app
