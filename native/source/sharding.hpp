// Divides a capture's frames among workers, so that each flow meets only one.
#pragma once

#include "common/report.hpp"
#include "decode/packet.hpp"

namespace mobius {

// Frames go by their innermost addresses, which fragments have too. A new pair of addresses goes to
// the worker that has been given the least, so that a capture of few flows is still shared evenly.
// Nothing here depends on timing: a capture is divided in the same way in every run.
class Sharding {
 public:
  static constexpr uint8_t kNobody = UINT8_MAX;
  struct Owners {
    uint8_t flow = 0;
    uint8_t tunnel = kNobody;  // of the outer flow, if the frame is in a UDP tunnel
  };

  Sharding(size_t workers, const TunnelPorts& ports)
      : ports_(ports), loads_(workers), owners_(workers > 1 ? kBuckets : 0, kNobody) {}

  // Only the first fragment of a tunnel's packet shows the flow inside. If a later one comes before
  // it and `may_wait`, it has no owner yet: ask again after the frames that follow it.
  Owners owners_of(const Report& report, bool may_wait) {
    return owners_.empty() ? Owners{} : divide(report, may_wait);
  }

 private:
  static constexpr size_t kBuckets = 1 << 20, kDatagrams = 1 << 14;

  // One of which some fragments have come.
  struct Datagram {
    uint64_t hash = 0, clock_ns = 0;
    uint32_t seen = 0, length = UINT32_MAX;
    uint8_t owner = kNobody;
  };

  Owners divide(const Report& report, bool may_wait);
  bool enter_tunnels(Packet& packet) const;
  uint8_t owner_of(const Packet& packet);
  uint8_t owner_of_fragment(const Packet& fragment, uint64_t clock_ns, bool may_wait);

  const TunnelPorts ports_;
  Packet blank_;
  std::vector<uint64_t> loads_;
  std::vector<uint8_t> owners_;
  std::vector<Datagram> datagrams_;
};

}  // namespace mobius
