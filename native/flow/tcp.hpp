// The TCP state machine: which connection a segment is of, who its client is, where it starts.
#pragma once

#include "flow/flow.hpp"

namespace mobius {

// A receiver takes the bytes of no other segment.
inline bool is_acceptable(const Packet& segment) {
  return !(segment.tcp_flags & kRst) && segment.tcp_flags & (kSyn | kAck);
}

// The sequence number of its first byte of payload.
inline uint32_t first_sequence(const Packet& segment) {
  return segment.sequence + !!(segment.tcp_flags & kSyn);
}

inline uint32_t length_of(const Packet& segment) {
  return segment.payload.size() + segment.missing;
}

// A keep-alive after the FIN puts its byte where the FIN was.
inline bool passes_fin(const Side& side, const Packet& segment) {
  const int32_t past = segment.sequence + length_of(segment) - side.final_sequence;
  return !(segment.tcp_flags & kSyn) && past > (length_of(segment) == 1);
}

inline bool is_bare_syn(const Packet& packet) {
  return packet.is_tcp() && (packet.tcp_flags & (kSyn | kAck | kRst)) == kSyn && !length_of(packet);
}

// If this segment begins another connection on the ports of `flow`, what is known of that so far.
std::optional<FlowRecord> successor_of(const FlowRecord& flow, int sender, const Packet& segment,
                                       bool midstream);

// A released flow's sequence numbers have moved on unseen, perhaps by more than any window.
void catch_up(FlowRecord& flow, int sender, const Packet& segment);

// With `midstream`, a connection needs no handshake.
void follow_tcp(FlowRecord& flow, int sender, const Packet& segment, bool midstream);

}  // namespace mobius
