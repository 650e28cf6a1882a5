// What a `reject` rule sends.
#pragma once

#include <vector>

#include "decode/packet.hpp"

namespace mobius {

// A reset for a TCP segment, or else an ICMP error, for one end of the frame's outermost packet.
// Empty for a packet that must not be answered.
std::vector<uint8_t> rejection_of(const Packet& packet, Bytes frame, bool to_source);

}  // namespace mobius
