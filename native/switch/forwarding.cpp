// What simple_switch does between the parser, the controls and the deparser.
#include <algorithm>
#include <utility>

#include "pipeline.hpp"

namespace mobius::embedded {
namespace {

constexpr int64_t kBudget = 1 << 18;
constexpr size_t kMostQueuedCopies = 4096;
constexpr uint64_t kTimestampMask = (uint64_t{1} << 48) - 1;

Bytes frame_of(const Packet& packet) {
  return {packet.bytes + packet.start, packet.bytes + packet.end};
}

}  // namespace

void Pipeline::PacketBuffer::reserve(size_t end) {
  if (bytes.size() < end + kSlack) bytes.resize(end + kSlack);
  packet().bytes = bytes.data();
}

Pipeline::BufferPtr Pipeline::take_buffer() {
  if (spare_buffers_.empty()) {
    return std::make_unique<PacketBuffer>(
        PacketBuffer{Words(program_.state_bytes / sizeof(Word)), {}});
  }
  BufferPtr buffer = std::move(spare_buffers_.back());
  spare_buffers_.pop_back();
  buffer->trim = 0;
  return buffer;
}

void Pipeline::release(BufferPtr buffer) {
  if (buffer) spare_buffers_.push_back(std::move(buffer));
}

// The buffer is zeros for absent headers, then room for new ones, then the frame.
Pipeline::BufferPtr Pipeline::admit(Bytes frame) {
  BufferPtr buffer = take_buffer();
  std::memset(buffer->state.data(), 0, program_.state_bytes);
  Packet& packet = buffer->packet();
  packet.start = 2 * program_.header_bytes;
  packet.end = packet.start + frame.size();
  buffer->reserve(packet.end);
  copy_bytes(frame, packet.bytes + packet.start);
  restart(packet, kNormal);
  packet.standard.ingress_port = ingress_port_;
  packet.standard.ingress_global_timestamp = time_ns / 1000 & kTimestampMask;
  return buffer;
}

Pipeline::BufferPtr Pipeline::copy(const Packet& packet) {
  BufferPtr buffer = take_buffer();
  std::memcpy(buffer->state.data(), &packet, program_.state_bytes);
  buffer->reserve(packet.end);
  copy_bytes(frame_of(packet), buffer->bytes.data() + packet.start);
  buffer->packet().requests = {};
  return buffer;
}

void Pipeline::process(const RecordHead& head, Bytes frame, Batch& output) {
  if (frame.size() > kLongestFrame) {
    ++losses.oversize;
    return;
  }
  time_ns = head.time_ns;
  budget = kBudget;
  ingress_port_ = head.port & kDropPort;
  BufferPtr buffer = admit(frame);
  run_ingress(buffer);
  release(std::move(buffer));
  while (next_in_queue_ < egress_queue_.size()) {
    buffer = std::move(egress_queue_[next_in_queue_++]);
    if (--budget >= 0) run_egress(buffer, output);
    release(std::move(buffer));
  }
  egress_queue_.clear();
  next_in_queue_ = 0;
  if (budget < 0) ++(std::exchange(has_failed_, false) ? losses.asserted : losses.looping);
}

void Pipeline::run_ingress(BufferPtr& buffer) {
  Packet& packet = buffer->packet();
  program_.ingress(*this, packet);
  if (budget < 0) return;
  if (packet.standard.mcast_grp) {
    packet.standard.instance_type = kReplicated;
    const auto group = multicast_groups.find(packet.standard.mcast_grp);
    if (group != multicast_groups.end()) replicate(packet, group->second);
  } else if (packet.standard.egress_spec != kDropPort) {
    packet.standard.instance_type = kNormal;
    packet.requests.clone_session = 0;
    enqueue(buffer, packet.standard.egress_spec);
  }
}

void Pipeline::enqueue(BufferPtr& buffer, uint16_t port) {
  Standard& standard = buffer->packet().standard;
  if (standard.priority >= priority_queues_) return;
  if (egress_queue_.size() - next_in_queue_ >= kMostQueuedCopies) {
    budget = -1;
    return;
  }
  standard.egress_port = port;
  egress_queue_.push_back(std::move(buffer));
}

void Pipeline::replicate(const Packet& packet, const Replicas& replicas) {
  for (const Replica& replica : replicas.each) {
    BufferPtr buffer = copy(packet);
    Packet& made = buffer->packet();
    made.standard.egress_rid = replica.instance;
    if (replicas.longest && made.length > replicas.longest) {
      const uint32_t excess = made.length - replicas.longest;
      buffer->trim = excess - std::min(excess, made.end - made.cursor);
      made.end -= excess - buffer->trim;
      made.length = replicas.longest;
    }
    enqueue(buffer, replica.port);
    release(std::move(buffer));
  }
}

Pipeline::BufferPtr Pipeline::start_clone(const Packet& packet, InstanceType type) {
  BufferPtr clone = copy(packet);
  program_.keep(clone->packet(), packet.requests.clone_list);
  clone->packet().standard.instance_type = type;
  return clone;
}

void Pipeline::finish_clone(BufferPtr clone, uint32_t session) {
  const auto replicas = clone_sessions.find(session & ~kCloneRequested);
  if (replicas != clone_sessions.end()) replicate(clone->packet(), replicas->second);
  release(std::move(clone));
}

// The clone has the headers of the packet as it came, so a copy is parsed afresh.
void Pipeline::clone_from_ingress(const Packet& packet) {
  BufferPtr clone = start_clone(packet, kIngressClone);
  BufferPtr parsed = copy(packet);
  Packet& fresh = parsed->packet();
  std::memset(static_cast<void*>(&fresh + 1), 0, program_.state_bytes - sizeof fresh);
  fresh.standard = {};
  fresh.standard.ingress_port = ingress_port_;
  program_.parse(*this, fresh);
  std::memcpy(static_cast<void*>(&clone->packet() + 1), &fresh + 1, program_.header_state_bytes);
  clone->packet().cursor = fresh.cursor;
  clone->packet().length = packet.end - packet.start;
  release(std::move(parsed));
  finish_clone(std::move(clone), packet.requests.clone_session);
}

void Pipeline::run_egress(BufferPtr& buffer, Batch& output) {
  Packet& packet = buffer->packet();
  Standard& standard = packet.standard;
  const uint32_t port = standard.egress_port;
  standard.enq_timestamp = standard.egress_global_timestamp = time_ns / 1000 & kTimestampMask;
  standard.egress_spec = 0;
  standard.packet_length = packet.length;
  program_.egress(*this, packet);
  if (budget < 0) return;
  if (packet.requests.clone_session) {
    finish_clone(start_clone(packet, kEgressClone), packet.requests.clone_session);
  }
  if (standard.egress_spec == kDropPort) return;

  const uint32_t payload = packet.end - packet.cursor;
  if (!packet.requests.recirculate) {
    uint8_t* const frame = output.room_for(program_.header_bytes + payload);
    const uint32_t headers = program_.deparse(*this, packet, frame) - frame;
    std::memcpy(frame + headers, packet.bytes + packet.cursor, payload);
    const uint32_t size = headers - std::min(headers, buffer->trim) + payload;
    output.add({std::min(size, packet.requests.truncate - 1), port, time_ns});
    if (priorities) priorities->push_back(standard.priority);
    return;
  }
  const uint32_t headers = program_.deparse(*this, packet, headers_.data()) - headers_.data();
  if (headers + payload > kLongestFrame) {
    ++losses.oversize;
    return;
  }
  // The payload stays where it is, unless the packet has outgrown the room in front or crept far.
  const uint32_t home = 2 * program_.header_bytes + headers;
  if (packet.cursor < program_.header_bytes + headers || packet.cursor > home + kLongestFrame) {
    buffer->reserve(home + payload);
    std::memmove(packet.bytes + home, packet.bytes + packet.cursor, payload);
    packet.cursor = home;
    packet.end = home + payload;
  }
  packet.start = packet.cursor - headers;
  std::memcpy(packet.bytes + packet.start, headers_.data(), headers);
  program_.keep(packet, packet.requests.recirculate);
  restart(packet, kRecirculated);
  run_ingress(buffer);
}

}  // namespace mobius::embedded
