// What a worker remembers of a flow: a small record, and buffers that come and go.
#pragma once

#include <memory>
#include <optional>

#include "common/lru_table.hpp"
#include "common/report.hpp"
#include "flow/flow_key.hpp"

namespace mobius {

// One end of a flow.
struct Side {
  uint64_t packets = 0, bytes = 0;  // since the flow's last record; bytes are of whole frames
  uint32_t first_sequence = 0, next_sequence = 0, final_sequence = 0;
  uint16_t first_vlan = 0;
  uint8_t tcp_flags = 0;       // all that it has sent
  bool spoke : 1 = false;      // other than by a reset
  bool has_start : 1 = false;  // `first_sequence` is known
  bool sent_syn : 1 = false, sent_ack : 1 = false, sent_fin : 1 = false;
  bool answered_first : 1 = false;   // its SYN-ACK came before any SYN
  bool sent_rival_syns : 1 = false;  // the peer's acknowledgment says which it took
  bool is_released : 1 = false;      // the switch may have kept its latest bytes from the host

  // For rules.
  bool addresses_tried : 1 = false, protocol_tried : 1 = false;
  bool follows_flowbit : 1 = false;  // a rule that has no trigger could match now
  bool passed : 1 = false;           // a pass rule matched its latest bytes
};

// A segment that may begin another connection on the same ports. One end can forge it, so it is
// believed only once the other end answers.
struct Rival {
  uint32_t sequence, acknowledgment;
  uint8_t sender, flags;
};

// Rules are done with a flow that has one. Parsers go on reading a flow that was only passed.
enum class FlowVerdict : uint8_t { kNone, kPassed, kBypassed, kDropped };

// The handshake that both ends have finished, after which they send ciphertext.
enum class Encrypted : uint8_t { kNone, kTls, kSsh, kQuic };

// What is known of a flow's application layer, which outlives its parser.
struct Protocols {
  uint32_t transactions = 0;
  uint8_t current = 0, earlier = 0;  // each an app::ProtocolId; `earlier` handed over
  uint8_t tries = 0;                 // at recognising it

  uint8_t in_force() const { return current ? current : earlier; }
};

// What the layers above hang on a flow.
struct FlowAttachment {
  virtual ~FlowAttachment() = default;
  virtual size_t memory() const = 0;
  // Whether it waits for bytes that could complete something.
  virtual bool is_awaiting() const { return false; }
};

struct FlowRecord {
  std::array<Side, 2> sides;  // as in the flow's key
  std::unique_ptr<FlowAttachment> buffers;
  std::unique_ptr<FlowAttachment> tails;  // where its streams go on, while it has no buffers
  std::unique_ptr<FlowAttachment> app;    // its parser, which goes with the buffers
  std::vector<uint32_t> flowbits;
  std::unique_ptr<std::vector<std::pair<uint32_t, uint32_t>>> flowints;  // names and values
  std::optional<Rival> rival;
  uint64_t connection = 0;  // tells apart the connections of one key
  uint64_t start_ns = 0;    // by the clock
  uint64_t moved_ns = 0;    // when a timer last put it in another list
  PacketRef last_packet;
  uint64_t first_time_ns = 0;  // of the first packet since its last record
  Protocols protocols;
  uint32_t memory = 0;
  uint16_t ingress_port = 0;
  uint16_t losses = 0;  // a bit for each Loss that its streams or its parser have met
  uint8_t client = 0;
  FlowVerdict verdict = FlowVerdict::kNone;
  Encrypted encrypted = Encrypted::kNone;
  uint8_t unreleased_packets = 0;  // since the switch was last asked to release it; it wraps
  std::array<uint8_t, 2> icmp{};   // the type and code of its first packet
  bool alerted : 1 = false;
  bool session : 1 = false;  // TCP, and where its streams start is known or taken for known
  bool established : 1 = false, just_established : 1 = false, reset : 1 = false;
  bool closed : 1 = false;  // both streams have ended in good order
  bool has_timer : 1 = false;
  bool is_known_to_switch : 1 = false;  // that is not so in every tunnel
  bool awaits_counts : 1 = false;       // it is released, and the switch will be asked for them

  bool is_decided() const { return verdict != FlowVerdict::kNone; }
  bool is_read() const { return verdict <= FlowVerdict::kPassed; }
  bool has_counts() const { return sides[0].packets || sides[1].packets; }
  bool had_syn() const { return sides[0].sent_syn || sides[1].sent_syn; }
};

// The lists in which flows wait to time out, in the order in which memory is taken from them.
enum FlowList : uint8_t { kClosed, kBuffered, kTransient, kAwaiting, kIdle, kFlowLists };

using FlowRecords = LruTable<FlowKey, FlowRecord, kFlowLists>;
using Flow = FlowRecords::Entry;

// The same in every run, and small enough for JSON readers that use doubles. 0 for no flow.
inline uint64_t id_of(const Flow* flow) {
  return flow ? hash_of(flow->key, flow->start_ns | 1) >> 13 | 1 : 0;
}

// A packet's place in its flow. Some packets have none.
struct FlowRef {
  Flow* flow = nullptr;
  int sender = 0;
};

// A place in the order of events that does not depend on how flows are shared among workers.
struct Moment {
  uint64_t clock_ns = 0;
  uint64_t turn =
      0;  // the packet's number; for a timeout, that of its flow's last, after all packets

  static Moment of_timeout(uint64_t clock_ns, const FlowRecord& flow) {
    return {clock_ns, uint64_t{1} << 63 | flow.last_packet.number};
  }
  auto operator<=>(const Moment&) const = default;
};

}  // namespace mobius
