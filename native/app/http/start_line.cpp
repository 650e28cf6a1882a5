#include "app/http/start_line.hpp"

#include "common/text.hpp"

namespace mobius::app::http {
namespace {

// With one of these, a line need not name its protocol.
constexpr std::string_view kMethods[] = {
    "GET",     "POST",        "HEAD",      "PUT",   "OPTIONS",         "CONNECT",
    "DELETE",  "PATCH",       "TRACE",     "COPY",  "PROPFIND",        "PROPPATCH",
    "MKCOL",   "MOVE",        "UNLOCK",    "LOCK",  "UNCHECKOUT",      "CHECKOUT",
    "CHECKIN", "UPDATE",      "REPORT",    "LABEL", "VERSION-CONTROL", "BASELINE-CONTROL",
    "MERGE",   "MKWORKSPACE", "MKACTIVITY"};
constexpr size_t kLongestMethod = 32;

bool is_method_letter(char letter) {
  return (lower(letter) >= 'a' && lower(letter) <= 'z') || letter == '-' || letter == '_';
}

bool is_known_method(std::string_view word) {
  return std::ranges::any_of(kMethods, [&](auto method) { return same_word(word, method); });
}

bool ends_in_protocol(std::string_view line) {
  constexpr size_t kProtocolBytes = 8;
  return line.size() > kProtocolBytes && is_space(line[line.size() - kProtocolBytes - 1]) &&
         starts_with_word(line.substr(line.size() - kProtocolBytes), "http/");
}

Recognition recognise_request(std::string_view text) {
  const size_t end = std::ranges::find_if_not(text, is_method_letter) - text.begin();
  if (end > kLongestMethod) return Recognition::kNo;
  if (end == text.size()) return Recognition::kNeedsMore;
  if (!end || (text[end] != ' ' && text[end] != '\t')) return Recognition::kNo;
  if (is_known_method(text.substr(0, end))) return Recognition::kYes;
  const size_t line_end = text.find('\n');
  if (line_end == text.npos) return Recognition::kNeedsMore;
  return ends_in_protocol(trimmed(text.substr(0, line_end))) ? Recognition::kYes : Recognition::kNo;
}

}  // namespace

Recognition recognise(const Opening& opening) {
  std::string_view text = as_text(opening.bytes);
  while (!text.empty() && is_space(text[0])) text.remove_prefix(1);
  if (opening.direction == kToServer) return recognise_request(text);
  Recognition best = Recognition::kNo;
  for (const std::string_view protocol : {"HTTP/1.1", "HTTP/1.0", "HTTP/0.9"}) {
    if (starts_with_word(text, protocol)) return Recognition::kYes;
    if (starts_with_word(protocol, text)) best = Recognition::kNeedsMore;
  }
  return best;
}

bool is_request_line(std::string_view line) {
  line = trimmed(line);
  const size_t end = std::ranges::find_if(line, is_space) - line.begin();
  return end < line.size() && (ends_in_protocol(line) || is_known_method(line.substr(0, end)));
}

size_t find_start_line(std::string_view line, Direction direction) {
  if (direction == kToClient) {
    const size_t at = line.rfind("HTTP/1.");
    const std::string_view rest = line.substr(std::min(at, line.size()));
    const bool fits =
        rest.size() >= 12 && rest[8] == ' ' && std::ranges::all_of(rest.substr(9, 3), is_digit);
    return fits ? at : line.npos;
  }
  if (!ends_in_protocol(line)) return line.npos;
  const size_t space = line.rfind(' ', line.size() - std::min<size_t>(line.size(), 10));
  if (space == line.npos) return space;
  for (const std::string_view method : kMethods) {
    if (line.substr(0, space).ends_with(method)) return space - method.size();
  }
  return line.npos;
}

}  // namespace mobius::app::http
