// How a worker answers the switch.
#include "worker/rejection.hpp"
#include "worker/worker.hpp"

namespace mobius {
namespace {

uint8_t op_of(Verdict verdict) { return verdict == Verdict::kShunt ? OP_SHUNT : OP_DROP_FLOW; }

// An empty TCP segment or UDP datagram, by which the switch can find the flow.
std::vector<uint8_t> frame_of(const FlowKey& key, int side) {
  std::vector<uint8_t> frame(12);
  const auto add = [&](std::initializer_list<int> words) {
    for (const int word : words) {
      frame.push_back(word >> 8);
      frame.push_back(word);
    }
  };
  // A tag's place counts, so an ID of 0 stays if another follows it.
  size_t tags = key.vlans.size();
  while (tags && !key.vlans[tags - 1]) --tags;
  for (size_t tag = 0; tag < tags; ++tag) add({0x8100, key.vlans[tag]});
  const bool v4 = key.ip_version == 4;
  const int length = key.protocol == kTcp ? 20 : 8;
  if (v4) {
    add({kEtherIpv4, 0x4500, 20 + length, 0, 0, 64 << 8 | key.protocol, 0});
  } else {
    add({kEtherIpv6, 0x6000, 0, length, key.protocol << 8 | 64});
  }
  for (const int end : {side, 1 - side}) {
    std::copy_n(key.addresses[end].begin(), v4 ? 4 : 16, std::back_inserter(frame));
  }
  add({key.ports[side], key.ports[!side]});
  key.protocol == kTcp ? add({0, 0, 0, 0, 0x5000 | kAck, 0, 0, 0}) : add({length, 0});
  return frame;
}

}  // namespace

void Worker::send(const from_host_t& order, uint64_t time_ns, Bytes frame) {
  add_order(answers_, order, time_ns, frame);
  if (!switch_) return;
  const Record sent(answers_.bytes());
  answered_.clear();
  switch_->run(sent.head, sent.frame, answered_);
  answers_.clear();
  for (Record& record : records_of(answered_.bytes())) {
    record.head.time_ns = time_ns;
    take_report(record);
  }
}

// A scan's remote switch gives back only the answers that have a number.
void Worker::send_about(const Flow& flow, from_host_t order, uint64_t clock_ns, uint64_t time_ns) {
  const std::vector<uint8_t> frame = frame_of(flow.key, 0);
  order.ingress_port = flow.ingress_port;
  order.core = flow.key.depth;
  order.time_ns = switch_ ? clock_ns : 0;
  order.number = switch_ ? uint64_t{flow.last_packet.number} : 0;
  send(order, time_ns, frame);
}

// The switch decides, by the policy's `fail`, about a held packet that nobody has judged.
void Worker::answer(const Report& report, Verdict verdict, bool is_unjudged) {
  const auto reply = [&](uint8_t op) {
    from_host_t order = report.reply(op);
    order.flags = is_unjudged ? NOT_JUDGED : 0;
    send(order, report.packet.time_ns, report.frame);
  };
  if (report.has(FLAG_HELD)) {
    const bool drops = verdict >= Verdict::kDrop;
    ++stats_.held;
    ++(drops ? stats_.dropped : stats_.handed_back);
    if (!drops) reply(OP_HAND_BACK);
  }
  if (verdict == Verdict::kShunt || verdict == Verdict::kDropFlow) reply(op_of(verdict));
}

// An answer would not find its way back into a tunnel.
void Worker::reject(const Packet& packet, const Report& report) {
  const detect::Rejected ends = detector_.rejected();
  if (packet.depth || packet.reassembled) return;
  for (const bool to_source : {true, false}) {
    if (!(to_source ? ends.source : ends.destination)) continue;
    const std::vector<uint8_t> answer = rejection_of(packet, report.frame, to_source);
    const uint16_t port = to_source ? report.ingress_port : uint16_t(report.header->out_port);
    if (!answer.empty()) egress_(port, answer);
  }
}

// A verdict on a block holds for all of its connection's packets that still wait.
void Worker::judge_connection(const Block& block, Verdict verdict, std::vector<uint64_t>& dropped) {
  FlowKey key = block.key;
  if (!key.vlans[0]) key.vlans[0] = block.first_vlans[block.client];
  FlowKey own_key = key;
  if (!settings_.flows.by_vlan) own_key.vlans = {};
  Flow* const flow = flows_.find(own_key);
  // It must not fall on the ports' next connection.
  if (block.reason == Ending::kReused || (flow && flow->start_ns > block.clock_ns)) return;
  if (flow && verdict == Verdict::kShunt && flow->verdict == FlowVerdict::kDropped) return;
  if (flow && verdict != Verdict::kShunt) {
    flow->verdict = FlowVerdict::kDropped;
    flows_.account(*flow);
    dropped.push_back(flow->connection);
  }
  if (key.depth && !(flow && flow->is_known_to_switch)) return;
  const std::vector<uint8_t> frame = frame_of(key, block.client);
  from_host_t header = order(op_of(verdict));
  header.ingress_port = block.ingress_port;
  header.core = key.depth;
  header.wire_length = frame.size();
  header.time_ns = switch_ ? block.clock_ns : 0;
  send(header, block.time_ns, frame);
}

void Worker::run_plugins() {
  const auto bring_back = [&](const Record& record, Entry entry) { return process(record, entry); };
  const PluginGraph::Judged judged = plugins_.run(bring_back, stats_.unclaimed);
  std::vector<uint64_t> dropped;  // connections, by the plugins in this batch
  for (const auto& [block, verdict] : judged.blocks) judge_connection(*block, verdict, dropped);
  for (const PluginGraph::Waiting& packet : judged.packets) {
    const Outcome& outcome = *packet.outcome;
    Verdict verdict = packet.verdict;
    if (verdict == Verdict::kDropFlow && outcome.connection) {
      dropped.push_back(outcome.connection);
      if (Flow* const flow = flows_.find(outcome.flow, outcome.connection)) {
        flow->verdict = FlowVerdict::kDropped;
        flows_.account(*flow);
      }
    }
    if (!outcome.is_known_to_switch) verdict = without_flow(verdict);
    if (std::ranges::count(dropped, outcome.connection))
      verdict = std::max(verdict, Verdict::kDrop);
    answer(Report::from_switch(packet.record), std::max(verdict, outcome.verdict),
           packet.is_unjudged);
  }
}

}  // namespace mobius
