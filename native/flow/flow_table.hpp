// A worker's flows: finds each packet's, times them out, and keeps their memory under a cap.
#pragma once

#include <deque>

#include "common/losses.hpp"
#include "flow/flow.hpp"

namespace mobius {

// Why a connection, or a block of it, ends.
MOBIUS_ENUM(Ending, kFull, kFin, kReset, kTimeout, kReused, kMemory, kEnd)

// Whether this is the layer of its frame whose flow the switch has followed.
inline bool is_tracked_by_switch(const Packet& packet, const Report& report) {
  return packet.depth == report.depth() && !packet.reassembled && !packet.is_fragment();
}

// How long a flow waits for a segment that was acknowledged, or for the rest of a message.
constexpr uint64_t kShortWait = 2 * kSecond;

struct FlowSettings {
  bool midstream = false;  // a connection needs no handshake
  bool by_vlan = true;
  // A flow's record outlives its buffers. Otherwise only TCP is followed, and losing its buffers
  // ends a connection.
  bool keeps_records = true;
  uint64_t timeout_ns = 600 * kSecond;  // of idleness, after which the buffers go
  size_t memory_cap = 256 << 20;
};

MOBIUS_COUNTERS(FlowStats, connections, timed_out, evicted, peak_connections, peak_memory);

// The layer that fills the flows' buffers.
class BufferOwner {
 public:
  virtual void on_timer(Flow& flow) = 0;
  // Finishes what waits in the buffers, and lets them go. Returns how many bytes they held.
  virtual size_t release(Flow& flow, Ending why) = 0;

 protected:
  ~BufferOwner() = default;
};

// Hears that a flow is over, or has been idle for so long that its record is due.
class FlowListener {
 public:
  // The flow's buffers have gone. Its counts start anew after this.
  virtual void on_flow_end(Flow& flow, Ending why) = 0;

 protected:
  ~FlowListener() = default;
};

class FlowTable {
 public:
  FlowTable(const FlowSettings& settings, Losses& losses, BufferOwner& owner)
      : settings_(settings), losses_(losses), owner_(owner) {}

  // Packets are counted only for a listener.
  void set_listener(FlowListener* listener) { listener_ = listener; }

  // Lets timers and timeouts pass, up to the time of the packet with that number.
  void advance(uint64_t clock_ns, uint64_t number);
  // Finds or starts the packet's flow, and follows its TCP state.
  FlowRef track(const Packet& packet, const Report& report);
  // Takes the switch's counts of a released flow. False if they are zero.
  bool add_spared(FlowRef place, const Report& report);
  // A tunnel's packets are counted by one worker for all, and not as they are tracked.
  void share_tunnels(bool shares) { shares_tunnels_ = shares; }
  // After a flow has changed: counts its memory, and chooses its timeout.
  void account(Flow& flow);
  void keep_to_cap();
  void set_timer(Flow& flow);
  void finish();

  FlowKey key_of(const Packet& packet, int sender) const;
  // Null if that connection is over.
  Flow* find(const FlowKey& key, uint64_t connection);
  Flow* find(const FlowKey& key) { return flows_.find(key); }
  void for_each(auto&& visit) { flows_.for_each(visit); }

  const Moment& now() const { return now_; }
  size_t memory() const { return memory_; }
  const FlowStats& stats() const { return stats_; }

 private:
  FlowRef find_quoted(const Packet& unreachable);
  void start(Flow& flow, FlowRecord record, int sender, const Report& report);
  void count(FlowRef place, const Packet& packet, const Report& report);
  size_t release(Flow& flow, Ending why);
  FlowList list_for(const Flow& flow) const;
  uint64_t expiry_of(const Flow& flow) const;
  void expire(uint64_t clock_ns);
  void take_memory(Flow& flow, Ending why);
  void erase(Flow& flow, Ending why);

  const FlowSettings& settings_;
  Losses& losses_;
  BufferOwner& owner_;
  FlowListener* listener_ = nullptr;
  bool shares_tunnels_ = false;
  FlowRecords flows_;
  std::deque<std::pair<uint64_t, FlowKey>> timers_;
  Moment now_;
  uint64_t next_expiry_ns_ = 0;
  size_t memory_ = 0, closed_ = 0;
  std::array<size_t, kFlowLists> list_memory_{};
  FlowStats stats_{};
};

}  // namespace mobius
