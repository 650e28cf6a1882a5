// What reassembly hands over: a connection's bytes, in order, as they alternated between its ends.
#pragma once

#include <vector>

#include "flow/flow_table.hpp"

namespace mobius {

// Bytes from one end. `side` is that end's index in the flow's key.
struct SubBlock {
  int64_t offset;
  uint64_t gap;  // how many bytes just before `offset` were given up
  uint32_t length;
  uint8_t side;
};

// A segment whose bytes differed from the first ones for its position.
struct Conflict {
  int64_t offset;
  uint32_t length;
  uint8_t side;
};

struct Block {
  uint64_t connection = 0;
  FlowKey key;
  std::array<uint16_t, 2> first_vlans{};  // the outer tag of each side's first packet, or 0
  uint8_t client = 0;                     // a side
  bool handshake = false;
  uint16_t ingress_port = 0;
  uint64_t time_ns = 0, clock_ns = 0;  // of the connection's latest packet
  Ending reason = Ending::kFull;
  bool last = false;
  std::span<const SubBlock> parts;
  std::span<const Conflict> conflicts;
  Bytes bytes;  // of the parts, back to back
};

class BlockSink {
 public:
  virtual ~BlockSink() = default;
  // The block's spans last only for the call. What this throws, the worker throws at the end of
  // its batch, so that no connection is left half changed.
  virtual void take(const Block& block) = 0;
};

}  // namespace mobius
