// Names a flow, the same for both of its directions.
#pragma once

#include <bit>

#include "decode/packet.hpp"

namespace mobius {

struct FlowKey {
  std::array<Address, 2> addresses{};
  std::array<uint16_t, 2> ports{};
  std::array<uint16_t, 3> vlans{};
  uint8_t ip_version = 0;
  uint8_t protocol = 0;
  uint32_t depth = 0;

  FlowKey() = default;

  // `side` is the index that the packet's sender gets in `addresses` and `ports`.
  FlowKey(const Packet& packet, int side)
      : addresses{side ? packet.destination : packet.source,
                  side ? packet.source : packet.destination} {
    // As whole words: hashing reads them at once, and would stall on narrower stores.
    const uint64_t source = packet.source_port, destination = packet.destination_port;
    const uint64_t words[] = {(side ? destination | source << 16 : source | destination << 16) |
                                  uint64_t{load<uint32_t>(&packet.vlans)} << 32,
                              packet.vlans[2] | uint64_t{packet.ip_version} << 16 |
                                  uint64_t{packet.protocol} << 24 | uint64_t{packet.depth} << 32};
    std::memcpy(reinterpret_cast<char*>(this) + sizeof addresses, words, sizeof words);
  }

  // The side that makes the key symmetric: FlowKey(packet, FlowKey::side_of(packet)).
  static int side_of(const Packet& packet) {
    for (const size_t at : {0, 8}) {
      const auto source = load<uint64_t>(&packet.source[at]);
      const auto destination = load<uint64_t>(&packet.destination[at]);
      if (source != destination) return source > destination;
    }
    return packet.source_port > packet.destination_port;
  }
};

static_assert(std::endian::native == std::endian::little);
static_assert(sizeof(FlowKey) == 48);

}  // namespace mobius
