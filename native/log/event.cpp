#include "log/event.hpp"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <chrono>

#include "log/spelling.hpp"

namespace mobius {
namespace {

// One JSON object, in ASCII. Its strings must be UTF-8.
class Json {
 public:
  Json() : writer_(buffer_) { writer_.StartObject(); }

  void add(std::string_view name, const auto& value) {
    write(name);
    write(value);
  }
  void add_object(std::string_view name, auto&& fill) {
    write(name);
    writer_.StartObject();
    fill();
    writer_.EndObject();
  }
  std::string finish() {
    writer_.EndObject();
    return {buffer_.GetString(), buffer_.GetSize()};
  }

 private:
  void write(std::string_view text) { writer_.String(text.data(), text.size()); }
  void write(std::integral auto number) { writer_.Int64(number); }
  template <typename Item>
  void write(const std::vector<Item>& items) {
    writer_.StartArray();
    for (const Item& item : items) write(item);
    writer_.EndArray();
  }

  rapidjson::StringBuffer buffer_;
  rapidjson::Writer<rapidjson::StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>> writer_;
};

void add_details(Json& json, const Alert& alert, const AlertSummary& summary) {
  const detect::Signature& signature = alert.rule->signature;
  json.add("action", alert.blocked ? "blocked" : "allowed");
  json.add("gid", signature.gid);
  json.add("signature_id", signature.sid);
  json.add("rev", signature.rev);
  json.add("signature", signature.message);
  json.add("category", signature.category);
  json.add("severity", signature.severity);
  if (signature.targets_destination) {
    for (const bool is_target : {false, true}) {
      const bool is_destination = is_target == *signature.targets_destination;
      json.add_object(is_target ? "target" : "source", [&] {
        json.add("ip", is_destination ? summary.destination : summary.source);
        if (alert.ends.has_ports) json.add("port", alert.ends.ports[is_destination]);
      });
    }
  }
  if (signature.metadata.empty()) return;
  json.add_object("metadata", [&] {
    for (const auto& [name, values] : signature.metadata) json.add(name, values);
  });
}

AlertSummary summary_of(const Alert& alert) {
  const detect::Signature& signature = alert.rule->signature;
  const Endpoints& ends = alert.ends;
  const auto port = [&](int end) {
    return std::to_string(ends.protocol == kEsp ? 0 : ends.ports[end]);
  };
  return {timestamp(alert.packet.time_ns),
          std::to_string(signature.gid),
          std::to_string(signature.sid),
          std::to_string(signature.rev),
          signature.message,
          signature.category,
          std::to_string(signature.severity),
          protocol_name(ends.protocol),
          full_address(ends.source, ends.ip_version),
          port(0),
          full_address(ends.destination, ends.ip_version),
          port(1),
          alert.blocked,
          alert.action == detect::Action::kDrop || alert.action == detect::Action::kReject};
}

Event plugin_event(const char* type, uint64_t time_ns, const std::string& plugin, auto&& fill) {
  Json json;
  json.add("timestamp", timestamp(time_ns));
  json.add("event_type", type);
  json.add("plugin", plugin);
  json.add_object(type, [&] { fill(json); });
  return {json.finish(), {}};
}

}  // namespace

Event alert_event(const Alert& alert, std::string_view interface) {
  const Endpoints& ends = alert.ends;
  AlertSummary summary = summary_of(alert);
  Json json;
  json.add("timestamp", summary.timestamp);
  if (alert.flow_id) json.add("flow_id", alert.flow_id);
  if (alert.packet.number) json.add("pcap_cnt", uint64_t{alert.packet.number});
  if (!interface.empty()) json.add("in_iface", interface);
  json.add("event_type", "alert");
  std::vector<uint16_t> vlans;
  std::ranges::remove_copy(ends.vlans, std::back_inserter(vlans), 0);
  if (!vlans.empty()) json.add("vlan", vlans);
  json.add("src_ip", summary.source);
  if (ends.has_ports) json.add("src_port", ends.ports[0]);
  json.add("dest_ip", summary.destination);
  if (ends.has_ports) json.add("dest_port", ends.ports[1]);
  json.add("proto", summary.protocol);
  if (ends.is_icmp) {
    json.add("icmp_type", ends.ports[0]);
    json.add("icmp_code", ends.ports[1]);
  }
  if (alert.flow_id) json.add("community_id", community_id(ends));
  json.add_object("alert", [&] { add_details(json, alert, summary); });
  if (alert.flow_id) json.add("direction", alert.to_server ? "to_server" : "to_client");
  return {json.finish(), std::move(summary)};
}

Event stream_file_event(const std::string& plugin, const StreamFiles::Flaws& flaws) {
  return plugin_event("stream_file", flaws.time_ns, plugin, [&](Json& json) {
    json.add("file", flaws.file);
    json.add("gaps", flaws.gaps);
    json.add("gap_bytes", flaws.gap_bytes);
    json.add("conflicts", flaws.conflicts);
    json.add("first_offset", flaws.first_offset);
  });
}

Event plugin_error_event(const std::string& plugin, const std::string& message, uint64_t count,
                         const std::string& state) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return plugin_event("plugin_error", now.count(), plugin, [&](Json& json) {
    json.add("message", message);
    json.add("count", count);
    json.add("state", state);
  });
}

void AlertSummary::append_line(std::string& lines) const {
  const auto when = [&](size_t at, size_t length) {
    return std::string_view(timestamp).substr(std::min(at, timestamp.size()), length);
  };
  const bool is_number = !protocol.empty() && std::ranges::all_of(protocol, isdigit);
  // clang-format off
  const std::string_view parts[] = {
      when(5, 2), "/", when(8, 2), "/", when(0, 4), "-", when(11, 15), "  ",
      blocked ? "[Drop] " : would_block ? "[wDrop] " : "",
      "[**] [", gid, ":", sid, ":", rev, "] ", message, " [**] [Classification: ",
      category.empty() ? "(null)" : std::string_view(category), "] [Priority: ", severity, "] {",
      is_number ? "PROTO:" : "", protocol, "} ", source, ":", source_port, " -> ", destination, ":",
      destination_port};
  // clang-format on
  for (const std::string_view part : parts) append_printable(lines, part);
  lines += '\n';
}

}  // namespace mobius
