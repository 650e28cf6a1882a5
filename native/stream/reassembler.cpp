#include "stream/reassembler.hpp"

#include "flow/tcp.hpp"
#include "stream/stream_tails.hpp"

namespace mobius {
namespace {

// These bound the work that one segment can cause.
constexpr int64_t kLongestReplay = 64 << 10, kFurthestRewind = 16 << 20;
// Of all that one stream replays: a segment counts one, and so does each KiB.
constexpr uint32_t kMostReplayCost = 1024;
constexpr size_t kMostEarlySegments = 256, kMostEarlyBytes = 256 << 10;
constexpr int32_t kFurthestAwaited = 1 << 20, kFurthestRepeat = 1 << 20;

bool is_before(uint32_t early, uint32_t late) { return static_cast<int32_t>(late - early) > 0; }

// Whether `side` has yet to deliver bytes that are acknowledged, and is still waited for.
bool lacks(const Flow& flow, const Streams& streams, int side, uint32_t acknowledgment) {
  const Side& end = flow.sides[side];
  const auto& order = streams.sides[side].order;
  const auto& waived = streams.acknowledged[side].waived;
  if (!end.has_start || end.is_released || (waived && !is_before(*waived, acknowledgment)))
    return false;
  if (end.sent_fin && acknowledgment == end.final_sequence + 1) --acknowledgment;
  const int32_t ahead =
      acknowledgment - (order.started() ? order.next_sequence() : end.first_sequence);
  return ahead > 0 && ahead <= kFurthestAwaited;
}

// Where the last byte that a side is known to have sent ends.
int64_t end_of(const Flow& flow, const Stream& stream, int side) {
  const Side& end = flow.sides[side];
  return std::max(stream.order.end_offset(),
                  end.sent_fin ? stream.order.offset_of(end.final_sequence) : INT64_MIN);
}

bool has_acknowledged_gap(const Flow& flow, const Streams& streams, int side) {
  const Stream& stream = streams.sides[side];
  const auto& order = stream.order;
  const auto& latest = streams.acknowledged[side].latest;
  if (!latest || !order.started() || end_of(flow, stream, side) == order.next_offset())
    return false;
  return order.offset_of(*latest) >=
         (order.gaps() ? order.first_held_offset() : end_of(flow, stream, side));
}

// A keep-alive repeats the last position sent, be that a FIN's, and its byte may be anything.
bool is_keep_alive(const Side& side, const Stream& stream, const Packet& segment) {
  const int64_t after = stream.order.offset_of(segment.sequence) + 1;
  return length_of(segment) == 1 && !(segment.tcp_flags & (kSyn | kFin)) &&
         (after == stream.order.next_offset() || after == stream.order.end_offset() ||
          (side.sent_fin && segment.sequence == side.final_sequence));
}

}  // namespace

// The sink of one stream's ReassemblyBuffer.
struct Reassembler::Delivery {
  Reassembler& owner;
  Flow& flow;
  int sender;
  const PacketRef* completing = nullptr;  // the packet that made bytes fall into order, if one did
  bool is_late = false;
  Stream& stream = streams_of(flow)->sides[sender];

  void data(int64_t offset, Bytes bytes, Arrival arrival) {
    stream.open_start &= offset + std::ssize(bytes) - stream.start <=
                         kLongestReplay + stream.lost_end - stream.lost_begin;
    const int64_t look_back = owner.settings_.look_back;
    if (look_back || stream.open_start) {
      const int64_t needed = std::min(offset, stream.needed_from) - look_back;
      // Only rules ask where segments began. Blocks get a replay in one piece.
      stream.recent.append(bytes, look_back && stream.order.sequence_of(offset) == arrival.sequence,
                           stream.open_start ? stream.start : needed, arrival.header_sum);
    } else if (stream.recent.memory()) {
      stream.recent.restart(offset);
    }
    if (completing) arrival.packet = *completing;
    owner.listener_.on_data(flow, sender, offset, bytes, arrival);
  }

  void gap(int64_t offset, uint64_t length) {
    stream.open_start = false;
    owner.listener_.on_gap(flow, sender, offset, length);
    if (!flow.sides[sender].is_released) {
      ++owner.stats_.gaps;
      owner.stats_.gap_bytes += length;
      if (!completing) owner.losses_.add(Loss::kGap, length);  // or else the snap length took them
    }
    if (stream.lost_begin == stream.lost_end) stream.lost_begin = offset;
    stream.lost_end = offset + length;
    stream.recent.restart(stream.lost_end);
  }

  void conflict(int64_t offset, Bytes bytes) {
    owner.listener_.on_conflict(flow, sender, offset, bytes);
  }

  void stale(int64_t offset, Bytes bytes) {
    const int64_t end = offset + std::ssize(bytes);
    const auto overlap = [&](int64_t from, int64_t to) {
      return std::max<int64_t>(0, std::min(end, to) - std::max(offset, from));
    };
    const int64_t late =
        overlap(offset, stream.start) + overlap(stream.lost_begin, stream.lost_end);
    is_late |= late > 0;
    owner.stats_.late_bytes += late;
    owner.stats_.repeated_bytes += bytes.size() - late;
    owner.listener_.on_repeat(flow, sender, offset, bytes);
  }
};

Placement Reassembler::add(FlowRef place, const Packet& segment, Arrival arrival, Bytes history) {
  auto& [pointer, sender] = place;
  Flow& flow = *pointer;
  const uint32_t length = length_of(segment);
  ++stats_.segments;
  stats_.truncated += segment.truncated;
  if (segment.tcp_flags & kRst && flow.buffers) listener_.on_pause(flow, sender, Ending::kReset);
  if (!is_acceptable(segment) || (!length && !flow.buffers)) return Placement::kOutside;
  if (!flow.session) {
    losses_.add(Loss::kNoHandshake, length);
    return Placement::kOutside;
  }
  if (flow.closed && !passes_fin(flow.sides[sender], segment)) {
    const auto* const tails = static_cast<StreamTails*>(flow.tails.get());
    const bool is_repeat = tails && tails->has_delivered(sender, first_sequence(segment));
    (is_repeat ? stats_.repeated_bytes : stats_.late_bytes) += segment.payload.size();
    return is_repeat ? Placement::kRepeated : Placement::kOutside;
  }
  Streams& streams = open_streams(flow);
  if (settings_.follows_acknowledgments && segment.tcp_flags & kAck)
    streams.acknowledged[!sender].latest = segment.acknowledgment;
  if (flow.had_syn() && (segment.tcp_flags & kSyn || flow.just_established)) {
    for (const int side : {0, 1}) obey_syn(flow, side);
  }
  if (!length) return Placement::kOutside;
  // That of another connection, until it is answered.
  if (flow.rival && flow.rival->sender == sender && flow.rival->sequence == segment.sequence &&
      segment.tcp_flags & kSyn) {
    return Placement::kOutside;
  }
  if (!flow.established) {
    ++streams.before_handshake.packets;
    streams.before_handshake.bytes += length;
  }

  Stream& stream = streams.sides[sender];
  arrival.sequence = first_sequence(segment);
  if (settings_.look_back) arrival.header_sum = header_sum(segment);
  if (!stream.order.started()) start_stream(flow, sender, arrival.sequence, history);
  const int64_t offset = stream.order.offset_of(arrival.sequence);
  if (is_keep_alive(flow.sides[sender], stream, segment) &&
      !(stream.open_start && offset < stream.start)) {
    ++stats_.keep_alives;
    return Placement::kRepeated;
  }
  const bool is_news = offset + length > stream.order.next_offset();
  if (is_news && settings_.follows_acknowledgments && !settings_.is_inline &&
      segment.tcp_flags & kAck && lacks(flow, streams, !sender, segment.acknowledgment)) {
    const Bytes bytes = segment.payload;
    streams.early.push_back(
        {sender, segment.acknowledgment, segment.missing, arrival, {bytes.begin(), bytes.end()}});
    streams.early_bytes += bytes.size();
    return Placement::kNew;
  }
  return insert(flow, sender, segment.payload, segment.missing, arrival);
}

void Reassembler::resume(FlowRef place, const Packet& segment, bool reads_it) {
  auto& [flow, sender] = place;
  if (!flow->session || flow->closed || !is_acceptable(segment) || segment.tcp_flags & kSyn) return;
  const Side& side = flow->sides[sender];
  Stream& stream = open_streams(*flow).sides[sender];
  auto& order = stream.order;
  const uint32_t sequence = reads_it        ? segment.sequence
                            : side.sent_fin ? side.final_sequence
                                            : segment.sequence + length_of(segment);
  if (!order.started()) start_stream(*flow, sender, sequence, {});
  if (order.next_sequence() - sequence <= kFurthestRepeat) return;
  if (side.sent_fin && is_before(side.final_sequence, sequence)) return;
  // Not offset_of(), which would take 2 GB or more for a step back.
  order.skip_to(order.next_offset() + uint32_t(sequence - order.next_sequence()),
                Delivery{*this, *flow, sender});
}

Streams& Reassembler::open_streams(Flow& flow) {
  if (!flow.buffers) {
    flow.buffers = std::make_unique<Streams>();
    if (flow.tails) static_cast<StreamTails&>(*flow.tails).restore(*streams_of(flow));
    flow.tails.reset();
    flow.closed = false;
  }
  return *streams_of(flow);
}

void Reassembler::start_stream(Flow& flow, int sender, uint32_t sequence, Bytes history) {
  const Side& side = flow.sides[sender];
  Stream& stream = streams_of(flow)->sides[sender];
  stream.order.start(side.sent_syn ? side.first_sequence : sequence);
  if (side.sent_syn) {
    stream.syn_sequence = side.first_sequence;
    return;
  }
  stream.open_start = !settings_.is_inline && history.empty();
  if (history.empty()) return;
  const std::vector<uint8_t> bytes(history.rbegin(), history.rend());
  stream.start = -std::ssize(bytes);
  stream.recent.restart(stream.start);
  stream.recent.append(bytes, bytes.size() < HISTORY_BYTES, stream.start);
}

// A SYN that came after data says where the stream starts, and so does the answer to rival SYNs.
void Reassembler::obey_syn(Flow& flow, int sender) {
  const Side& side = flow.sides[sender];
  Stream& stream = streams_of(flow)->sides[sender];
  if (!side.sent_syn || !stream.order.started()) return;
  const int64_t offset = stream.order.offset_of(side.first_sequence);
  if (stream.syn_sequence && stream.syn_sequence != side.first_sequence) {
    // What came so far was data on a SYN that lost.
    give_up_gaps(flow, sender, INT64_MAX);
    listener_.on_gap(flow, sender, stream.order.next_offset(), 0);
    stream.order.start(side.first_sequence, stream.order.next_offset());
    stream.recent.restart(stream.order.next_offset());
  } else if (stream.open_start && offset < stream.start) {
    rewind(flow, sender, offset);
  }
  stream.open_start = false;
  stream.syn_sequence = side.first_sequence;
}

// Without a SYN, the first segment seen need not be the first one sent.
void Reassembler::rewind(Flow& flow, int sender, int64_t offset) {
  Stream& stream = streams_of(flow)->sides[sender];
  if (stream.start - offset > kFurthestRewind || stream.replay_cost > kMostReplayCost) return;
  // A block is rebuilt whole, which is cheap unless it is far larger than the default.
  if (const auto& block = streams_of(flow)->listener; block && !settings_.look_back)
    stream.replay_cost += block->buffered() / (2 * kLongestReplay);
  listener_.on_rewind(flow, sender);
  const StreamBuffer had = std::move(stream.recent);
  stream.recent.restart(offset);
  stream.order.rewind(offset);
  stream.start = offset;
  had.for_each_segment(had.begin(), [&](int64_t at, Bytes bytes, bool) {
    if (settings_.look_back) stream.replay_cost += 1 + bytes.size() / 1024;
    const Arrival arrival{flow.last_packet, stream.order.sequence_of(at), Cause::kUncertain, true};
    stream.order.insert(arrival.sequence, bytes, arrival, Delivery{*this, flow, sender});
  });
}

Placement Reassembler::insert(Flow& flow, int sender, Bytes bytes, uint32_t missing,
                              const Arrival& arrival) {
  Streams& streams = *streams_of(flow);
  Stream& stream = streams.sides[sender];
  auto& order = stream.order;
  const int64_t offset = order.offset_of(arrival.sequence);
  if (stream.open_start && offset < stream.start) {
    rewind(flow, sender, offset);
    if (offset < stream.start && stream.replay_cost > kMostReplayCost) {
      losses_.add(Loss::kLimit, std::min(std::ssize(bytes), stream.start - offset));
      flow.losses |= 1 << static_cast<int>(Loss::kLimit);
    }
  }
  stats_.out_of_order += offset > order.next_offset();

  const int64_t next_before = order.next_offset();
  const size_t held_before = order.held_bytes();
  Delivery delivery{*this, flow, sender, &arrival.packet};
  order.insert(arrival.sequence, bytes, arrival, delivery, missing);
  const bool is_news = order.next_offset() != next_before || order.held_bytes() != held_before;
  while (order.memory() > settings_.most_held || (order.held_segments() > settings_.gap_segments &&
                                                  streams.buffered() >= settings_.gap_bytes)) {
    order.skip_gap(Delivery{*this, flow, sender});
  }
  return delivery.is_late ? Placement::kOutside : is_news ? Placement::kNew : Placement::kRepeated;
}

// In the order in which they came, as far as what they acknowledge is there or waived.
void Reassembler::deliver_early(Flow& flow) {
  Streams& streams = *streams_of(flow);
  const auto is_due = [&](const EarlySegment& early) {
    return !lacks(flow, streams, !early.sender, early.acknowledgment);
  };
  for (auto due = streams.early.end();
       (due = std::ranges::find_if(streams.early, is_due)) != streams.early.end();) {
    const EarlySegment early = std::move(*due);
    streams.early.erase(due);
    streams.early_bytes -= early.bytes.size();
    const auto& order = streams.sides[early.sender].order;
    if (!order.started()) start_stream(flow, early.sender, early.arrival.sequence, {});
    insert(flow, early.sender, early.bytes, early.missing, early.arrival);
    if (const auto waived = streams.acknowledged[early.sender].waived) {
      give_up_gaps(flow, early.sender, order.offset_of(*waived));
    }
  }
}

// What the receiver has acknowledged and the capture lacks, nobody will send again.
void Reassembler::stop_waiting(Flow& flow, std::optional<uint32_t> Streams::Acknowledged::* until) {
  Streams& streams = *streams_of(flow);
  for (const int side : {int{flow.client}, int{!flow.client}}) {
    Streams::Acknowledged& acknowledged = streams.acknowledged[side];
    if (!(acknowledged.waived = acknowledged.*until)) continue;
    give_up_gaps(flow, side, streams.sides[side].order.offset_of(*acknowledged.waived));
  }
  deliver_early(flow);
}

// Those that end by this offset.
void Reassembler::give_up_gaps(Flow& flow, int sender, int64_t offset) {
  Stream& stream = streams_of(flow)->sides[sender];
  auto& order = stream.order;
  if (!order.started()) return;
  while (order.gaps() && order.first_held_offset() <= offset) {
    order.skip_gap(Delivery{*this, flow, sender});
  }
  const int64_t end = end_of(flow, stream, sender);
  const auto is_own = [&](const EarlySegment& early) { return early.sender == sender; };
  if (end <= offset && std::ranges::none_of(streams_of(flow)->early, is_own)) {
    order.skip_to(end, Delivery{*this, flow, sender});
  }
}

void Reassembler::settle(Flow& flow) {
  if (flow.buffers && !streams_of(flow)->early.empty()) {
    Streams& streams = *streams_of(flow);
    deliver_early(flow);
    while (streams.early.size() > kMostEarlySegments || streams.early_bytes > kMostEarlyBytes) {
      const EarlySegment& oldest = streams.early.front();
      streams.acknowledged[!oldest.sender].at_timer = oldest.acknowledgment;
      stop_waiting(flow, &Streams::Acknowledged::at_timer);
    }
  }
  if (!flow.is_read()) release(flow, Ending::kEnd);
  if (flow.sides[0].sent_fin || flow.sides[1].sent_fin) finish_streams(flow);
  Streams* const streams = streams_of(flow);
  if (!streams) return;
  count_buffered(*streams, streams->buffered());
  if (flow.has_timer) return;
  if (!streams->early.empty() || (streams->listener && streams->listener->wants_timer()) ||
      has_acknowledged_gap(flow, *streams, 0) || has_acknowledged_gap(flow, *streams, 1)) {
    flows_.set_timer(flow);
    for (auto& acknowledged : streams->acknowledged) acknowledged.at_timer = acknowledged.latest;
  }
}

void Reassembler::finish_streams(Flow& flow) {
  Streams* const streams = streams_of(flow);
  const auto has_finished = [&](int sender) {
    const Side& side = flow.sides[sender];
    if (!side.sent_fin) return false;
    if (streams && streams->sides[sender].order.started()) {
      return streams->sides[sender].order.next_sequence() == side.final_sequence;
    }
    return !side.has_start || side.first_sequence == side.final_sequence ||
           (!streams && flow.tails);
  };
  if (has_finished(0) && has_finished(1) && (!streams || streams->early.empty())) {
    flow.closed = true;
    release(flow, Ending::kFin);
    return;
  }
  for (const int sender : {0, 1}) {
    if (streams && has_finished(sender) && !std::exchange(streams->sides[sender].finished, true)) {
      listener_.on_pause(flow, sender, Ending::kFin);
    }
  }
}

void Reassembler::on_timer(Flow& flow) {
  if (!flow.buffers) return;
  Streams& streams = *streams_of(flow);
  // Acknowledgments that step back must not keep a segment waiting for ever.
  if (flow.last_seen_ns + kShortWait <= flows_.now().clock_ns) {
    for (const EarlySegment& early : streams.early) {
      auto& until = streams.acknowledged[!early.sender].at_timer;
      if (!until || is_before(*until, early.acknowledgment)) until = early.acknowledgment;
    }
  }
  stop_waiting(flow, &Streams::Acknowledged::at_timer);
  for (const int sender : {0, 1}) listener_.on_pause(flow, sender, Ending::kTimeout);
  settle(flow);
}

size_t Reassembler::release(Flow& flow, Ending why) {
  if (!flow.buffers) return 0;
  Streams& streams = *streams_of(flow);
  while (!streams.early.empty()) {
    const EarlySegment& oldest = streams.early.front();
    streams.acknowledged[!oldest.sender].at_timer = oldest.acknowledgment;
    stop_waiting(flow, &Streams::Acknowledged::at_timer);
  }
  size_t bytes = 0;
  for (const int side : {int{flow.client}, int{!flow.client}}) {
    if (flow.is_read()) give_up_gaps(flow, side, INT64_MAX);
    bytes += streams.sides[side].recent.end() - streams.sides[side].recent.begin();
  }
  listener_.on_end(flow, why);
  if (!flow.established) {
    losses_.add(Loss::kNoHandshake, streams.before_handshake.bytes,
                streams.before_handshake.packets);
  }
  if (why != Ending::kReused && why != Ending::kEnd) {
    auto tails = std::make_unique<StreamTails>(streams, settings_.look_back && !flow.closed);
    bytes -= tails->size();
    flow.tails = std::move(tails);
  }
  count_buffered(streams, 0);
  flow.buffers.reset();
  return bytes;
}

void Reassembler::count_buffered(Streams& streams, size_t bytes) {
  buffered_ += bytes - std::exchange(streams.counted_bytes, bytes);
  stats_.peak_buffered = std::max<uint64_t>(stats_.peak_buffered, buffered_);
}

}  // namespace mobius
