// Divides a capture's frames among workers, so that each flow meets only one.
#pragma once

#include "common/lru_table.hpp"
#include "decode/tunnels.hpp"
#include "flow/flow_key.hpp"

namespace mobius {

// Frames go by their outer addresses, which fragments have too. A new pair of addresses goes to the
// worker that has been given the least, so that a capture of few flows is still shared evenly.
// Nothing here depends on timing: a capture is divided in the same way in every run.
class Sharding {
 public:
  Sharding(size_t workers, const TunnelPorts& ports)
      : ports_(ports), loads_(workers), owners_(workers > 1 ? kBuckets : 0, kNobody) {}

  size_t worker_of(Bytes frame, uint32_t cut) {
    if (owners_.empty()) return 0;
    Packet packet = blank_;
    decode(kEtherBridged, frame, cut, ports_, packet);
    if (packet.is_icmp()) {
      if (const Packet quoted = quoted_by(packet); quoted.ip_version) packet = quoted;
    }
    uint8_t& owner = owners_[bucket_of(packet)];
    // The two directions of a flow may come in different tunnels, so one worker takes them all.
    const bool may_move = owner == kNobody || packet.ip_version == 4;
    if (may_move && may_be_tunnel(packet, ports_)) owner = 0;
    if (owner == kNobody) owner = std::ranges::min_element(loads_) - loads_.begin();
    loads_[owner] += kPacketCost + frame.size();
    return owner;
  }

 private:
  static constexpr size_t kBuckets = 1 << 20, kPacketCost = 400;  // in bytes of payload
  static constexpr uint8_t kNobody = UINT8_MAX;

  // TCP has buckets of its own, so that a tunnel never moves a connection. That cannot be in IPv6,
  // whose fragments do not all name their protocol.
  static size_t bucket_of(const Packet& packet) {
    const int side = FlowKey::side_of(packet);
    std::array<Address, 2> pair;
    pair[side] = packet.source;
    pair[!side] = packet.destination;
    constexpr uint64_t kSameInEveryRun = 0xD1B54A32D192ED03;
    const bool is_tcp = packet.ip_version == 4 && packet.protocol == kTcp;
    return (hash_of(pair, kSameInEveryRun) << 1 | is_tcp) % kBuckets;
  }

  const TunnelPorts ports_;
  Packet blank_;
  std::vector<uint64_t> loads_;
  std::vector<uint8_t> owners_;
};

}  // namespace mobius
