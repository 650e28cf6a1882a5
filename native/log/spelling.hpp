// Values as Suricata's logs spell them.
#pragma once

#include "detect/alert.hpp"

namespace mobius {

std::string timestamp(uint64_t time_ns);
// Its number, if it has no name.
std::string protocol_name(uint8_t protocol);
// IPv6 is not compressed.
std::string full_address(const Address& address, int ip_version);
// Version 1, with seed 0.
std::string community_id(const Endpoints& ends);
// Spells out what could split a line of UTF-8, or steer a terminal.
void append_printable(std::string& line, std::string_view text);

}  // namespace mobius
