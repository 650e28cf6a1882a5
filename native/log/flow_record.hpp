// What the `flow` event says. It is small, as a capture's end can end a million flows at once.
#pragma once

#include "common/json.hpp"
#include "detect/alert.hpp"

namespace mobius {

struct FlowSummary {
  FlowSummary(const Flow& flow, Moment moment, Ending why);

  // The counts and the start, which an alert gives too.
  void write_counts(Json& json) const;
  // `app_proto`, and the protocol that handed over to it.
  void write_protocols(Json& json) const;
  void write(Json& json, std::string_view interface) const;

  Moment moment;
  uint64_t flow_id, first_ns, last_ns;
  std::array<uint64_t, 2> packets, bytes;  // to the server, then to the client
  Endpoints ends;
  Protocols protocols;
  uint32_t spi;
  uint16_t ingress_port, losses = 0;
  std::array<uint8_t, 2> tcp_flags;
  Ending why;
  FlowVerdict verdict;
  bool is_established : 1, is_closed : 1, has_session : 1, alerted : 1;
};

}  // namespace mobius
