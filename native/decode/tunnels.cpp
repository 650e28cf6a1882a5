#include "decode/tunnels.hpp"

#include "common/host_headers.hpp"

namespace mobius {
namespace {

constexpr uint8_t kIpv4InIp = 4, kIpv6InIp = 41;

void enclose(Packet& packet, uint16_t ether_type, size_t header_bytes) {
  if (packet.payload.size() <= header_bytes) return;
  packet.inner_type = ether_type;
  packet.inner = packet.payload.subspan(header_bytes);
}

bool open_gre(Packet& packet) {
  const Bytes gre = packet.payload;
  if (gre.size() < 4) return false;
  const bool routed = gre[0] & 0x40, sequenced = gre[0] & 0x10, pptp = (gre[1] & 0x07) == 1;
  size_t length = 4;
  for (const bool present :
       {(gre[0] & 0xC0) != 0, (gre[0] & 0x20) != 0, sequenced, pptp && gre[1] & 0x80}) {
    length += 4 * present;
  }
  for (size_t route = routed; route; length += 4 + route) {
    if (gre.size() < length + 4) return false;
    route = gre[length + 3];
  }
  const uint16_t type = be16(&gre[2]);
  if (type == kEtherErspan) {
    // Type I has neither a sequence number nor a header of its own.
    enclose(packet, kEtherBridged, length + (sequenced ? 8 : 0));
  } else if (type == kEtherErspan3) {
    if (gre.size() < length + 12) return false;
    enclose(packet, kEtherBridged, length + (gre[length + 11] & 0x01 ? 20 : 12));
  } else {
    if (type) enclose(packet, type, length);  // 0 is a keep-alive
  }
  return true;
}

void open_gtp(Packet& packet) {
  constexpr uint8_t kUserData = 0xFF;
  const Bytes gtp = packet.payload;
  if (gtp[0] >> 4 != 3 || gtp[1] != kUserData) return;
  size_t length = gtp[0] & 0x07 ? 12 : 8;
  // Each extension ends in the type of the next.
  while (gtp[0] & 0x04 && length < gtp.size() && gtp[length - 1]) {
    if (!gtp[length]) return;
    length += 4 * gtp[length];
  }
  if (length < gtp.size()) enclose(packet, gtp[length] >> 4 == 6 ? kEtherIpv6 : kEtherIpv4, length);
}

void open_tzsp(Packet& packet) {
  constexpr uint8_t kPadding = 0, kEnd = 1;
  const Bytes tzsp = packet.payload;
  if (tzsp[0] != 1 || tzsp[1] > 1) return;
  size_t at = 4;
  while (at + 1 < tzsp.size() && tzsp[at] != kEnd)
    at += tzsp[at] == kPadding ? 1 : 2 + tzsp[at + 1];
  enclose(packet, be16(&tzsp[2]) == 1 ? kEtherBridged : kEtherUnknown, at + 1);
}

void open_udp(Packet& packet, const TunnelPorts& ports) {
  const Bytes tunnel = packet.payload;
  const uint16_t port = packet.destination_port;
  if (tunnel.size() < 8) return;
  if (ports.vxlan[port] && tunnel[0] & 0x08) {
    enclose(packet, kEtherBridged, 8);
  } else if (ports.geneve[port] && tunnel[0] >> 6 == 0) {
    enclose(packet, be16(&tunnel[2]), 8 + (tunnel[0] & 0x3F) * 4);
  } else if (port == UDP_GTP_U) {
    open_gtp(packet);
  } else if (port == UDP_TZSP) {
    open_tzsp(packet);
  } else if (ports.teredo[port] || ports.teredo[packet.source_port]) {
    const size_t origin_bytes = be16(&tunnel[0]) ? 0 : 8;
    if (tunnel.size() > origin_bytes && tunnel[origin_bytes] >> 4 == 6) {
      enclose(packet, kEtherIpv6, origin_bytes);
    }
  }
}

}  // namespace

bool find_tunnel(Packet& packet, const TunnelPorts& ports) {
  if (packet.protocol == kTcp || packet.is_fragment()) return true;
  if (packet.protocol == kGre) return open_gre(packet);
  if (packet.protocol == kUdp) open_udp(packet, ports);
  if (packet.protocol == kIpv4InIp) enclose(packet, kEtherIpv4, 0);
  if (packet.protocol == kIpv6InIp) enclose(packet, kEtherIpv6, 0);
  return true;
}

}  // namespace mobius
