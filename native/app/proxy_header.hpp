// The header of the PROXY protocol, which a load balancer puts before the client's bytes.
#pragma once

#include <optional>

#include "common/bytes.hpp"

namespace mobius::app {

// How long it is: 0 if there is none, and nothing if more bytes are needed to tell.
inline std::optional<size_t> proxy_header_length(Bytes opening) {
  constexpr std::string_view kText = "PROXY ", kBinary{"\r\n\r\n\0\r\nQUIT\n", 12};
  constexpr size_t kLongestText = 107, kBinaryFields = 16, kLongestBinary = 2048;
  const std::string_view text = as_text(opening);
  if (kText.starts_with(text.substr(0, kText.size()))) {
    const size_t end = text.substr(0, kLongestText).find("\r\n");
    if (end != text.npos) return end + 2;
    return text.size() < kLongestText ? std::nullopt : std::optional<size_t>(0);
  }
  if (!kBinary.starts_with(text.substr(0, kBinary.size()))) return 0;
  if (opening.size() < kBinaryFields) return {};
  const size_t length = kBinaryFields + be16(&opening[kBinaryFields - 2]);
  if (length > kLongestBinary) return 0;
  return opening.size() < length ? std::nullopt : std::optional(length);
}

}  // namespace mobius::app
