// Decodes one layer of a frame: link headers, one IP header and what that carries.
#pragma once

#include <array>
#include <bitset>
#include <string>

#include "common/bytes.hpp"

namespace mobius {

// An IPv4 address takes the first four bytes, and the rest is zero.
using Address = std::array<uint8_t, 16>;

constexpr uint8_t kIcmp = 1, kTcp = 6, kUdp = 17, kGre = 47, kEsp = 50, kIcmpV6 = 58, kSctp = 132;
constexpr uint8_t kFin = 0x01, kSyn = 0x02, kRst = 0x04, kPsh = 0x08, kAck = 0x10;
constexpr uint16_t kEtherIpv4 = 0x0800, kEtherIpv6 = 0x86DD, kEtherBridged = 0x6558;
constexpr uint16_t kEtherErspan = 0x88BE, kEtherErspan3 = 0x22EB;
constexpr uint16_t kEtherVnTag = 0x8926, kEtherCiscoTimestamp = 0x8988;
constexpr uint16_t kEtherUnknown = 0xFFFF;  // stands for a frame of a link that cannot be read
constexpr size_t kEthernetBytes = 14;

// The UDP ports of the tunnels that an operator can move.
struct TunnelPorts {
  std::bitset<65536> vxlan, geneve, teredo;
};

// The spans point into the frame. A field of a header that is absent is zero.
struct Packet {
  uint8_t depth = 0;         // how many tunnels enclose this layer
  bool reassembled = false;  // put together from fragments
  bool malformed = false;    // a header is cut or impossible; the fields before it hold
  bool truncated = false;    // a TCP segment that was shorter on the wire than its IP length says
  bool unknown = false;      // a link header or tunnel that may hide IP
  bool is_tunnel = false;    // its payload is the next layer

  uint8_t vlan_count = 0;
  std::array<uint16_t, 3> vlans{};  // outermost first
  uint16_t ether_type = 0;          // after tags and labels

  uint8_t ip_version = 0;  // 4 or 6; 0 if there is no usable IP header
  uint8_t protocol = 0;    // after IPv6 extension headers
  uint8_t ttl = 0;
  uint8_t tos = 0;
  alignas(16) Address source{}, destination{};
  uint32_t ip_id = 0;  // in IPv6, that of the fragment header
  bool reserved_flag = false, dont_fragment = false, more_fragments = false;
  uint16_t fragment_offset = 0;  // in bytes
  Bytes ip_header;               // with its options or extension headers

  bool has_transport = false;  // a whole TCP, UDP, SCTP or ICMP header; never so in a fragment
  uint8_t tcp_flags = 0;
  uint8_t icmp_type = 0, icmp_code = 0;
  uint16_t source_port = 0, destination_port = 0;
  uint16_t icmp_id = 0, icmp_sequence = 0;
  uint16_t window = 0;
  uint32_t sequence = 0, acknowledgment = 0;
  uint32_t spi = 0;        // of ESP
  Bytes transport_header;  // with its options

  Bytes payload;         // what follows the last header decoded, without padding
  uint32_t missing = 0;  // bytes of the payload that the snap length took

  uint16_t inner_type = 0;  // in a tunnel, the EtherType of `inner`; otherwise 0
  Bytes inner;

  bool is_fragment() const { return more_fragments || fragment_offset; }
  bool is_tcp() const { return has_transport && protocol == kTcp; }
  bool is_icmp() const { return has_transport && (protocol == kIcmp || protocol == kIcmpV6); }
  bool has_ports() const { return has_transport && !is_icmp(); }
};

// Decodes `bytes`, which are of this EtherType (kEtherBridged for a whole frame), into a fresh
// `packet`. `cut` is the count of further bytes that were on the wire but not captured.
void decode(uint16_t ether_type, Bytes bytes, uint32_t cut, const TunnelPorts& ports,
            Packet& packet);

inline Packet decode_inner(const Packet& tunnel, const TunnelPorts& ports) {
  Packet inner;
  inner.depth = tunnel.depth + 1;
  decode(tunnel.inner_type, tunnel.inner, tunnel.missing, ports, inner);
  return inner;
}

// As far as a first fragment shows its datagram. The rest counts as `missing`.
Packet start_of_datagram(const Packet& first_fragment, const TunnelPorts& ports);

// The packet that an ICMP "unreachable" answers, turned round; it has no IP version if there is
// none.
Packet quoted_by(const Packet& unreachable);

std::string address_text(const Address& address, int ip_version);

}  // namespace mobius
