// A packet's inspection, and the actions of rules. stream_listener.cpp, transactions.cpp and
// reload.cpp have the rest.
#include "detect/detector.hpp"

#include "app/session.hpp"

namespace mobius::detect {
namespace {

// The switch tries only the rules that fit its own view of the connection.
bool switch_agrees(const Report& report, const Flow& flow, int sender) {
  const uint8_t handshake = report.header->handshake;
  return handshake == HANDSHAKE_UNSEEN ||
         (handshake == HANDSHAKE_DONE && report.has(FLAG_TO_SERVER) == (sender == flow.client));
}

Cause cause_of(const Report& report, const Packet& packet, FlowRef place) {
  const auto [flow, sender] = place;
  // The switch has searched one layer, and tried the headers of the tunnels around it.
  const bool is_known =
      packet.is_tunnel ? packet.depth <= report.depth() : packet.depth == report.depth();
  if (!is_known || packet.reassembled) return Cause::kUncertain;
  if (report.has(FLAG_FLAGGED)) return Cause::kFlagged;
  if (report.header->uncertain) return Cause::kUncertain;
  if (!flow) return Cause::kNone;
  if (flow->session && (flow->established || !packet.payload.empty()) &&
      !switch_agrees(report, *flow, sender)) {
    return Cause::kUncertain;
  }
  return flow->sides[sender].follows_flowbit ? Cause::kFlowbit : Cause::kNone;
}

bool is_suppressed(const Rule& rule, const PacketContext& context) {
  return std::ranges::any_of(rule.suppressions, [&](const Suppression& each) {
    return (each.track != Track::kByDst && context.is_in(each.addresses, context.source)) ||
           (each.track != Track::kBySrc && context.is_in(each.addresses, context.destination));
  });
}

}  // namespace

Arrival Detector::begin(const Packet& packet, FlowRef place, const Report& report) {
  const auto [flow, sender] = place;
  const bool completes_handshake = flow && packet.is_tcp() && flow->just_established;
  if (completes_handshake) {
    for (const int side : {int{flow->client}, int{!flow->client}}) pause({flow, side}, false);
  }
  PacketContext& context = context_.emplace(packet, place);
  context.ends_handshake = completes_handshake && flow->sides[sender].sent_syn &&
                           report.header->dropped != DROPPED_SIGNATURE;
  stats_.payload_bytes += context.payload.size();
  evaluated_ = false;
  rejected_ = {};
  packet_.emplace(context, place);
  packet_->arrival.packet = report.packet;
  packet_->arrival.cause = cause_of(report, packet, place);
  packet_->has_packet = true;
  packet_->reads_payload = !packet.is_tunnel && !report.is_ciphertext();
  return packet_->arrival;
}

Verdict Detector::finish(Placement placement) {
  Inspection& packet = *packet_;
  Flow* const flow = packet.place.flow;
  if (packet.has_packet && packet.arrival.cause != Cause::kNone && !(flow && flow->is_decided())) {
    packet.alone |= placement == Placement::kOutside;
    if (placement == Placement::kRepeated && !packet.conflicts) packet.reads_payload = false;
    evaluated_ |= evaluator_.evaluate(packet);
  }
  if (flow) {
    Side& side = flow->sides[packet.place.sender];
    side.addresses_tried = true;
    side.protocol_tried |= flow->protocols.current && !context_->payload.empty();
    if (flow->key.protocol == kUdp || flow->just_established) inspect_transactions(*flow, false);
  }
  stats_.evaluated_packets += evaluated_;
  stats_.conflicts += packet.conflicts;
  const FlowRef place = packet.place;
  packet_.reset();
  return evaluator_.matches.empty() ? Verdict::kPass : act(*context_, place);
}

// Raises the alerts of one packet or pause, unless a pass rule matched as well.
Verdict Detector::act(const PacketContext& context, FlowRef place) {
  auto& matches = evaluator_.matches;
  std::ranges::stable_sort(matches, {},
                           [&](auto& match) { return evaluator_.rule(match.rule).action; });
  const uint64_t flow_id = id_of(place.flow);
  // Anyone can send an ICMP error about a flow, so its verdict is its own.
  Flow* const flow =
      place.flow && place.flow->key.protocol == context.packet.protocol ? place.flow : nullptr;
  Verdict verdict = Verdict::kPass;
  for (const RuleMatch& match : matches) {
    const Rule& rule = evaluator_.rule(match.rule);
    Alert alert{&rule,       flows_.now(), match.packet,     flow_id, Endpoints(context.packet),
                match.cause, rule.action,  context.to_server};
    alert.counted = alert.suppressed = is_suppressed(rule, context);
    alert.awaits_host_bits = !rule.host_bits.empty() && !evaluator_.applies_host_bits();
    const bool counts = !rule.acts_by_count(inline_) || thresholds_.apply(alert);
    const bool drops = alert.action == Action::kDrop || alert.action == Action::kReject;
    alert.blocked = drops && inline_;
    const bool is_silenced = alert.action == Action::kPass && rule.action != Action::kPass;
    alert.is_silent = rule.silent || is_silenced;
    raise(alert, match, context, place);
    if (!counts) continue;

    if (flow && rule.bypasses) flow->verdict = FlowVerdict::kBypassed;
    const bool whole_flow =
        flow && (rule.addresses_only || rule.once_per_protocol || match.in_stream);
    if (alert.action == Action::kPass) {
      if (flow) flow->sides[place.sender].passed = true;
      if (whole_flow) flow->verdict = std::max(flow->verdict, FlowVerdict::kPassed);
      break;
    }
    // Suricata, even when it only listens, says no more of a flow that it blocks by address.
    if (drops && flow && rule.addresses_only) flow->verdict = FlowVerdict::kPassed;
    if (alert.blocked && alert.action == Action::kReject && !packet_) {
      rejected_.source |= rule.rejects.source;
      rejected_.destination |= rule.rejects.destination;
    }
    if (alert.blocked) {
      // The retransmission of a dropped segment is not evaluated again.
      const bool lasts =
          whole_flow || (flow && context.packet.is_tcp() && !context.payload.empty());
      verdict = std::max(verdict, lasts ? Verdict::kDropFlow : Verdict::kDrop);
    }
  }
  matches.clear();
  if (verdict == Verdict::kDropFlow) flow->verdict = FlowVerdict::kDropped;
  return verdict;
}

void Detector::raise(Alert alert, const RuleMatch& match, const PacketContext& context,
                     FlowRef place) {
  if (alert.is_silent && !alert.awaits_host_bits) return;
  if (!alert.is_silent && !alert.suppressed) {
    Flow* const flow = place.flow;
    const app::Transaction* transaction = match.transaction.get();
    const bool is_stream = match.in_stream && flow->buffers;
    const Bytes payload =
        match.in_stream ? raw_message(place, context, transaction) : context.payload;
    // As in Suricata, a match in the payload is of the only transaction that there is.
    if (!transaction && flow && flow->app && !alert.rule->tests.empty()) {
      const auto& open = app::session_of(*flow)->transactions();
      if (open.size() == 1) transaction = open[0].get();
    }
    if (flow)
      flow->alerted |=
          std::ranges::none_of(alert.rule->host_bits, &HostBit::is_test) || !alert.awaits_host_bits;
    std::vector<ShownBuffer> shown = match.shown;
    if (alert.rule->is_traced && !alert.rule->tests.empty()) {
      Matcher matcher(alert.rule->tests, payload, evaluator_.costs());
      matcher.run();
      shown.insert(shown.begin(), {is_stream ? "stream" : "payload", std::string(as_text(payload)),
                                   matcher.end()});
    }
    describer_.describe(alert, {flow, transaction, payload, is_stream, shown});
  }
  alerts_.push_back(std::move(alert));
}

void Detector::add_counts(Counts& counts) const {
  mobius::add_counts(counts, stats_);
  evaluator_.add_counts(counts);
}

}  // namespace mobius::detect
