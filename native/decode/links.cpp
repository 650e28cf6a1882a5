#include "decode/links.hpp"

namespace mobius {
namespace {

constexpr uint16_t kEtherMpls = 0x8847, kEtherMplsMulticast = 0x8848, kEtherPppoe = 0x8864;
constexpr uint16_t kEtherNsh = 0x894F;
constexpr uint16_t kEtherFabricPath = 0x8903, kEtherBackbone = 0x88E7;
constexpr uint16_t kEtherArp = 0x0806, kLongestLength = 1500;

// ARP, RARP, wake-on-LAN, pause, LACP, PPPoE discovery, EAPOL, LLDP, PTP, CFM, loopback and MOP.
constexpr uint16_t kCarryNoIp[] = {kEtherArp, 0x8035, 0x0842, 0x8808, 0x8809, 0x8863,
                                   0x888E,    0x88CC, 0x88F7, 0x8902, 0x9000, 0x6002};

// Each of these sets the EtherType of what follows a link header, and returns the header's length,
// or 0 if it is cut.
size_t skip_mpls(Bytes label, uint16_t& type) {
  if (label.size() < 5) return 0;
  if (!(label[2] & 0x01)) return 4;
  // The last label does not say what it carries. A pseudowire's control word starts with 0.
  const int version = label[4] >> 4;
  type = version == 4 ? kEtherIpv4 : version == 6 ? kEtherIpv6 : kEtherBridged;
  return version == 0 ? 8 : 4;
}

size_t skip_nsh(Bytes nsh, uint16_t& type) {
  if (nsh.size() < 8) return 0;
  constexpr uint16_t kTypes[] = {kEtherUnknown, kEtherIpv4, kEtherIpv6,
                                 kEtherBridged, kEtherNsh,  kEtherMpls};
  type = nsh[3] < std::size(kTypes) ? kTypes[nsh[3]] : kEtherUnknown;
  return (nsh[1] & 0x3F) * 4;
}

size_t skip_vlan(Packet& packet) {
  const Bytes tag = packet.payload;
  if (tag.size() < 4) return 0;
  if (packet.vlan_count < packet.vlans.size()) {
    packet.vlans[packet.vlan_count++] = be16(&tag[0]) & 0x0FFF;
  }
  packet.ether_type = be16(&tag[2]);
  return 4;
}

// A header that ends in an EtherType.
size_t skip_typed(Bytes header, size_t length, uint16_t& type) {
  if (header.size() < length) return 0;
  type = be16(&header[length - 2]);
  return length;
}

// SNAP with an organisation of 0, or of 802.1H, names an EtherType. Other LLC is spanning tree, CDP
// and their like.
bool is_snap(Bytes llc) {
  return llc.size() >= 8 && be32(&llc[0]) == 0xAAAA0300 && !llc[4] && (!llc[5] || llc[5] == 0xF8);
}

}  // namespace

bool skip_link_headers(Packet& packet) {
  for (uint16_t& type = packet.ether_type; type != kEtherIpv4 && type != kEtherIpv6;) {
    const Bytes header = packet.payload;
    const bool is_vlan = type == 0x8100 || type == 0x88A8 || type == 0x9100;
    size_t length = 0;
    if (type == kEtherBridged) {
      length = skip_typed(header, kEthernetBytes, type);
    } else if (is_vlan) {
      length = skip_vlan(packet);
    } else if (type == kEtherMpls || type == kEtherMplsMulticast) {
      length = skip_mpls(header, type);
    } else if (type == kEtherNsh) {
      length = skip_nsh(header, type);
    } else if (type == kEtherPpp) {
      length = skip_ppp(header, type);
    } else if (type == kEtherPppoe) {
      length = 6;
      type = kEtherPpp;
    } else if (type == kEtherFabricPath || type == kEtherBackbone) {
      length = type == kEtherBackbone ? 4 : 2;
      type = kEtherBridged;
    } else if (type == kEtherVnTag || type == kEtherCiscoTimestamp) {
      length = skip_typed(header, type == kEtherVnTag ? 6 : 8, type);
    } else if (type <= kLongestLength && is_snap(header)) {
      length = skip_typed(header, 8, type);
    } else {
      packet.unknown = type > kLongestLength && !std::ranges::count(kCarryNoIp, type);
      return true;
    }
    if (!length || length > header.size()) return false;
    packet.payload = header.subspan(length);
  }
  return true;
}

size_t skip_ppp(Bytes ppp, uint16_t& type) {
  if (ppp.size() < 4) return 0;
  const size_t start = be16(&ppp[0]) == 0xFF03 ? 2 : 0;
  const bool compressed = ppp[start] & 0x01;
  const uint16_t protocol = compressed ? ppp[start] : be16(&ppp[start]);
  const uint16_t other = protocol >= 0x8000 ? kEtherLlc : kEtherUnknown;  // control, or compressed
  type = protocol == 0x21 ? kEtherIpv4 : protocol == 0x57 ? kEtherIpv6 : other;
  return start + (compressed ? 1 : 2);
}

}  // namespace mobius
