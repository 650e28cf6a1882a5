// Walks a frame from its outer packet inward, through tunnels and fragments.
#pragma once

#include "decode/defragmenter.hpp"

namespace mobius {

constexpr int kMostLayers = 16;

// A payload that only looks like a tunnel's must still be inspected.
inline bool is_tunnel(const Packet& packet, const Packet& inner) {
  return packet.inner_type && !inner.malformed && !inner.unknown;
}

class Decoder {
 public:
  Decoder(const TunnelPorts& ports, Losses& losses, size_t fragment_memory)
      : ports_(ports), losses_(losses), fragments_(losses, fragment_memory) {}

  // Calls `visit(const Packet&)` for each IP layer, outermost first. A fragment is a layer, and so
  // is the datagram that it completes. A layer's bytes last only as long as its visit.
  template <typename Visit>
  void decode(Bytes frame, uint32_t cut, uint64_t clock_ns, Visit&& visit) {
    Packet packet = blank_;
    mobius::decode(kEtherBridged, frame, cut, ports_, packet);
    if (cut) losses_.add(Loss::kSnapLength, cut);
    for (int layers = 1; layers <= kMostLayers; ++layers) {
      if (packet.malformed) losses_.add(Loss::kMalformed, packet.payload.size());
      if (packet.unknown) {
        losses_.add(packet.depth ? Loss::kUnknownTunnel : Loss::kUnknownLink,
                    packet.payload.size());
      }
      if (!packet.ip_version) return;
      if (packet.inner_type) inner_ = decode_inner(packet, ports_);
      packet.is_tunnel = is_tunnel(packet, inner_);
      fragmented_tunnels_ += packet.is_tunnel && packet.reassembled;
      visit(std::as_const(packet));
      if (packet.inner_type) {
        packet = inner_;
      } else if (!packet.is_fragment() || !fragments_.add(packet, clock_ns, ports_)) {
        return;
      }
    }
    losses_.add(Loss::kTooDeep, packet.payload.size());
  }

  // The innermost packet of a frame. Fragments are left as they are.
  static Packet innermost(Bytes frame, uint32_t cut, const TunnelPorts& ports) {
    Packet packet;
    mobius::decode(kEtherBridged, frame, cut, ports, packet);
    while (packet.inner_type && packet.depth + 1 < kMostLayers) {
      const Packet inner = decode_inner(packet, ports);
      if (!inner.ip_version) break;
      packet = inner;
    }
    return packet;
  }

  // How many tunnels' packets have come in fragments.
  uint64_t fragmented_tunnels() const { return fragmented_tunnels_; }
  Defragmenter& fragments() { return fragments_; }
  const Defragmenter& fragments() const { return fragments_; }

 private:
  const TunnelPorts& ports_;
  Losses& losses_;
  Packet blank_;  // copying one is quicker than the `rep stos` with which GCC would clear it
  Packet inner_;
  Defragmenter fragments_;
  uint64_t fragmented_tunnels_ = 0;
};

}  // namespace mobius
