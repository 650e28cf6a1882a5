// A request's target, taken apart and normalised as Suricata's default personality does it.
#pragma once

#include <optional>
#include <string>

namespace mobius::app::http {

struct Target {
  Target(std::string_view target, bool is_connect);

  std::optional<std::string_view> authority, query, fragment;  // the first without a user's name
  std::string_view path;
};

struct HostAndPort {
  explicit HostAndPort(std::string_view authority);

  std::string_view host;
  std::optional<uint16_t> port;
};

// Decodes escapes, turns backslashes and runs of slashes into one, and resolves dot segments.
void append_normal_path(std::string_view path, std::string& normal);
// The path, the query and the fragment.
void append_normal_uri(const Target& target, std::string& normal);

}  // namespace mobius::app::http
