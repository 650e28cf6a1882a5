#include "app/http/transaction.hpp"

#include <charconv>
#include <cinttypes>

namespace mobius::app::http {
namespace {

void add_field(Json& json, std::string_view key, const Head& head, std::string_view name) {
  if (const auto value = head.find(name)) json.add(key, *value);
}

void add_content_range(Json& json, const std::string& value) {
  json.add("raw", value);
  int64_t start, end, size;
  const int count = std::sscanf(value.c_str(), "bytes %18" SCNd64 "-%18" SCNd64 "/%18" SCNd64,
                                &start, &end, &size);
  if (count >= 2) {
    json.add("start", start);
    json.add("end", end);
  }
  if (count == 3 || std::sscanf(value.c_str(), "bytes */%18" SCNd64, &size) == 1)
    json.add("size", size);
}

}  // namespace

int Exchange::status_number() const {
  uint16_t number = 0;
  const std::string_view digits = status();
  return std::from_chars(digits.begin(), digits.end(), number).ptr == digits.end() ? number : 0;
}

std::optional<HostAndPort> Exchange::host() const {
  const auto authority = target().authority, field = heads[kToServer].find("host");
  if (!authority) return field ? std::optional(HostAndPort(*field)) : std::nullopt;
  HostAndPort named(*authority);
  while (named.host.ends_with('.')) named.host.remove_suffix(1);
  return named;
}

void Exchange::write_record(Json& json, size_t, bool is_extended) const {
  const auto& [request, response] = heads;
  if (const auto named = host()) {
    json.add("hostname", lowered(named->host));
    if (named->port) json.add("http_port", *named->port);
  }
  json.add_unless_empty("url", request.word(1));
  add_field(json, "http_user_agent", request, "user-agent");
  add_field(json, "xff", request, "x-forwarded-for");
  if (auto type = response.find("content-type"))
    json.add("http_content_type", take_until(*type, ';'));
  if (const auto range = response.find("content-range"))
    json.add_object("content_range", [&] { add_content_range(json, std::string(*range)); });
  if (!is_extended) return;
  add_field(json, "http_refer", request, "referer");
  json.add_unless_empty("http_method", method());
  json.add_unless_empty("protocol", request.word(2));
  if (const int number = status_number()) json.add("status", number);
  add_field(json, "redirect", response, "location");
  json.add("length", response_length);
}

}  // namespace mobius::app::http
