// The tunnels that an IP packet can carry.
#pragma once

#include "decode/packet.hpp"

namespace mobius {

// Sets the packet's `inner`, if it has one. False if the tunnel's header is cut.
bool find_tunnel(Packet& packet, const TunnelPorts& ports);

}  // namespace mobius
