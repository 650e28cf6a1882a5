// A frame, with what the switch says about it.
#pragma once

#include "common/host_headers.hpp"

namespace mobius {

// The packet that an event names.
struct PacketRef {
  uint64_t number : 48 = 0;  // in a capture, from 1; 0 for live traffic
  uint64_t ingress_port : 16 = 0;
  uint64_t time_ns = 0;
};

// A view of a record. A captured packet's record has its own time, and its header has the capture's
// clock, which neither steps back nor follows a stray timestamp. Timeouts follow the clock.
struct Report {
  const to_host_t* header;
  Bytes frame;
  PacketRef packet;
  uint64_t clock_ns;
  uint32_t wire_length;
  uint16_t ingress_port;

  static Report from_switch(const Record& record) {
    const auto& header = header_of<to_host_t>(record.frame);
    return {&header, header, record};
  }
  // A captured packet that has met no switch.
  static Report from_capture(const Record& record) {
    static const to_host_t to_core = [] {
      to_host_t header{};
      header.op = OP_PACKET;
      header.flags = FLAG_TO_CORE;
      return header;
    }();
    return {&to_core, header_of<from_host_t>(record.frame), record};
  }

  bool has(uint8_t flags) const { return (header->flags & flags) == flags; }
  // How many bytes of the frame the snap length took.
  uint32_t cut() const { return wire_length - frame.size(); }
  // The stream's bytes just before this segment, newest first.
  Bytes history() const {
    const int length = header->history_length % (1 << DEPTH_SHIFT);
    return Bytes(header->history.bytes).first(std::min(length, HISTORY_BYTES));
  }
  // How many tunnels enclose the packet that the switch has tracked and searched.
  int depth() const { return header->history_length >> DEPTH_SHIFT; }
  // That packet is a released flow's, and nobody can read its payload.
  bool is_ciphertext() const { return has(FLAG_RELEASED) && header->shed; }
  from_host_t reply(uint8_t op) const {
    from_host_t reply = order(op);
    reply.ingress_port = ingress_port;
    reply.wire_length = header->wire_length;
    reply.time_ns = header->time_ns;
    reply.number = packet.number;
    return reply;
  }

 private:
  Report(const to_host_t* header, const auto& fields, const Record& record)
      : header(header),
        frame(record.frame.subspan(sizeof fields)),
        packet{fields.number, fields.ingress_port, record.head.time_ns},
        clock_ns(packet.number || fields.time_ns ? fields.time_ns : packet.time_ns),
        wire_length(std::max<uint64_t>(fields.wire_length, frame.size())),
        ingress_port(fields.ingress_port) {}
};

}  // namespace mobius
