#include "log/event.hpp"

#include <chrono>

#include "common/text.hpp"
#include "log/spelling.hpp"

namespace mobius {
namespace {

using Metadata = std::vector<std::pair<std::string_view, std::vector<std::string_view>>>;

Metadata metadata_of(const detect::Signature& signature) {
  Metadata metadata;
  for (std::string_view rest = signature.metadata; !rest.empty();) {
    const std::string_view item = trimmed(take_until(rest, ','));
    const std::string_view name(item.begin(), std::ranges::find_if(item, is_space));
    if (name == item) continue;
    auto known = std::ranges::find(metadata, name, &Metadata::value_type::first);
    if (known == metadata.end()) known = metadata.insert(known, {name, {}});
    known->second.push_back(trimmed(item.substr(name.size())));
  }
  return metadata;
}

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
  const Metadata metadata = metadata_of(signature);
  if (metadata.empty()) return;
  json.add_object("metadata", [&] {
    for (const auto& [name, values] : metadata) json.add(name, values);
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
  Event event;
  Json json(event.json);
  json.add("timestamp", timestamp(time_ns));
  json.add("event_type", type);
  json.add("plugin", plugin);
  json.add_object(type, [&] { fill(json); });
  json.finish();
  return event;
}

}  // namespace

void write_ends(Json& json, const Endpoints& ends) {
  json.add("src_ip", full_address(ends.source, ends.ip_version));
  if (ends.has_ports) json.add("src_port", ends.ports[0]);
  json.add("dest_ip", full_address(ends.destination, ends.ip_version));
  if (ends.has_ports) json.add("dest_port", ends.ports[1]);
}

void write_heading(Json& json, const Heading& heading) {
  const Endpoints& ends = heading.ends;
  json.add("timestamp", timestamp(heading.packet.time_ns));
  if (heading.flow_id) json.add("flow_id", heading.flow_id);
  if (heading.packet.number) json.add("pcap_cnt", uint64_t{heading.packet.number});
  json.add_unless_empty("in_iface", heading.interface);
  json.add("event_type", heading.type);
  std::vector<uint16_t> vlans;
  std::ranges::remove_copy(ends.vlans, std::back_inserter(vlans), 0);
  json.add_unless_empty("vlan", vlans);
  write_ends(json, ends);
  json.add("proto", protocol_name(ends.protocol));
  if (ends.is_icmp) {
    json.add("icmp_type", ends.ports[0]);
    json.add("icmp_code", ends.ports[1]);
  }
  if (heading.flow_id) json.add("community_id", community_id(ends));
}

Event alert_event(const Alert& alert, std::string_view interface, std::string_view capture_file) {
  Event event{{}, summary_of(alert)};
  if (!alert.is_in_eve) return event;
  Json json(event.json);
  write_heading(json, {"alert", alert.packet, alert.flow_id, alert.ends, interface});
  json.add_object("alert", [&] { add_details(json, alert, *event.alert); });
  if (alert.flow_id) json.add("direction", alert.to_server ? "to_server" : "to_client");
  json.add_unless_empty("capture_file", capture_file);
  json.add_members(alert.details);
  json.finish();
  return event;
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
