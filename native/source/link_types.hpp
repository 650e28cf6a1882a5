// The link types of captures. The switch takes Ethernet, so any other link header is replaced.
#pragma once

#include <string>

#include "common/batch.hpp"

namespace mobius {

// Sets the EtherType of what follows a link header, and returns that header's length.
using LinkReader = size_t (*)(Bytes frame, uint16_t& ether_type);

constexpr int kLinkEthernet = 1;

// Null for Ethernet, and for a type that cannot be read.
LinkReader reader_of(int link_type);
std::string link_name(int link_type);

}  // namespace mobius
