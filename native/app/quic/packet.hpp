// QUIC's long headers (RFC 9000), and the protection of its Initial packets (RFC 9001, RFC 9369).
#pragma once

#include <optional>

#include "app/fields.hpp"
#include "app/transaction.hpp"

namespace mobius::app::quic {

constexpr uint32_t kVersion1 = 1, kVersion2 = 0x6b3343cf;

inline bool has_long_header(Bytes packet) { return packet[0] & 0x80; }
// One whose Initial packets can be decrypted.
bool is_ietf_version(uint32_t version);
// Q044 to Q046, whose hellos are in the clear.
bool is_google_version(uint32_t version);

// A number of one to eight bytes.
uint64_t take_number(Fields& fields);

struct LongPacket {
  enum class Type { kInitial, kEarlyData, kHandshake, kRetry, kUnknown };

  // Removes it from the front of a datagram. Nothing, if it is cut short.
  static std::optional<LongPacket> take(Bytes& datagram);

  uint32_t version = 0;
  Type type = Type::kUnknown;
  Bytes destination_id, source_id;
  Bytes header, payload;  // the payload starts with the packet's number
};

// Anyone can derive these from the connection ID that the client first sends to.
class InitialKeys {
 public:
  InitialKeys(uint32_t version, Bytes first_id, Direction direction);

  // The packet's frames, or nothing if these are not its keys.
  std::optional<std::string> decrypt(const LongPacket& packet) const;

 private:
  std::array<uint8_t, 16> key_, header_key_;
  std::array<uint8_t, 12> iv_;
};

}  // namespace mobius::app::quic
