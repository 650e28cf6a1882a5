#include "app/http/uri.hpp"

#include <charconv>

#include "common/encodings.hpp"
#include "common/text.hpp"

namespace mobius::app::http {
namespace {

// The byte that a Windows server takes a letter for, where that is punctuation or a wide letter.
char best_fit(unsigned letter) {
  if (letter < 0x100) return letter;
  if (letter >= 0xFF01 && letter <= 0xFF5E) return letter - 0xFF01 + '!';
  constexpr std::pair<unsigned, char> kLookAlikes[] = {
      {0x2010, '-'},  {0x2011, '-'},  {0x2212, '-'}, {0x2044, '/'},  {0x2215, '/'},
      {0x2216, '\\'}, {0x2217, '*'},  {0x2223, '|'}, {0x2236, ':'},  {0x223C, '~'},
      {0x2329, '<'},  {0x232A, '>'},  {0x3008, '<'}, {0x3009, '>'},  {0x3000, ' '},
      {0x02B9, '\''}, {0x02BC, '\''}, {0x02BA, '"'}, {0x2032, '\''}, {0x037E, ';'}};
  for (const auto& [wide, narrow] : kLookAlikes) {
    if (wide == letter) return narrow;
  }
  return '?';
}

std::optional<unsigned> hex_number(std::string_view text, size_t digits) {
  unsigned number = 0;
  if (text.size() < digits) return {};
  for (const char letter : text.substr(0, digits)) {
    if (hex_digit(letter) < 0) return {};
    number = number << 4 | hex_digit(letter);
  }
  return number;
}

std::string with_escapes_decoded(std::string_view path) {
  std::string decoded;
  for (size_t at = 0; at < path.size(); ++at) {
    char letter = path[at];
    if (letter == '%') {
      const std::string_view rest = path.substr(at + 1);
      const bool is_wide = starts_with_word(rest, "u");
      if (const auto number = hex_number(rest.substr(is_wide), is_wide ? 4 : 2)) {
        letter = best_fit(*number);
        at += is_wide ? 5 : 2;
      }
    }
    if (letter == '\\') letter = '/';
    if (letter != '/' || !decoded.ends_with('/')) decoded += letter;
  }
  return decoded;
}

// Overlong forms count, as the servers that they are meant for take them.
std::string with_utf8_narrowed(std::string_view path) {
  std::string narrow;
  for (size_t at = 0; at < path.size();) {
    const uint8_t first = path[at++];
    int more = first >= 0xF5 ? 0 : first >= 0xF0 ? 3 : first >= 0xE0 ? 2 : first >= 0xC0;
    if (!more) {
      narrow += first < 0x80 ? first : '?';
      continue;
    }
    unsigned letter = first & (0x3F >> more);
    for (; more && at < path.size() && (path[at] & 0xC0) == 0x80; --more)
      letter = letter << 6 | (path[at++] & 0x3F);
    if (!more || at < path.size()) narrow += more ? '?' : best_fit(letter);
  }
  return narrow;
}

// RFC 3986, section 5.2.4, but that a final dot segment leaves no slash.
void append_without_dots(std::string_view path, std::string& normal) {
  const size_t start = normal.size();
  while (path.starts_with("./") || path.starts_with("../")) take_until(path, '/');
  if (path == "." || path == "..") return;
  while (!path.empty()) {
    const std::string_view segment = path.substr(0, path.find('/', 1));
    path.remove_prefix(segment.size());
    if (path == "/" && (segment == "/." || segment == "/..")) path = {};
    if (segment == "/..") {
      const size_t slash = normal.rfind('/');
      normal.resize(slash == normal.npos ? start : std::max(start, slash));
    } else if (segment != "/.") {
      normal += segment;
    }
  }
}

}  // namespace

Target::Target(std::string_view target, bool is_connect) {
  if (is_connect) {
    authority = target;
    return;
  }
  if (const size_t colon = target.find(':'); !target.starts_with('/') && colon != target.npos) {
    target.remove_prefix(colon + 1);
    if (target.starts_with("//") && target.size() > 2 && target[2] != '/') {
      authority = target.substr(2, target.find_first_of("/?#", 2) - 2);
      target.remove_prefix(2 + authority->size());
      authority->remove_prefix(authority->find('@') + 1);
    }
  }
  for (const auto& [mark, part] : {std::pair('#', &fragment), std::pair('?', &query)}) {
    const size_t at = target.find(mark);
    if (at != target.npos) *part = target.substr(at + 1);
    target = target.substr(0, at);
  }
  path = target;
}

HostAndPort::HostAndPort(std::string_view authority) {
  authority = trimmed(authority);
  const size_t colon = authority.find(':', authority.starts_with('[') ? authority.find(']') : 0);
  host = trimmed(authority.substr(0, colon));
  if (colon == authority.npos) return;
  const std::string_view digits = trimmed(authority.substr(colon + 1));
  uint16_t number = 0;
  if (std::from_chars(digits.begin(), digits.end(), number).ptr == digits.end() && number)
    port = number;
}

void append_normal_path(std::string_view path, std::string& normal) {
  bool is_plain = !path.starts_with('.');
  char before = 0;
  for (const char letter : path) {
    is_plain &= letter != '%' && letter != '\\' && uint8_t(letter) < 0x80 &&
                !(before == '/' && (letter == '/' || letter == '.'));
    before = letter;
  }
  if (is_plain) {
    normal += path;
  } else {
    append_without_dots(with_utf8_narrowed(with_escapes_decoded(path)), normal);
  }
}

void append_normal_uri(const Target& target, std::string& normal) {
  append_normal_path(target.path, normal);
  if (target.query) append_percent_decoded(*target.query, false, normal += '?');
  if (target.fragment) append_percent_decoded(*target.fragment, false, normal += '#');
}

}  // namespace mobius::app::http
