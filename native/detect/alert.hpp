// A rule's match, on its way to the log.
#pragma once

#include "detect/rule.hpp"
#include "stream/stream.hpp"

namespace mobius {

// What becomes of a packet; the later ones prevail.
MOBIUS_ENUM(Verdict, kPass, kHandBack, kShunt, kDrop, kDropFlow)

// What an event says of its packet or flow.
struct Endpoints {
  Address source, destination;
  std::array<uint16_t, 2> ports;  // for ICMP, its type and code; for ESP, its SPI's low half
  std::array<uint16_t, 3> vlans;
  uint8_t ip_version, protocol;
  bool has_ports, is_icmp;

  explicit Endpoints(const Packet& packet)
      : source(packet.source),
        destination(packet.destination),
        ports{packet.source_port, packet.destination_port},
        vlans(packet.vlans),
        ip_version(packet.ip_version),
        protocol(packet.protocol),
        has_ports(packet.has_ports()),
        is_icmp(packet.is_icmp()) {
    if (is_icmp) ports = {packet.icmp_type, packet.icmp_code};
    if (protocol == kEsp) ports = {uint16_t(packet.spi), 0};
  }
  Endpoints(const Flow& flow, int sender)
      : source(flow.key.addresses[sender]),
        destination(flow.key.addresses[!sender]),
        ports{flow.key.ports[sender], flow.key.ports[!sender]},
        vlans(flow.key.vlans),
        ip_version(flow.key.ip_version),
        protocol(flow.key.protocol),
        has_ports(protocol == kTcp || protocol == kUdp || protocol == kSctp),
        is_icmp(!has_ports && protocol != kEsp) {
    if (is_icmp) ports = {flow.icmp[0], flow.icmp[1]};
    if (protocol == kEsp) ports = {flow.key.ports[1], 0};
    if (!vlans[0]) vlans[0] = flow.sides[sender].first_vlan;
  }
};

struct SavedFrames;

struct Alert {
  const detect::Rule* rule;
  Moment moment;
  PacketRef packet;
  uint64_t flow_id;  // 0 if it has no flow
  Endpoints ends;
  Cause cause;
  detect::Action action;
  bool to_server, blocked = false;
  bool counted = false;           // its thresholds have been applied
  bool suppressed = false;        // it is only to be counted
  bool awaits_host_bits = false;  // the merger decides whether it is a match at all
  bool is_silent = false, is_in_eve = true;
  std::string details = {};  // a JSON object, of what it says of its flow and transaction
  std::shared_ptr<const SavedFrames> frames = {};  // for its capture file
};

}  // namespace mobius
