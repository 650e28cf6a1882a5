// The tags, labels and link headers that can stand before IP.
#pragma once

#include "decode/packet.hpp"

namespace mobius {

constexpr uint16_t kEtherPpp = 0x880B;
constexpr uint16_t kEtherLlc = 0;  // an 802.3 length: what follows is LLC

// Leaves the packet's EtherType and payload at what they carry. False if one is cut.
bool skip_link_headers(Packet& packet);

// Sets the EtherType of what a PPP header carries. Returns the header's length, or 0 if it is cut.
size_t skip_ppp(Bytes ppp, uint16_t& type);

}  // namespace mobius
