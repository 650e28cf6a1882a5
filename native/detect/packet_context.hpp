// What a rule can ask about a packet, apart from its payload.
#pragma once

#include "detect/rule.hpp"
#include "flow/flow.hpp"

namespace mobius::detect {

struct PacketContext {
  explicit PacketContext(const Packet& packet);
  PacketContext(const Packet& packet, FlowRef place);

  const Packet& packet;
  Wide source, destination;
  Bytes payload;
  bool has_flow = false, to_server = false, established = false;
  bool ends_handshake = false;  // its data is of an established session, and the packet is not
  std::optional<std::array<uint32_t, 2>> stream_sizes;  // the client's, then the server's
  uint32_t flow_age = 0;
  uint8_t app_protocol = 0;

  // Reads what the flow says, as again after a parser has changed it.
  void follow(FlowRef place);
  bool is_in(const Addresses& addresses, Wide address) const {
    return (packet.ip_version == 4 ? addresses.v4 : addresses.v6).contains(address);
  }
  bool is_established(bool in_stream) const {
    return established && (in_stream || !ends_handshake);
  }
  // The part of a scope that is the same for all packets in one direction of a flow.
  bool is_on_path(const Scope& scope) const;
  bool is_in(const Scope& scope, bool in_stream) const;
  bool passes(const FieldTest& test, bool in_stream) const;
  // Empty if the packet has no such header.
  Bytes header(Buffer buffer) const;
};

// A packet that stands for one direction of a flow.
Packet packet_of(const FlowKey& key, int sender);

}  // namespace mobius::detect
