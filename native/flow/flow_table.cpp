#include "flow/flow_table.hpp"

#include "flow/tcp.hpp"

namespace mobius {
namespace {

constexpr uint64_t kHour = 3600 * kSecond, kTimeWait = 240 * kSecond;
constexpr uint64_t kLongestTransient = 300 * kSecond, kLongestIdle = 48 * kHour;
constexpr size_t kMostTimers = 1 << 20;
// No list loses memory to the others while it has less than this fraction of the cap.
constexpr size_t kReservedShare = 8;

bool is_icmp_error(const Packet& packet) {
  const uint8_t type = packet.icmp_type;
  return packet.protocol == kIcmp && ((type >= 3 && type <= 5) || type == 11 || type == 12);
}

bool has_flow(const Packet& packet) {
  if (packet.is_fragment() || packet.malformed) return false;
  return packet.has_transport ? !is_icmp_error(packet) : packet.protocol == kEsp;
}

// A request and its reply share a flow.
uint8_t icmp_request_type(const Packet& packet) {
  const uint8_t type = packet.icmp_type;
  if (packet.protocol == kIcmpV6)
    return type == 129 || type == 134 || type == 136 ? type - 1 : type;
  return type == 0 ? 8 : type == 9 ? 10 : type == 14 || type == 16 || type == 18 ? type - 1 : type;
}

// Suricata's timeouts for what nobody has answered.
bool was_abandoned(const Flow& flow, uint64_t clock_ns) {
  const uint64_t limit = (flow.key.protocol == kTcp ? 60 : 30) * kSecond;
  return !flow.established && !flow.is_decided() && clock_ns > flow.last_seen_ns + limit;
}

}  // namespace

FlowKey FlowTable::key_of(const Packet& packet, int sender) const {
  FlowKey key(packet, sender);
  if (!settings_.by_vlan) key.vlans = {};
  if (packet.protocol == kTcp) return key;
  if (packet.is_icmp()) key.ports.fill(icmp_request_type(packet));
  if (packet.protocol == kEsp) key.ports = {uint16_t(packet.spi >> 16), uint16_t(packet.spi)};
  return key;
}

FlowRef FlowTable::track(const Packet& packet, const Report& report) {
  const bool is_segment = packet.is_tcp();
  if (!is_segment && !settings_.keeps_records) return {};
  if (!has_flow(packet)) {
    const FlowRef quoted = find_quoted(packet);
    if (quoted.flow) count(quoted, packet, report);
    return quoted;
  }
  const int sender = FlowKey::side_of(packet);
  auto [flow, created] = flows_.touch(key_of(packet, sender));
  closed_ += created;  // the list in which the table makes it

  if (created || (settings_.keeps_records && was_abandoned(flow, now_.clock_ns))) {
    start(flow, {}, sender, report);
    // The switch may have seen a handshake that the host was not given, or has forgotten.
    if (is_segment && report.header->handshake == HANDSHAKE_DONE &&
        is_tracked_by_switch(packet, report) && !(packet.tcp_flags & kSyn)) {
      flow.session = flow.established = true;
      flow.client = sender ^ !report.has(FLAG_TO_SERVER);
    }
  } else if (is_segment) {
    auto successor = successor_of(flow, sender, packet, settings_.midstream);
    if (successor) start(flow, std::move(*successor), sender, report);
  }
  flow.last_seen_ns = now_.clock_ns;
  flow.last_packet = report.packet;
  flow.is_known_to_switch |= is_tracked_by_switch(packet, report);
  Side& side = flow.sides[sender];
  if (!side.spoke) side.first_vlan = packet.vlans[0];
  if (is_segment) {
    follow_tcp(flow, sender, packet, settings_.midstream);
  } else {
    side.spoke = true;
    flow.established = flow.sides[!sender].spoke;
  }
  count({&flow, sender}, packet, report);
  return {&flow, sender};
}

void FlowTable::count(FlowRef place, const Packet& packet, const Report& report) {
  Flow& flow = *place.flow;
  if (!listener_ || (shares_tunnels_ && packet.is_tunnel && !packet.depth && !packet.reassembled))
    return;
  if (!flow.has_counts()) {
    flow.first_time_ns = report.packet.time_ns;
    flow.icmp = {packet.icmp_type, packet.icmp_code};
  }
  Side& side = flow.sides[place.sender];
  ++side.packets;
  side.bytes += packet.depth || packet.reassembled
                    ? packet.ip_header.size() + packet.transport_header.size() + length_of(packet)
                    : report.wire_length;
  side.tcp_flags |= packet.tcp_flags;
}

bool FlowTable::add_spared(FlowRef place, const Report& report) {
  const auto& spared = header_of<spared_t>(report.header->history.bytes);
  if (!spared.sender_packets && !spared.receiver_packets) return false;
  Flow& flow = flows_.touch(place.flow->key).first;
  flow.last_seen_ns = std::max(now_.clock_ns, report.clock_ns);
  flow.last_packet.time_ns =
      std::max<uint64_t>(flow.last_packet.time_ns + spared.idle_ns, report.packet.time_ns) -
      spared.idle_ns;
  const auto add = [&](Side& side, uint64_t packets, uint64_t bytes, uint8_t flags) {
    side.packets += packets;
    side.bytes += bytes;
    side.tcp_flags |= flags;
  };
  if (listener_) {
    if (!flow.has_counts()) flow.first_time_ns = flow.last_packet.time_ns;
    add(flow.sides[place.sender], spared.sender_packets, spared.sender_bytes, spared.sender_flags);
    add(flow.sides[!place.sender], spared.receiver_packets, spared.receiver_bytes,
        spared.receiver_flags);
  }
  account(flow);
  return true;
}

// Returns how many bytes its buffers held.
size_t FlowTable::release(Flow& flow, Ending why) {
  const size_t bytes = owner_.release(flow, why);
  if (listener_) listener_->on_flow_end(flow, why);
  flow.app.reset();
  for (Side& side : flow.sides) side.packets = side.bytes = 0;
  return bytes;
}

// An ICMP "unreachable" belongs to the flow of the packet that it quotes, as its answer.
FlowRef FlowTable::find_quoted(const Packet& unreachable) {
  const Packet answer = quoted_by(unreachable);
  if (!answer.ip_version) return {};
  const int sender = FlowKey::side_of(answer);
  return {flows_.find(key_of(answer, sender)), sender};
}

void FlowTable::start(Flow& flow, FlowRecord record, int sender, const Report& report) {
  release(flow, Ending::kReused);
  record.memory = flow.memory;
  record.connection = ++stats_.connections;
  record.start_ns = now_.clock_ns;
  record.ingress_port = report.ingress_port;
  if (!record.session) record.client = sender;
  static_cast<FlowRecord&>(flow) = std::move(record);
}

Flow* FlowTable::find(const FlowKey& key, uint64_t connection) {
  Flow* const flow = flows_.find(key);
  return flow && flow->connection == connection ? flow : nullptr;
}

FlowList FlowTable::list_for(const Flow& flow) const {
  if (!settings_.keeps_records) return flow.closed ? kClosed : kBuffered;
  if (flow.key.protocol != kTcp) return kTransient;
  // Its record is due long before it is forgotten.
  const FlowList idle = flow.has_counts() ? kBuffered : kIdle;
  if (flow.verdict == FlowVerdict::kDropped) return idle;
  if (flow.closed) return kClosed;
  if (!flow.established || flow.reset) return kTransient;
  return !flow.buffers ? idle : flow.buffers->is_awaiting() ? kAwaiting : kBuffered;
}

// A list must stay in the order of this time, or a flow's end would wait for another flow's.
uint64_t FlowTable::expiry_of(const Flow& flow) const {
  const uint64_t timeouts[] = {std::min(settings_.timeout_ns, kTimeWait), settings_.timeout_ns,
                               kLongestTransient, kHour, kLongestIdle};
  return std::max(flow.last_seen_ns, flow.moved_ns) + timeouts[flow.list()];
}

void FlowTable::account(Flow& flow) {
  const size_t memory = FlowRecords::kEntryBytes + flow.flowbits.capacity() * sizeof(uint32_t) +
                        (flow.buffers ? flow.buffers->memory() : 0) +
                        (flow.tails ? flow.tails->memory() : 0) +
                        (flow.app ? flow.app->memory() : 0) +
                        (flow.flowints ? flow.flowints->capacity() * sizeof(uint64_t) : 0);
  list_memory_[flow.list()] -= flow.memory;
  memory_ += memory - flow.memory;
  flow.memory = memory;
  if (const FlowList list = list_for(flow); list != flow.list()) {
    closed_ += (list == kClosed) - (flow.list() == kClosed);
    flows_.move(flow, list);
  }
  list_memory_[flow.list()] += memory;
  next_expiry_ns_ = std::min(next_expiry_ns_, expiry_of(flow));
}

void FlowTable::keep_to_cap() {
  while (memory_ > settings_.memory_cap) {
    const auto is_over = [&](size_t memory) {
      return memory > settings_.memory_cap / kReservedShare;
    };
    Flow& flow = *flows_.oldest(std::ranges::find_if(list_memory_, is_over) - list_memory_.begin());
    stats_.evicted +=
        !flow.closed && (flow.buffers || flow.list() != kBuffered || !settings_.keeps_records);
    take_memory(flow, Ending::kMemory);
  }
  stats_.peak_connections = std::max<uint64_t>(stats_.peak_connections, flows_.size() - closed_);
  stats_.peak_memory = std::max<uint64_t>(stats_.peak_memory, memory_);
}

// The buffers of a connection that may go on; of any other flow, everything.
void FlowTable::take_memory(Flow& flow, Ending why) {
  const size_t list = flow.list();
  const bool lives_on = settings_.keeps_records && (list == kBuffered || list == kAwaiting);
  const size_t bytes = release(flow, why);
  const bool was_in_use = list != kClosed && flow.last_seen_ns + kHour > now_.clock_ns;
  if (why == Ending::kMemory && was_in_use && (bytes || list != kBuffered)) {
    losses_.add(Loss::kEvicted, bytes);
  }
  lives_on ? account(flow) : erase(flow, why);
}

void FlowTable::erase(Flow& flow, Ending why) {
  release(flow, why);
  memory_ -= flow.memory;
  list_memory_[flow.list()] -= flow.memory;
  closed_ -= flow.list() == kClosed;
  flows_.erase(flow);
}

void FlowTable::set_timer(Flow& flow) {
  flow.has_timer = true;
  timers_.emplace_back(now_.clock_ns + kShortWait, flow.key);
}

void FlowTable::advance(uint64_t clock_ns, uint64_t number) {
  clock_ns = std::max(clock_ns, now_.clock_ns);
  while (!timers_.empty() && (timers_.front().first < clock_ns || timers_.size() > kMostTimers)) {
    const auto [due_ns, key] = timers_.front();
    timers_.pop_front();
    Flow* const flow = flows_.find(key);
    if (!flow || !flow->has_timer) continue;
    flow->has_timer = false;
    now_ = Moment::of_timeout(std::min(due_ns, clock_ns), *flow);
    const size_t list = flow->list();
    owner_.on_timer(*flow);
    account(*flow);
    if (flow->list() != list) flow->moved_ns = now_.clock_ns;
  }
  if (next_expiry_ns_ < clock_ns) expire(clock_ns);
  now_ = {clock_ns, number};
}

void FlowTable::expire(uint64_t clock_ns) {
  next_expiry_ns_ = UINT64_MAX;
  for (size_t list = 0; list < kFlowLists; ++list) {
    while (Flow* const flow = flows_.oldest(list)) {
      const uint64_t due_ns = expiry_of(*flow);
      if (due_ns >= clock_ns) break;
      now_ = Moment::of_timeout(due_ns, *flow);
      stats_.timed_out += !flow->closed;
      take_memory(*flow, Ending::kTimeout);
    }
  }
  for (size_t list = 0; list < kFlowLists; ++list) {
    if (const Flow* const flow = flows_.oldest(list)) {
      next_expiry_ns_ = std::min(next_expiry_ns_, expiry_of(*flow));
    }
  }
}

void FlowTable::finish() {
  const Moment last = now_;
  flows_.for_each([&](Flow& flow) {
    now_ = Moment::of_timeout(last.clock_ns + kShortWait, flow);
    erase(flow, Ending::kEnd);
  });
  timers_.clear();
  now_ = last;
}

}  // namespace mobius
