// Has the kernel divide an interface's frames among rings, so that each flow meets only one.
#pragma once

#include <optional>
#include <string>

namespace mobius {

// Frames go by their outer addresses, which both directions and all fragments have. Rings that
// join in the same order get the same flows on every interface. The first ring makes the group.
void join_fanout(int socket, std::optional<int>& group, const std::string& name);

}  // namespace mobius
