#include "decode/packet.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <cstddef>

#include "decode/links.hpp"
#include "decode/tunnels.hpp"

namespace mobius {
namespace {

bool take_transport_header(Packet& packet, size_t length) {
  if (packet.payload.size() < length) return false;
  packet.has_transport = true;
  packet.transport_header = packet.payload.first(length);
  packet.payload = packet.payload.subspan(length);
  return true;
}

bool take_header_with_ports(Packet& packet, size_t length) {
  if (!take_transport_header(packet, length)) return false;
  const uint32_t ports = std::rotl(be32(packet.transport_header.data()), 16);
  // In one store, for the same reason as in set_ipv4().
  static_assert(offsetof(Packet, destination_port) == offsetof(Packet, source_port) + 2);
  std::memcpy(reinterpret_cast<char*>(&packet) + offsetof(Packet, source_port), &ports,
              sizeof ports);
  return true;
}

// Ends the payload where a length field says. False if the frame was shorter than that on the wire.
bool limit_payload(Packet& packet, size_t length) {
  if (length > packet.payload.size() + packet.missing) return false;
  packet.payload = packet.payload.first(std::min(length, packet.payload.size()));
  packet.missing = length - packet.payload.size();
  return true;
}

// Some taps and tools cut frames without saying so. A segment's first bytes are still good, and
// the rest is a hole that a retransmission can fill. Segmentation offload leaves the length at 0.
bool limit_to_ip_length(Packet& packet, size_t length, bool is_segment) {
  packet.truncated = length && !limit_payload(packet, length);
  return !packet.truncated || is_segment;
}

bool decode_tcp(Packet& packet) {
  if (packet.payload.size() < 20) return false;
  const uint8_t* header = packet.payload.data();
  const size_t length = (header[12] >> 4) * 4;
  if (length < 20 || length > packet.payload.size() + packet.missing) return false;
  // Short snap lengths cut the options, which nothing here needs.
  const size_t captured = std::min(length, packet.payload.size());
  packet.missing -= length - captured;
  packet.sequence = be32(header + 4);
  packet.acknowledgment = be32(header + 8);
  packet.tcp_flags = header[13];
  packet.window = be16(header + 14);
  return take_header_with_ports(packet, captured);
}

bool decode_udp(Packet& packet) {
  if (packet.payload.size() < 8) return false;
  const size_t length = be16(&packet.payload[4]);
  if (length && (length < 8 || !limit_payload(packet, length))) return false;
  return take_header_with_ports(packet, 8);
}

bool decode_esp(Packet& packet) {
  if (packet.payload.size() < 8) return false;
  packet.spi = be32(packet.payload.data());
  packet.payload = packet.payload.subspan(8);
  return true;
}

bool decode_icmp(Packet& packet) {
  if (!take_transport_header(packet, 8)) return false;
  packet.icmp_type = packet.transport_header[0];
  packet.icmp_code = packet.transport_header[1];
  packet.icmp_id = be16(&packet.transport_header[4]);
  packet.icmp_sequence = be16(&packet.transport_header[6]);
  return true;
}

bool decode_transport(Packet& packet) {
  if (packet.is_fragment()) return true;
  switch (packet.protocol) {
    case kTcp:
      return decode_tcp(packet);
    case kUdp:
      return decode_udp(packet);
    case kSctp:
      return take_header_with_ports(packet, 12);
    case kIcmp:
    case kIcmpV6:
      return decode_icmp(packet);
    case kEsp:
      return decode_esp(packet);
    default:
      return true;
  }
}

// In one store, since a read of the whole address follows and would stall on a narrower one.
void set_ipv4(Address& address, const uint8_t* bytes) {
  using Words = uint32_t __attribute__((vector_size(sizeof(Address))));
  const Words words{load<uint32_t>(bytes)};
  std::memcpy(address.data(), &words, sizeof words);
}

bool decode_ipv4(Packet& packet) {
  const Bytes ip = packet.payload;
  if (ip.size() < 20 || ip[0] >> 4 != 4) return false;
  const size_t header_length = (ip[0] & 0x0F) * 4, length = be16(&ip[2]);
  if (header_length < 20 || header_length > ip.size()) return false;
  if (length && length < header_length) return false;
  const bool is_segment = ip[9] == kTcp && !(be16(&ip[6]) & 0x3FFF);
  if (!limit_to_ip_length(packet, length, is_segment)) return false;
  packet.ip_version = 4;
  packet.tos = ip[1];
  packet.ip_id = be16(&ip[4]);
  packet.reserved_flag = ip[6] & 0x80;
  packet.dont_fragment = ip[6] & 0x40;
  packet.more_fragments = ip[6] & 0x20;
  packet.fragment_offset = (be16(&ip[6]) & 0x1FFF) * 8;
  packet.ttl = ip[8];
  packet.protocol = ip[9];
  set_ipv4(packet.source, &ip[12]);
  set_ipv4(packet.destination, &ip[16]);
  packet.ip_header = ip.first(header_length);
  packet.payload = packet.payload.subspan(header_length);
  return decode_transport(packet);
}

bool skip_extension_headers(Packet& packet) {
  constexpr uint8_t kHopByHop = 0, kRouting = 43, kFragment = 44, kAuthentication = 51,
                    kOptions = 60, kMobility = 135, kHostIdentity = 139, kShim6 = 140;
  // What follows a fragment header is decoded once the datagram is whole.
  while (!packet.is_fragment()) {
    const Bytes header = packet.payload;
    size_t length = 8;
    switch (packet.protocol) {
      case kFragment:
        if (header.size() < length) return false;
        packet.fragment_offset = be16(&header[2]) & 0xFFF8;
        packet.more_fragments = header[3] & 0x01;
        packet.ip_id = be32(&header[4]);
        break;
      case kAuthentication:
      case kHopByHop:
      case kRouting:
      case kOptions:
      case kMobility:
      case kHostIdentity:
      case kShim6:
        if (header.size() < length) return false;
        length += header[1] * (packet.protocol == kAuthentication ? 4 : 8);
        if (header.size() < length) return false;
        break;
      default:
        return true;
    }
    packet.protocol = header[0];
    packet.ip_header = {packet.ip_header.data(), packet.ip_header.size() + length};
    packet.payload = header.subspan(length);
  }
  return true;
}

bool decode_ipv6(Packet& packet) {
  const Bytes ip = packet.payload;
  if (ip.size() < 40 || ip[0] >> 4 != 6) return false;
  const size_t length = be16(&ip[4]);
  if (!limit_to_ip_length(packet, length ? 40 + length : 0, ip[6] == kTcp)) return false;
  packet.ip_version = 6;
  packet.tos = be16(&ip[0]) >> 4;
  packet.protocol = ip[6];
  packet.ttl = ip[7];
  std::memcpy(packet.source.data(), &ip[8], 16);
  std::memcpy(packet.destination.data(), &ip[24], 16);
  packet.ip_header = ip.first(40);
  packet.payload = packet.payload.subspan(40);
  return skip_extension_headers(packet) && decode_transport(packet);
}

}  // namespace

[[gnu::flatten]] void decode(uint16_t ether_type, Bytes bytes, uint32_t cut,
                             const TunnelPorts& ports, Packet& packet) {
  packet.ether_type = ether_type;
  packet.payload = bytes;
  packet.missing = cut;
  packet.malformed =
      !skip_link_headers(packet) || (packet.ether_type == kEtherIpv4 && !decode_ipv4(packet)) ||
      (packet.ether_type == kEtherIpv6 && !decode_ipv6(packet)) || !find_tunnel(packet, ports);
}

Packet start_of_datagram(const Packet& first_fragment, const TunnelPorts& ports) {
  Packet start = first_fragment;
  start.more_fragments = false;
  start.missing = UINT16_MAX;
  start.malformed = (start.ip_version == 6 && !skip_extension_headers(start)) ||
                    !decode_transport(start) || !find_tunnel(start, ports);
  return start;
}

Packet quoted_by(const Packet& unreachable) {
  const Bytes quoted = unreachable.payload;
  const bool is_unreachable =
      unreachable.is_icmp() && unreachable.protocol == kIcmp && unreachable.icmp_type == 3;
  if (!is_unreachable || quoted.size() < 20) return {};
  const size_t ports = (quoted[0] & 0x0F) * 4;
  if (quoted.size() < ports + 4 || (quoted[9] != kTcp && quoted[9] != kUdp)) return {};
  Packet answer = unreachable;
  answer.protocol = quoted[9];
  std::memcpy(answer.source.data(), &quoted[16], 4);
  answer.source_port = be16(&quoted[ports + 2]);
  answer.destination_port = be16(&quoted[ports]);
  return answer;
}

std::string address_text(const Address& address, int ip_version) {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(ip_version == 6 ? AF_INET6 : AF_INET, address.data(), text, sizeof text);
}

}  // namespace mobius
