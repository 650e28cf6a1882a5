#include "log/flow_record.hpp"

#include "app/protocol.hpp"
#include "common/encodings.hpp"
#include "log/event.hpp"
#include "log/spelling.hpp"

namespace mobius {
namespace {

void write_tcp(Json& json, const FlowSummary& flow) {
  const auto [up, down] = flow.tcp_flags;
  const uint8_t either = up | down;
  json.add("tcp_flags", to_hex({&either, 1}));
  json.add("tcp_flags_ts", to_hex({&up, 1}));
  json.add("tcp_flags_tc", to_hex({&down, 1}));
  for (int bit = 0;
       const char* const name : {"fin", "syn", "rst", "psh", "ack", "urg", "ecn", "cwr"}) {
    if (either >> bit++ & 1) json.add(name, true);
  }
  if (!flow.has_session) return;
  json.add("state", flow.is_closed        ? "closed"
                    : either & kFin       ? "fin_wait2"
                    : flow.is_established ? "established"
                    : down & kSyn         ? "syn_recv"
                                          : "syn_sent");
}

}  // namespace

FlowSummary::FlowSummary(const Flow& flow, Moment moment, Ending why)
    : moment(moment),
      flow_id(id_of(&flow)),
      first_ns(flow.first_time_ns),
      last_ns(std::max(flow.first_time_ns, flow.last_packet.time_ns)),
      ends(flow, flow.client),
      protocols(flow.protocols),
      spi(uint32_t{flow.key.ports[0]} << 16 | flow.key.ports[1]),
      ingress_port(flow.ingress_port),
      why(why),
      verdict(flow.verdict),
      is_established(flow.established),
      is_closed(flow.reset || (flow.sides[0].sent_fin && flow.sides[1].sent_fin)),
      has_session(flow.session),
      alerted(flow.alerted) {
  for (const app::Direction direction : app::kDirections) {
    const Side& side = flow.sides[flow.client ^ direction];
    packets[direction] = side.packets;
    bytes[direction] = side.bytes;
    tcp_flags[direction] = side.tcp_flags;
  }
}

void FlowSummary::write_counts(Json& json) const {
  json.add("pkts_toserver", packets[0]);
  json.add("pkts_toclient", packets[1]);
  json.add("bytes_toserver", bytes[0]);
  json.add("bytes_toclient", bytes[1]);
  json.add("start", timestamp(first_ns));
}

void FlowSummary::write_protocols(Json& json) const {
  const bool has_failed = ends.protocol == kUdp && protocols.tries && !protocols.current;
  const app::ProtocolId current = has_failed ? app::kUnrecognised : protocols.in_force();
  if (current != app::kUndecided) json.add("app_proto", app::name_of_protocol(current));
  if (protocols.earlier && protocols.earlier != current)
    json.add("app_proto_orig", app::name_of_protocol(protocols.earlier));
}

void FlowSummary::write(Json& json, std::string_view interface) const {
  write_heading(json, {"flow", {0, 0, last_ns}, flow_id, ends, interface});
  if (ends.protocol == kEsp) json.add("spi", spi);
  write_protocols(json);
  json.add_object("flow", [&] {
    write_counts(json);
    json.add("end", timestamp(last_ns));
    json.add("age", last_ns / kSecond - first_ns / kSecond);
    json.add("state", verdict == FlowVerdict::kBypassed ? "bypassed"
                      : is_closed                       ? "closed"
                      : is_established                  ? "established"
                                                        : "new");
    json.add("reason", why == Ending::kEnd      ? "shutdown"
                       : why == Ending::kMemory ? "forced"
                                                : "timeout");
    json.add("alerted", bool{alerted});
    if (verdict == FlowVerdict::kDropped) json.add("action", "drop");
    if (verdict == FlowVerdict::kPassed) json.add("action", "pass");
  });
  if (losses) {
    json.add_array("lost", [&] {
      for (unsigned left = losses; left; left &= left - 1)
        json.item(name_of(static_cast<Loss>(std::countr_zero(left))));
    });
  }
  if (ends.protocol == kTcp) json.add_object("tcp", [&] { write_tcp(json, *this); });
}

}  // namespace mobius
