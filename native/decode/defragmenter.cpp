#include "decode/defragmenter.hpp"

namespace mobius {
namespace {

constexpr size_t kLargestPayload = 65535, kIpv6HeaderBytes = 40;

}  // namespace

FlowKey Defragmenter::key_of(const Packet& fragment) {
  FlowKey key(fragment, 0);
  key.ports = {static_cast<uint16_t>(fragment.ip_id >> 16), static_cast<uint16_t>(fragment.ip_id)};
  // In IPv6 only the first fragment's protocol counts, and the others may differ.
  if (fragment.ip_version == 6) key.protocol = 0;
  return key;
}

// Keeps the payload up to the first byte that the snap length took.
struct Defragmenter::Collector {
  Datagram& datagram;
  FragmentStats& stats;

  int64_t kept() const { return datagram.bytes.size() - datagram.header_length; }
  void data(int64_t offset, Bytes bytes, NoTag) {
    if (offset == kept()) datagram.bytes.insert(datagram.bytes.end(), bytes.begin(), bytes.end());
  }
  void gap(int64_t, uint64_t) {}
  void conflict(int64_t, Bytes) { ++stats.fragment_conflicts; }
  void stale(int64_t offset, Bytes bytes) {
    const int64_t common = std::min<int64_t>(bytes.size(), kept() - offset);
    if (common <= 0) return;
    const uint8_t* first = &datagram.bytes[datagram.header_length + offset];
    if (std::memcmp(bytes.data(), first, common)) ++stats.fragment_conflicts;
  }
};

bool Defragmenter::add(Packet& fragment, uint64_t clock_ns, const TunnelPorts& ports) {
  ++stats_.fragments;
  const size_t end = fragment.fragment_offset + fragment.payload.size() + fragment.missing;
  if (end > kLargestPayload) {
    losses_.add(Loss::kMalformed, fragment.payload.size());
    return false;
  }
  auto [datagram, created] = datagrams_.touch(key_of(fragment));
  datagram.last_seen_ns = clock_ns;
  ++datagram.received.packets;
  datagram.received.bytes += fragment.payload.size();
  if (created) datagram.buffer.start(0);
  if (!fragment.fragment_offset && !datagram.header_length) {
    const bool v6 = fragment.ip_version == 6;
    const Bytes header = v6 ? fragment.ip_header.first(kIpv6HeaderBytes) : fragment.ip_header;
    datagram.bytes.assign(header.begin(), header.end());
    datagram.header_length = header.size();
    if (v6) datagram.bytes[6] = fragment.protocol;
  }
  if (!fragment.more_fragments && datagram.length < 0) datagram.length = end;
  datagram.buffer.insert(fragment.fragment_offset, fragment.payload, {},
                         Collector{datagram, stats_}, fragment.missing);

  memory_ -= datagram.memory;
  if (datagram.length >= 0 && datagram.buffer.next_offset() >= datagram.length) {
    complete(datagram, fragment, ports);
    datagrams_.erase(datagram);
    return true;
  }
  datagram.memory = Table::kEntryBytes + datagram.bytes.capacity() + datagram.buffer.memory();
  memory_ += datagram.memory;
  while (memory_ > memory_cap_) give_up_oldest();
  return false;
}

void Defragmenter::complete(Datagram& datagram, Packet& packet, const TunnelPorts& ports) {
  ++stats_.datagrams;
  const size_t length = datagram.header_length + datagram.length;
  whole_ = std::move(datagram.bytes);
  whole_.resize(std::min(whole_.size(), length));
  if (packet.ip_version == 4) {
    put_be<uint16_t>(&whole_[2], length > kLargestPayload ? 0 : length);
    put_be<uint16_t>(&whole_[6], be16(&whole_[6]) & 0xC000);
  } else {
    put_be<uint16_t>(&whole_[4], datagram.length);
  }
  Packet whole;
  whole.reassembled = true;
  whole.depth = packet.depth;
  whole.vlans = packet.vlans;
  whole.vlan_count = packet.vlan_count;
  decode(packet.ether_type, whole_, length - whole_.size(), ports, whole);
  packet = whole;
}

void Defragmenter::advance(uint64_t clock_ns) {
  while (datagrams_.size() && datagrams_.oldest()->last_seen_ns + kTimeout < clock_ns) {
    give_up_oldest();
  }
}

void Defragmenter::give_up_oldest() {
  Table::Entry& datagram = *datagrams_.oldest();
  memory_ -= datagram.memory;
  ++stats_.incomplete_datagrams;
  losses_.add(Loss::kFragments, datagram.received.bytes, datagram.received.packets);
  datagrams_.erase(datagram);
}

}  // namespace mobius
