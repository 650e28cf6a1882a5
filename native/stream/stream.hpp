// The two streams of a TCP connection, and what listens to them.
#pragma once

#include "flow/flow_table.hpp"
#include "stream/reassembly_buffer.hpp"
#include "stream/stream_buffer.hpp"

namespace mobius {

// Why rules are tried on some bytes.
enum class Cause : uint8_t { kNone, kFlowbit, kUncertain, kFlagged };

// How some bytes came. It stays with them while they wait for their turn.
struct Arrival {
  PacketRef packet;
  uint32_t sequence = 0;  // where their segment began
  Cause cause = Cause::kNone;
  bool replayed = false;  // the listener had them before earlier ones came
  uint16_t header_sum = 0;
};

// One direction of a connection.
struct Stream {
  ReassemblyBuffer<Arrival> order;
  StreamBuffer recent;
  int64_t start = 0;                     // the offset of its first byte
  int64_t lost_begin = 0, lost_end = 0;  // spans the gaps that were given up
  int64_t needed_from = INT64_MAX;       // the listener's: `recent` keeps a look-back before this
  std::optional<uint32_t> syn_sequence;  // where the SYN that it obeys put the start
  uint32_t replay_cost = 0;              // of all the times that its start has moved back
  bool open_start = false;  // no SYN says where it began, so earlier bytes may yet come
  bool finished = false;
};

// A listener's memory of one connection.
struct ListenerState : FlowAttachment {
  virtual size_t buffered() const { return 0; }  // bytes of payload
  virtual bool wants_timer() const { return false; }
};

// A segment that acknowledges bytes which have not come. A tap may have recorded it early.
struct EarlySegment {
  int sender;
  uint32_t acknowledgment, missing;
  Arrival arrival;
  std::vector<uint8_t> bytes;
};

struct Streams final : FlowAttachment {
  // Of one side's bytes, by its peer.
  struct Acknowledged {
    std::optional<uint32_t> latest, at_timer;
    std::optional<uint32_t> waived;  // bytes before this are waited for no longer
  };

  std::array<Stream, 2> sides;
  std::array<Acknowledged, 2> acknowledged;
  std::vector<EarlySegment> early;
  size_t early_bytes = 0;
  size_t counted_bytes = 0;  // what buffered() was when the total was last brought up to date
  Losses::Amount before_handshake;
  std::unique_ptr<ListenerState> listener;

  size_t buffered() const {
    return sides[0].order.held_bytes() + sides[1].order.held_bytes() + early_bytes +
           (listener ? listener->buffered() : 0);
  }
  size_t memory() const override {
    size_t memory = sizeof *this + early.capacity() * sizeof(EarlySegment) + early_bytes;
    for (const Stream& side : sides) memory += side.order.memory() + side.recent.memory();
    return memory + (listener ? listener->memory() : 0);
  }
  bool is_awaiting() const override {
    return sides[0].order.gaps() || sides[1].order.gaps() || !early.empty() ||
           (listener && listener->is_awaiting());
  }
};

// Null while the flow has no buffers.
inline Streams* streams_of(const FlowRecord& flow) {
  return static_cast<Streams*>(flow.buffers.get());
}

// Rules, blocks and parsers hear of a stream through this. A listener must not change the flow
// table.
class StreamListener {
 public:
  // The next bytes, which `recent` already ends in if there is a look-back.
  virtual void on_data(Flow& flow, int sender, int64_t offset, Bytes bytes,
                       const Arrival& arrival) = 0;
  // The next bytes are given up.
  virtual void on_gap(Flow& flow, int sender, int64_t offset, uint64_t length) = 0;
  // Bytes for a place that the stream has passed. They may differ from the first ones.
  virtual void on_repeat(Flow& flow, int sender, int64_t offset, Bytes bytes) = 0;
  // Bytes that differ from those which wait behind a gap. The first ones win.
  virtual void on_conflict(Flow& flow, int sender, int64_t offset, Bytes bytes) = 0;
  // The stream starts earlier than it seemed to. What the listener had of it will come again.
  virtual void on_rewind(Flow& flow, int sender) = 0;
  // A FIN or a reset of this side, or the flow's timer. The connection may still go on.
  virtual void on_pause(Flow& flow, int sender, Ending why) = 0;
  // The flow's buffers are about to go, with the listener's state.
  virtual void on_end(Flow& flow, Ending why) = 0;

 protected:
  ~StreamListener() = default;
};

}  // namespace mobius
