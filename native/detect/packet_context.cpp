#include "detect/packet_context.hpp"

namespace mobius::detect {
namespace {

using Value = std::optional<uint32_t>;

Value when(bool present, uint32_t value) { return present ? Value(value) : std::nullopt; }

Wide number_of(const Address& address, int ip_version) {
  if (ip_version == 4) return be32(&address[0]);
  return Wide{be64(&address[0])} << 64 | be64(&address[8]);
}

// Where Suricata starts the payload of an ICMP message.
size_t icmp_header_bytes(const Packet& packet) {
  constexpr size_t kLongest = 40;  // as far as the compiler widens a depth
  const uint8_t type = packet.icmp_type;
  if (packet.protocol == kIcmpV6)
    return (type >= 1 && type <= 4) || type == 128 || type == 129 ? 8 : 4;
  const size_t routers = 4 * packet.transport_header[4] * packet.transport_header[5];
  const size_t more = type == 13 || type == 14 ? 12 : type == 9 ? routers : 0;
  return more <= packet.payload.size() ? std::min(8 + more, kLongest) : 8;
}

bool has_icmp_id(const Packet& packet) {
  if (!packet.is_icmp()) return false;
  const uint8_t type = packet.icmp_type;
  if (packet.protocol == kIcmpV6) return type == 128 || type == 129;
  return type == 0 || type == 8 || (type >= 13 && type <= 18);
}

// Calls `visit(type, data)` for each option of an IPv4 or TCP header.
template <typename Visit>
void for_each_option(Bytes header, Visit&& visit) {
  for (size_t at = 20; at < header.size();) {
    const uint8_t type = header[at];
    const size_t length = type < 2 ? 1 : at + 1 < header.size() ? header[at + 1] : 0;
    if ((type >= 2 && length < 2) || at + length > header.size()) return;
    visit(type, header.subspan(at, length));
    if (!type) return;
    at += length;
  }
}

Value field_of(const PacketContext& context, Field field) {
  const Packet& packet = context.packet;
  const bool v4 = packet.ip_version == 4;
  Value found;
  switch (field) {
    case Field::kSeq:
      return when(packet.is_tcp(), packet.sequence);
    case Field::kAck:
      return when(packet.is_tcp(), packet.acknowledgment);
    case Field::kWindow:
      return when(packet.is_tcp(), packet.window);
    case Field::kItype:
      return when(packet.is_icmp(), packet.icmp_type);
    case Field::kIcode:
      return when(packet.is_icmp(), packet.icmp_code);
    case Field::kIcmpId:
      return when(has_icmp_id(packet), packet.icmp_id);
    case Field::kIcmpSeq:
      return when(has_icmp_id(packet), packet.icmp_sequence);
    case Field::kTtl:
      return packet.ttl;
    case Field::kTos:
      return when(v4, packet.tos);
    case Field::kId:
      return when(v4, packet.ip_id);
    case Field::kFragoffset:
      return when(v4 || packet.is_fragment(), packet.fragment_offset);
    case Field::kFragbits:
      return when(v4,
                  packet.more_fragments | packet.dont_fragment << 1 | packet.reserved_flag << 2);
    case Field::kSameip:
      return packet.source == packet.destination;

    case Field::kDefragmented:
      return packet.reassembled;
    case Field::kFlowAge:
      return when(context.has_flow, context.flow_age);
    case Field::kClientSize:
    case Field::kServerSize:
      if (context.stream_sizes) found = (*context.stream_sizes)[field == Field::kServerSize];
      break;
    case Field::kMss:
      for_each_option(context.header(Buffer::kTcpHdr), [&](uint8_t type, Bytes option) {
        if (type == 2 && option.size() == 4 && !found) found = be16(&option[2]);
      });
      break;
    case Field::kIpopts:
      for_each_option(context.header(Buffer::kIpv4Hdr),
                      [&](uint8_t type, Bytes) { found = found.value_or(0) | 1u << (type & 31); });
      break;
    case Field::kEstablished:
    case Field::kInStream:
    case Field::kEitherSize:
      break;
  }
  return found;
}

}  // namespace

PacketContext::PacketContext(const Packet& packet)
    : packet(packet),
      source(number_of(packet.source, packet.ip_version)),
      destination(number_of(packet.destination, packet.ip_version)) {
  if (!packet.is_fragment() && !packet.malformed) payload = packet.payload;
  if (packet.is_icmp() && !packet.transport_header.empty()) {
    payload = {packet.transport_header.data() + icmp_header_bytes(packet),
               payload.data() + payload.size()};
  }
}

bool PacketContext::is_on_path(const Scope& scope) const {
  if (scope.to_server && !(has_flow && *scope.to_server == to_server)) return false;
  if (scope.needs_ports &&
      !(packet.has_ports() && scope.destination_ports.contains(packet.destination_port) &&
        scope.source_ports.contains(packet.source_port))) {
    return false;
  }
  return scope.protocols.contains(packet.protocol) && is_in(scope.sources, source) &&
         is_in(scope.destinations, destination);
}

bool PacketContext::is_in(const Scope& scope, bool in_stream) const {
  return (is_established(in_stream) || !scope.established) &&
         (!scope.tcp_flags || (packet.is_tcp() && (*scope.tcp_flags)[packet.tcp_flags])) &&
         scope.payload_lengths.contains(payload.size()) && is_on_path(scope);
}

bool PacketContext::passes(const FieldTest& test, bool in_stream) const {
  const auto holds = [&](Value value) { return value && test.values.contains(*value & test.mask); };
  if (test.field == Field::kInStream) return holds(in_stream);
  if (test.field == Field::kEstablished) return holds(is_established(in_stream));
  if (test.field != Field::kEitherSize) return holds(field_of(*this, test.field));
  return holds(field_of(*this, Field::kClientSize)) || holds(field_of(*this, Field::kServerSize));
}

Bytes PacketContext::header(Buffer buffer) const {
  const auto transport = [&](uint8_t protocol) {
    return packet.protocol == protocol ? packet.transport_header : Bytes{};
  };
  switch (buffer) {
    case Buffer::kIpv4Hdr:
      return packet.ip_version == 4 ? packet.ip_header : Bytes{};
    case Buffer::kIpv6Hdr:
      return packet.ip_version == 6 ? packet.ip_header : Bytes{};
    case Buffer::kIpSrc:
    case Buffer::kIpDst:
      return Bytes(buffer == Buffer::kIpSrc ? packet.source : packet.destination)
          .first(packet.ip_version == 4 ? 4 : 16);
    case Buffer::kTcpHdr:
      return transport(kTcp);
    case Buffer::kUdpHdr:
      return transport(kUdp);
    case Buffer::kIcmpv6Hdr:
      return transport(kIcmpV6);
    case Buffer::kIcmpv4Hdr:
      if (transport(kIcmp).empty()) return {};
      return {packet.transport_header.data(), payload.data()};
  }
  return {};
}

PacketContext::PacketContext(const Packet& packet, FlowRef place) : PacketContext(packet) {
  if (place.flow) follow(place);
}

void PacketContext::follow(FlowRef place) {
  const Flow& flow = *place.flow;
  app_protocol = flow.key.protocol == packet.protocol ? flow.protocols.in_force() : 0;
  has_flow = true;
  to_server = place.sender == flow.client;
  established = flow.established;
  flow_age = flow.last_seen_ns / kSecond - flow.start_ns / kSecond;
  if (flow.session) {
    const auto size = [](const Side& side) {
      return side.has_start ? side.next_sequence - side.first_sequence + 1 : 0;
    };
    stream_sizes = {size(flow.sides[flow.client]), size(flow.sides[!flow.client])};
  }
}

Packet packet_of(const FlowKey& key, int sender) {
  Packet packet;
  packet.ip_version = key.ip_version;
  packet.protocol = key.protocol;
  packet.has_transport = true;
  packet.vlans = key.vlans;
  packet.source = key.addresses[sender];
  packet.destination = key.addresses[!sender];
  packet.source_port = key.ports[sender];
  packet.destination_port = key.ports[!sender];
  return packet;
}

}  // namespace mobius::detect
