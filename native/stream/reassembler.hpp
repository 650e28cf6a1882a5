// Puts the segments of each connection in order, for a listener.
#pragma once

#include "stream/stream.hpp"

namespace mobius {

struct StreamSettings {
  int64_t look_back = kLookBack;  // bytes that stay in `recent`
  size_t most_held = 2 << 20;     // memory behind one stream's gaps
  // Once a connection buffers `gap_bytes`, a gap with more segments behind it is given up.
  size_t gap_segments = SIZE_MAX, gap_bytes = 0;
  // A gap that the receiver has acknowledged is soon given up, and replies wait for it until then.
  // That suits a listener which can still use bytes that come late.
  bool follows_acknowledgments = true;
  bool is_inline = false;  // no segment may wait for another that it does not follow
};

MOBIUS_COUNTERS(StreamStats, segments, out_of_order, keep_alives, truncated, gaps, gap_bytes,
                repeated_bytes, late_bytes, peak_buffered);

// What a segment's payload was to its stream.
enum class Placement {
  kOutside,  // no part of it: there is no session, no receiver would take it, or it came too late
  kNew,      // the listener has had some of it, or will
  kRepeated,
};

class Reassembler final : public BufferOwner {
 public:
  Reassembler(const StreamSettings& settings, FlowTable& flows, Losses& losses,
              StreamListener& listener)
      : settings_(settings), flows_(flows), losses_(losses), listener_(listener) {}

  // `history` is what the switch knows of the bytes before this segment, newest first.
  Placement add(FlowRef place, const Packet& segment, Arrival arrival, Bytes history);
  // A released side's stream goes on at this segment or, if that is not to be read, after it.
  void resume(FlowRef place, const Packet& segment, bool reads_it);
  // Does what the latest segment has made due for the rest of its connection.
  void settle(Flow& flow);

  void on_timer(Flow& flow) override;
  size_t release(Flow& flow, Ending why) override;
  const StreamStats& stats() const { return stats_; }

 private:
  struct Delivery;

  Streams& open_streams(Flow& flow);
  void start_stream(Flow& flow, int sender, uint32_t sequence, Bytes history);
  void obey_syn(Flow& flow, int sender);
  void rewind(Flow& flow, int sender, int64_t offset);
  Placement insert(Flow& flow, int sender, Bytes bytes, uint32_t missing, const Arrival& arrival);
  void deliver_early(Flow& flow);
  void stop_waiting(Flow& flow, std::optional<uint32_t> Streams::Acknowledged::* until);
  void give_up_gaps(Flow& flow, int sender, int64_t offset);
  void finish_streams(Flow& flow);
  void count_buffered(Streams& streams, size_t bytes);

  const StreamSettings& settings_;
  FlowTable& flows_;
  Losses& losses_;
  StreamListener& listener_;
  size_t buffered_ = 0;
  StreamStats stats_{};
};

}  // namespace mobius
