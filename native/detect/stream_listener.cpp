// How the detector follows streams.
#include "detect/detector.hpp"

namespace mobius::detect {
namespace {

constexpr int64_t kCreditPerByte = 256, kCreditPerSegment = 4096;
constexpr size_t kMostConflicts = 8;

// Null until rules have had something to remember.
RuleStream* find_state(FlowRef place) {
  const Streams* const streams = streams_of(*place.flow);
  if (!streams || !streams->listener) return nullptr;
  return &static_cast<RuleStreams&>(*streams->listener).sides[place.sender];
}

RuleStream& state_of(FlowRef place) {
  auto& listener = streams_of(*place.flow)->listener;
  if (!listener) listener = std::make_unique<RuleStreams>();
  return *find_state(place);
}

Stream& stream_of(FlowRef place) { return streams_of(*place.flow)->sides[place.sender]; }

int64_t needed_from(const std::vector<PendingMatch>& pending) {
  int64_t needed = INT64_MAX;
  for (const PendingMatch& each : pending) needed = std::min(needed, each.pattern_end);
  return needed;
}

}  // namespace

void Detector::evaluate_stream(Inspection inspection, bool is_second) {
  RuleStream& state = state_of(inspection.place);
  Stream& stream = stream_of(inspection.place);
  const Reading reading{state, is_second ? state.second->bytes : stream.recent,
                        is_second ? state.second->pending : state.pending, is_second};
  inspection.reading = &reading;
  evaluated_ |= evaluator_.evaluate(inspection);
  stream.needed_from = needed_from(state.pending);
}

void Detector::on_data(Flow& flow, int sender, int64_t offset, Bytes bytes,
                       const Arrival& arrival) {
  const FlowRef place{&flow, sender};
  if (stream_of({&flow, !sender}).recent.is_in_message()) pause({&flow, !sender});
  Side& side = flow.sides[sender];
  side.passed = false;
  if (!arrival.replayed) stats_.buffered_bytes += bytes.size();
  RuleStream* const state = find_state(place);
  if (state) {
    const int64_t earned = kCreditPerSegment + kCreditPerByte * std::ssize(bytes);
    state->credit = std::min(RuleStream::kMostCredit, state->credit + earned);
  }
  const bool has_cause = arrival.cause != Cause::kNone || side.follows_flowbit;
  if (!has_cause &&
      (!state || (state->pending.empty() && !state->second && state->conflicts.empty()))) {
    return;
  }

  with_context(place, [&](const PacketContext& context) {
    Inspection inspection{context, place, arrival};
    if (arrival.cause == Cause::kNone && has_cause) inspection.arrival.cause = Cause::kFlowbit;
    inspection.fresh = offset;
    // In one go with the packet's own rules, so that flowbits are set and tested in their order.
    if (bytes.data() == context.payload.data() && bytes.size() == context.payload.size()) {
      inspection.has_packet = std::exchange(packet_->has_packet, false);
    }
    evaluate_stream(inspection, false);

    auto& second = state_of(place).second;
    if (second && offset > second->until && second->pending.empty()) second.reset();
    if (!second) return;
    const bool starts_segment = stream_of(place).order.sequence_of(offset) == arrival.sequence;
    second->bytes.append(bytes, starts_segment,
                         std::min(offset, needed_from(second->pending)) - kLookBack);
    inspection.has_packet = false;
    inspection.arrival.cause = Cause::kUncertain;
    evaluate_stream(inspection, true);
  });
  read_conflicts(place);
}

void Detector::on_gap(Flow& flow, int sender, int64_t, uint64_t) {
  pause({&flow, sender});
  on_rewind(flow, sender);
}

void Detector::on_rewind(Flow& flow, int sender) {
  RuleStream* const state = find_state({&flow, sender});
  if (!state) return;
  state->pending.clear();
  state->second.reset();
  stream_of({&flow, sender}).needed_from = INT64_MAX;
}

void Detector::on_repeat(Flow& flow, int sender, int64_t offset, Bytes bytes) {
  const FlowRef place{&flow, sender};
  const StreamBuffer& recent = stream_of(place).recent;
  const int64_t end = offset + std::ssize(bytes), known = std::max(offset, recent.begin());
  if (known >= end || end > recent.end()) return;
  const Bytes again = bytes.subspan(known - offset);
  if (!std::memcmp(recent.from(known).data(), again.data(), again.size())) return;
  // A receiver keeps the first copy that reaches it in order. Inline, that is not left to chance.
  if (!inline_ && recent.came_intact(known, again.size())) {
    if (packet_) packet_->conflicts = packet_->was_overruled = true;
    return;
  }
  on_conflict(flow, sender, known, again);
  read_conflicts(place);
}

void Detector::on_conflict(Flow& flow, int sender, int64_t offset, Bytes bytes) {
  RuleStream& state = state_of({&flow, sender});
  const bool has_room = state.conflicts.size() < kMostConflicts && state.credit > 0;
  if (packet_) packet_->conflicts = true;
  if (has_room)
    return state.conflicts.push_back({offset, {bytes.begin(), bytes.end()}, flow.last_packet});
  if (packet_) packet_->alone = true;
  losses_.add(Loss::kLimit, bytes.size());
}

void Detector::read_conflicts(FlowRef place) {
  RuleStream* const state = find_state(place);
  if (!state) return;
  const StreamBuffer& recent = stream_of(place).recent;
  std::erase_if(state->conflicts, [&](const OverlapConflict& conflict) {
    if (conflict.offset + std::ssize(conflict.bytes) > recent.end()) return false;
    if (conflict.offset >= recent.begin()) read_again(place, conflict);
    return true;
  });
}

// Starts the second reading anew, from a little before the conflict.
void Detector::read_again(FlowRef place, const OverlapConflict& conflict) {
  RuleStream& state = state_of(place);
  StreamBuffer changed = stream_of(place).recent;
  if (state.second) {
    const int64_t from = std::max(changed.begin(), state.second->bytes.begin());
    if (from < changed.end()) changed.overwrite(from, state.second->bytes.from(from));
  }
  changed.overwrite(conflict.offset, conflict.bytes);
  state.credit -= changed.memory();
  state.second = std::make_unique<SecondReading>();
  state.second->until = changed.end() + kMessageBytes;
  StreamBuffer& bytes = state.second->bytes;
  bool is_first = true;
  with_context(place, [&](const PacketContext& context) {
    changed.for_each_segment(
        conflict.offset - kMessageBytes, [&](int64_t offset, Bytes segment, bool starts_message) {
          if (std::exchange(is_first, false)) bytes.restart(offset);
          if (starts_message) bytes.end_message();
          bytes.append(segment, true, bytes.begin());
          state.credit -= kCreditPerSegment + 8 * segment.size();
          Inspection inspection{context, place, {conflict.packet, 0, Cause::kUncertain}};
          inspection.fresh = offset;
          evaluate_stream(inspection, true);
        });
  });
  if (is_first) state.second.reset();
}

void Detector::pause(FlowRef place, bool ends_message) {
  if (!place.flow->buffers) return;
  RuleStream* const state = find_state(place);
  StreamBuffer& recent = stream_of(place).recent;
  if (state && state->awaits_pause()) {
    if (place.flow->sides[place.sender].passed) on_rewind(*place.flow, place.sender);
    with_context(place, [&](const PacketContext& context) {
      Inspection inspection{context, place, {}};
      inspection.fresh = recent.end();
      inspection.paused = ends_message;
      evaluate_stream(inspection, false);
      if (state->second) evaluate_stream(inspection, true);
    });
  }
  if (!ends_message) return;
  recent.end_message();
  if (state && state->second) state->second->bytes.end_message();
}

void Detector::on_pause(Flow& flow, int sender, Ending why) {
  RuleStream* const state = find_state({&flow, sender});
  // A reset may be forged.
  if (!state || !state->awaits_pause() || why == Ending::kReset) return;
  pause({&flow, sender});
}

void Detector::on_end(Flow& flow, Ending) {
  for (const int sender : {int{flow.client}, int{!flow.client}}) pause({&flow, sender});
}

}  // namespace mobius::detect
