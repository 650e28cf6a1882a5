// How a worker releases encrypted flows, and keeps their records right. p4src/v1model/releases.p4
// has the switch's side.
#include "flow/tcp.hpp"
#include "worker/worker.hpp"

namespace mobius {
namespace {

// Well within any timeout of the worker's or, by default, the switch's.
constexpr uint64_t kCollectionPeriod = 10 * kSecond;

uint8_t reason_of(Encrypted kind) {
  return kind == Encrypted::kTls ? SHED_TLS : kind == Encrypted::kSsh ? SHED_SSH : SHED_QUIC;
}

}  // namespace

// The answer to an order, or the report of a frame that this worker is not given.
void Worker::take_other(const Report& report) {
  const uint8_t op = report.header->op;
  if (op == OP_PACKET && report.header->shed && report.depth() && !shares_tunnels_)
    count_tunnel(report);
  if ((op != OP_RELEASE && op != OP_COLLECT) || !report.has(FLAG_RELEASED)) return;
  Packet packet;
  decode(kEtherBridged, report.frame, 0, settings_.tunnels, packet);
  packet.depth = report.depth();
  const int sender = FlowKey::side_of(packet);
  Flow* const flow = flows_.find(flows_.key_of(packet, sender));
  if (!flow) return;
  for (Side& side : flow->sides) side.is_released = true;
  // Once they are zero, the switch sends the flow's next packet instead.
  if (flows_.add_spared({flow, sender}, report) || op == OP_RELEASE) await_counts(*flow, report);
}

void Worker::count_tunnel(const Report& report) {
  Packet outer;
  decode(kEtherBridged, report.frame, report.cut(), settings_.tunnels, outer);
  collect_counts(report.clock_ns);
  advance(report.clock_ns, report.packet.number);
  if (Flow* const flow = flows_.track(outer, report).flow) flows_.account(*flow);
  flows_.keep_to_cap();
}

// Before the packet is tracked, since it may begin the ports' next connection.
void Worker::take_counts(const Packet& packet, const Report& report) {
  if (!report.has(FLAG_RELEASED) && !(packet.is_tcp() && report.header->uncertain)) return;
  const int sender = FlowKey::side_of(packet);
  Flow* const flow = flows_.find(flows_.key_of(packet, sender));
  if (!flow) return;
  if (report.has(FLAG_RELEASED)) {
    for (Side& side : flow->sides) side.is_released = true;
    flows_.add_spared({flow, sender}, report);
  }
  if (packet.is_tcp()) catch_up(*flow, sender, packet);
}

void Worker::follow_release(FlowRef place, const Report& report) {
  Flow& flow = *place.flow;
  if (flow.encrypted == Encrypted::kNone) flow.unreleased_packets = 0;
  if (report.has(FLAG_RELEASED)) return await_counts(flow, report);
  flow.sides[place.sender].is_released = false;
  // The switch has no trigger for a rule that a flowbit has woken.
  const bool is_needed = flow.sides[0].follows_flowbit || flow.sides[1].follows_flowbit;
  if (flow.encrypted == Encrypted::kNone || is_needed || flow.closed) return;
  // The switch may refuse, or have no entry for it yet.
  if (flow.unreleased_packets++) return;
  from_host_t release = order(OP_RELEASE);
  release.argument = reason_of(flow.encrypted);
  send_about(flow, release, report.clock_ns, report.packet.time_ns);
}

void Worker::await_counts(Flow& flow, const Report& report) {
  if (flow.awaits_counts) return;
  flow.awaits_counts = true;
  collections_.push_back({report.clock_ns + kCollectionPeriod,
                          report.packet.time_ns + kCollectionPeriod, flow.key, flow.connection});
}

void Worker::collect_next() {
  const Collection due = collections_.front();
  collections_.pop_front();
  Flow* const flow = flows_.find(due.key, due.connection);
  if (!flow) return;
  flow->awaits_counts = false;
  send_about(*flow, order(OP_COLLECT), due.due_ns, due.time_ns);
}

}  // namespace mobius
