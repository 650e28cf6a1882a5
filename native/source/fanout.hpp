// Has the kernel divide an interface's frames among rings, so that each flow meets only one.
#pragma once

#include <optional>
#include <string>

#include "decode/packet.hpp"

namespace mobius {

// Frames go by their addresses, which both directions and all fragments have. Rings that join in
// the same order get the same flows on every interface. The first ring makes the group.
void join_fanout(int socket, std::optional<int>& group, const std::string& name);

// Has the frames of the socket's group go by the addresses inside the tunnels that mirrors use or,
// with no ports, by the outer ones again. A tunnel's fragments can only ever go by the outer ones.
void fan_out_tunnels(int socket, const TunnelPorts* ports, const std::string& name);

}  // namespace mobius
