// Tells the first line of a message from other text.
#pragma once

#include "app/protocol.hpp"

namespace mobius::app::http {

Recognition recognise(const Opening& opening);

// These take a line without its end.
bool is_request_line(std::string_view line);
// Where a message starts in a line that began in the middle of something else; or npos.
size_t find_start_line(std::string_view line, Direction direction);

}  // namespace mobius::app::http
