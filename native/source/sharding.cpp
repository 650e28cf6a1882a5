#include "source/sharding.hpp"

#include "common/lru_table.hpp"
#include "decode/decoder.hpp"

namespace mobius {
namespace {

constexpr uint64_t kSameInEveryRun = 0xD1B54A32D192ED03;
constexpr size_t kPacketCost = 400;  // in bytes of payload

// An ICMP error goes where the packet that it quotes has gone.
std::array<Address, 2> addresses_of(const Packet& packet) {
  std::array<Address, 2> pair{packet.source, packet.destination};
  if (packet.is_icmp()) {
    const bool v4 = packet.protocol == kIcmp;
    const uint8_t type = packet.icmp_type;
    const bool is_error = v4 ? (type >= 3 && type <= 5) || type == 11 || type == 12 : type <= 4;
    const size_t at = v4 ? 16 : 24, size = v4 ? 4 : 16;
    if (is_error && packet.payload.size() >= at + size)
      std::memcpy(pair[0].data(), &packet.payload[at], size);
  }
  using Words = std::array<uint64_t, 2>;
  if (std::bit_cast<Words>(pair[0]) > std::bit_cast<Words>(pair[1])) std::swap(pair[0], pair[1]);
  return pair;
}

}  // namespace

Sharding::Owners Sharding::divide(const Report& report, bool may_wait) {
  Packet packet = blank_;
  decode(kEtherBridged, report.frame, report.cut(), ports_, packet);
  Owners owners;
  if (packet.inner_type) {
    const Packet outer = packet;
    if (enter_tunnels(packet) && outer.protocol == kUdp) owners.tunnel = owner_of(outer);
  }
  owners.flow = packet.is_fragment() ? owner_of_fragment(packet, report.clock_ns, may_wait)
                                     : owner_of(packet);
  if (owners.flow != kNobody) loads_[owners.flow] += kPacketCost + report.frame.size();
  return owners;
}

// Leaves the innermost IP packet. False if the outermost is no tunnel.
bool Sharding::enter_tunnels(Packet& packet) const {
  bool has_entered = false;
  while (packet.inner_type && packet.depth + 1 < kMostLayers) {
    const Packet inner = decode_inner(packet, ports_);
    if (!is_tunnel(packet, inner)) break;
    has_entered = true;
    if (!inner.ip_version) break;
    packet = inner;
  }
  return has_entered;
}

uint8_t Sharding::owner_of(const Packet& packet) {
  uint8_t& owner = owners_[hash_of(addresses_of(packet), kSameInEveryRun) % kBuckets];
  if (owner == kNobody) owner = std::ranges::min_element(loads_) - loads_.begin();
  return owner;
}

uint8_t Sharding::owner_of_fragment(const Packet& fragment, uint64_t clock_ns, bool may_wait) {
  datagrams_.resize(kDatagrams);
  const uint64_t hash = hash_of(Defragmenter::key_of(fragment), kSameInEveryRun);
  Datagram& datagram = datagrams_[hash % kDatagrams];
  if (datagram.hash != hash || datagram.clock_ns + Defragmenter::kTimeout < clock_ns) {
    if (fragment.fragment_offset && may_wait) return kNobody;
    Packet start = fragment.fragment_offset ? fragment : start_of_datagram(fragment, ports_);
    datagram = {.hash = hash, .owner = owner_of(enter_tunnels(start) ? start : fragment)};
  }
  const uint32_t length = fragment.payload.size() + fragment.missing;
  datagram.clock_ns = clock_ns;
  datagram.seen += length;
  if (!fragment.more_fragments) datagram.length = fragment.fragment_offset + length;
  // Its ID may come again, with another flow inside. A repeated fragment must not pass for the
  // last.
  if (datagram.seen == datagram.length) datagram.hash = 0;
  return datagram.owner;
}

}  // namespace mobius
