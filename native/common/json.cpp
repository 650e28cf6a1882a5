#include "common/json.hpp"

#include <rapidjson/memorystream.h>

#include <algorithm>

#include "common/encodings.hpp"

namespace mobius {
namespace {

bool is_utf8(std::string_view text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  for (unsigned letter; stream.Tell() < text.size();) {
    if (!rapidjson::UTF8<>::Decode(stream, &letter)) return false;
  }
  return true;
}

// With no branch for each byte, so that the compiler takes many at once.
bool needs_no_escapes(std::string_view text) {
  uint8_t is_odd = 0;
  for (const uint8_t byte : text)
    is_odd |= (uint8_t(byte - ' ') > '~' - ' ') | (byte == '"') | (byte == '\\');
  return !is_odd;
}

}  // namespace

void Json::item(std::string_view text) {
  if (needs_no_escapes(text)) return writer_.plain(text);
  std::string spelled;
  if (!is_utf8(text)) {
    for (const uint8_t& byte : as_bytes(text))
      spelled += byte < 128 ? std::string(1, byte) : "\\x" + to_hex({&byte, 1});
    text = spelled;
  }
  writer_.String(text.data(), text.size());
}

}  // namespace mobius
