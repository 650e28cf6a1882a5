#include "source/link_types.hpp"

#include <pcap/pcap.h>

#include "decode/links.hpp"

namespace mobius {
namespace {

uint16_t le16(const uint8_t* at) { return le16toh(load<uint16_t>(at)); }

uint16_t by_version(const uint8_t* ip) { return ip[0] >> 4 == 6 ? kEtherIpv6 : kEtherIpv4; }

// The family is in the byte order of the capturing machine, and each system has its own AF_INET6.
uint16_t by_family(const uint8_t* header) {
  const int family = header[0] | header[3];
  const bool v6 = family == 10 || family == 23 || family == 24 || family == 28 || family == 30;
  return family == 2 ? kEtherIpv4 : v6 ? kEtherIpv6 : kEtherUnknown;
}

template <size_t kLength, uint16_t (*type_in)(const uint8_t*), size_t kAt = 0>
size_t skip_fixed(Bytes frame, uint16_t& ether_type) {
  if (frame.size() <= kLength) return frame.size();
  ether_type = type_in(&frame[kAt]);
  return kLength;
}

// Its attributes are in the byte order of the capturing machine; their types are small numbers.
size_t skip_nflog(Bytes frame, uint16_t& ether_type) {
  constexpr int kPayload = 9;
  for (size_t at = 4; at + 4 < frame.size();) {
    const auto field = le16(&frame[at + 2]) & 0x7F ? le16 : be16;
    if (field(&frame[at + 2]) == kPayload) {
      ether_type = by_version(&frame[at + 4]);
      return at + 4;
    }
    at += std::max(4, (field(&frame[at]) + 3) & ~3);
  }
  return frame.size();
}

// Leaves LLC. Beacons and the like hold no data, and leave nothing.
size_t skip_wifi(Bytes frame, uint16_t& ether_type) {
  constexpr uint8_t kData = 0x08, kQos = 0x80, kEmpty = 0x40;
  constexpr uint8_t kFourAddresses = 0x03, kMoreFragments = 0x04, kProtected = 0x40, kOrder = 0x80;
  if (frame.size() < 24 || (frame[0] & (0x0F | kEmpty)) != kData) return frame.size();
  const bool has_qos = frame[0] & kQos;
  const size_t qos_at = (frame[1] & kFourAddresses) == kFourAddresses ? 30 : 24;
  size_t length = qos_at + (has_qos ? (frame[1] & kOrder ? 6 : 2) : 0);
  if (frame.size() < length + 8) return frame.size();
  if (length % 4 && frame[length] != 0xAA) length += 2;  // some drivers pad the header
  const bool is_aggregate = has_qos && frame[qos_at] & 0x80;
  if (frame[1] & (kProtected | kMoreFragments) || frame[22] & 0x0F || is_aggregate) {
    ether_type = kEtherUnknown;
  }
  return length;
}

size_t skip_then(LinkReader inner, size_t length, Bytes frame, uint16_t& ether_type) {
  return length < frame.size() ? length + inner(frame.subspan(length), ether_type) : frame.size();
}

size_t skip_radiotap(Bytes frame, uint16_t& ether_type) {
  return frame.size() < 8 ? frame.size() : skip_then(skip_wifi, le16(&frame[2]), frame, ether_type);
}

size_t skip_ppi(Bytes frame, uint16_t& ether_type) {
  if (frame.size() < 8) return frame.size();
  const int type = le16(&frame[4]);
  const LinkReader inner = type == kLinkEthernet ? skip_fixed<14, be16, 12> : reader_of(type);
  if (inner && type != DLT_PPI) return skip_then(inner, le16(&frame[2]), frame, ether_type);
  ether_type = kEtherUnknown;
  return 0;
}

}  // namespace

LinkReader reader_of(int link_type) {
  constexpr int kOpenBsdRaw = 14, kRawInFiles = 101;
  switch (link_type) {
    case DLT_LINUX_SLL:
      return skip_fixed<16, be16, 14>;
    case DLT_LINUX_SLL2:
      return skip_fixed<20, be16>;
    case DLT_NULL:
    case DLT_LOOP:
      return skip_fixed<4, by_family>;
    case DLT_RAW:
    case kOpenBsdRaw:
    case kRawInFiles:
    case DLT_IPV4:
    case DLT_IPV6:
      return skip_fixed<0, by_version>;
    case DLT_C_HDLC:
      return skip_fixed<4, be16, 2>;
    case DLT_PPP:
      return skip_ppp;
    case DLT_NFLOG:
      return skip_nflog;
    case DLT_IEEE802_11:
      return skip_wifi;
    case DLT_IEEE802_11_RADIO:
      return skip_radiotap;
    case DLT_PPI:
      return skip_ppi;
    default:
      return nullptr;
  }
}

std::string link_name(int link_type) {
  const char* name = pcap_datalink_val_to_name(link_type);
  if (!name) return std::to_string(link_type);
  return std::string(name) + " (" + pcap_datalink_val_to_description_or_dlt(link_type) + ")";
}

}  // namespace mobius
