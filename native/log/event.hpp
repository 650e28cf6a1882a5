// Events, as eve.json and fast.log have them.
#pragma once

#include "common/json.hpp"
#include "detect/alert.hpp"
#include "stream/stream_files.hpp"

namespace mobius {

// What fast.log says of an alert. A plugin's may hold anything, so all of it is text.
struct AlertSummary {
  std::string timestamp, gid, sid, rev, message, category, severity, protocol;
  std::string source, source_port, destination, destination_port;
  bool blocked = false, would_block = false;

  void append_line(std::string& lines) const;
};

struct Event {
  std::string json;  // empty if only fast.log has it
  std::optional<AlertSummary> alert;
};

// What every event about traffic begins with.
struct Heading {
  std::string_view type;
  PacketRef packet;
  uint64_t flow_id;
  const Endpoints& ends;
  std::string_view interface;  // empty if the packet came from none that is known by name
};

void write_heading(Json& json, const Heading& heading);
// The addresses and ports.
void write_ends(Json& json, const Endpoints& ends);

Event alert_event(const Alert& alert, std::string_view interface, std::string_view capture_file);
Event stream_file_event(const std::string& plugin, const StreamFiles::Flaws& flaws);
Event plugin_error_event(const std::string& plugin, const std::string& message, uint64_t count,
                         const std::string& state);

}  // namespace mobius
