// What the switch and a translated program know of each other.
#pragma once

#include <cstddef>
#include <cstdint>

#include "meter.hpp"

namespace mobius::embedded {

// Keys, action data and wide values are arrays of words, least significant first.
using Word = uint64_t;

constexpr uint32_t kDropPort = 511;
constexpr uint16_t kCloneRequested = 0x8000;
// Every byte buffer has this many spare bytes at its end, so a load may be wider than its field.
constexpr size_t kSlack = 32;

enum InstanceType : uint32_t {
  kNormal = 0,
  kIngressClone = 1,
  kEgressClone = 2,
  kRecirculated = 4,
  kReplicated = 5,
  kResubmitted = 6,
};

// The part of standard_metadata that the switch itself reads or writes.
struct Standard {
  uint64_t ingress_global_timestamp, egress_global_timestamp;
  uint32_t instance_type, packet_length, enq_timestamp, parser_error;
  uint16_t ingress_port, egress_spec, egress_port, mcast_grp, egress_rid;
  uint8_t priority, checksum_error;
};

// What a pass has asked for. Zero is "nothing"; most are the IDs of field lists.
struct Requests {
  uint16_t resubmit, recirculate, digest, clone_session, clone_list;
  uint32_t truncate;  // one more than the length
};

// The head of a program's state for one packet. Its headers follow, and then its metadata.
struct Packet {
  // Starts with zeros, which a header that was never extracted points at.
  uint8_t* bytes;
  uint32_t start, cursor, end;  // offsets in `bytes`; the parser has consumed up to `cursor`
  uint32_t length;              // egress's packet_length: follows setValid() and setInvalid()
  Standard standard;
  Requests requests;
};

struct Counter {
  uint64_t packets, bytes;
};

// What an entry keeps beside its action, in a table that has any of it.
struct Direct {
  Counter counter;
  Meter meter;
  uint64_t last_hit_ns;  // 0 until the entry's timer starts
};

// A table is a hash of *groups*: the entries that have the same exact fields. lookup.hpp has more.
struct TableView {
  const Word* slots;
  const Word* by_small_key;  // the first words of the slots again, for keys below `small_keys`
  const Word* default_record;
  uint32_t shift, mask, groups, small_keys;
};

// A Bloom filter of the first bytes of a sweep's prefixes; sift.hpp has more.
struct Filter {
  const uint32_t* cells;
  uint32_t cell_factor, cell_shift, bit_factor;
};

// For up to three first bytes of a few prefixes: which of eight buckets each nibble allows.
struct NibbleFilter {
  static constexpr size_t kBytes = 3, kBuckets = 8;
  uint8_t high[kBytes][16], low[kBytes][16];
};

// The positions of a window that a filter has let through.
struct Openings {
  Word by_long;  // these have a second filter to pass
  Word others;
};

struct Hit {
  size_t lane;
  const Word* record;
};

// Whether an entry of a sweep may do anything. The context is the exact word, and then values that
// the program will not change while it uses the answer.
using Guard = bool (*)(const Word* context, const Word* record);

// A sweep as it is in one context.
class SweepView {
 public:
  // Applies the tables at the `open` positions of a window, and lists those with work to do.
  virtual size_t apply(Openings open, const void* window, Hit* hits) const = 0;

  Word busy_defaults = 0;                 // positions at which even a miss has an action to run
  Filter long_grams{}, short_grams{};     // with no cells if there is no such prefix
  const NibbleFilter* nibbles = nullptr;  // a quicker stand-in for `short_grams`

 protected:
  ~SweepView() = default;
};

class Runtime {
 public:
  // Indexes a group that has changed since it was last searched.
  virtual const Word* build(const TableView& table, const Word* exact) = 0;
  // The view lasts until the next write.
  virtual const SweepView& aim(size_t sweep, const Word* context, size_t words, Guard guard) = 0;
  virtual void clone_from_ingress(const Packet& packet) = 0;
  virtual void digest(uint32_t list, const Word* values, size_t words) = 0;
  virtual Word random(Word low, Word high) = 0;
  // The record of an indirect entry's member, or null if its group has none to offer.
  virtual const Word* choose(const Direct& entry, Word hash) = 0;
  virtual void log(uint32_t message, const Word* values, size_t words) = 0;
  // Drops the packet that came in, with its copies. The program returns at once.
  virtual void fail_assertion() = 0;

  const TableView* tables = nullptr;
  uint8_t* memory = nullptr;  // registers, and indexed counters and meters
  int64_t budget = 0;         // of passes and loop turns for the packet that came in
  uint64_t time_ns = 0;

 protected:
  ~Runtime() = default;
};

struct Program {
  size_t state_bytes;         // of the Packet, the headers and the metadata
  size_t header_state_bytes;  // of the headers alone
  size_t header_bytes;        // no header is longer, nor is all that the deparser emits
  void (*parse)(Runtime&, Packet&);
  // Parses, applies the ingress, and does so again for each resubmit.
  void (*ingress)(Runtime&, Packet&);
  void (*egress)(Runtime&, Packet&);
  uint8_t* (*deparse)(Runtime&, Packet&, uint8_t* headers);  // gives their end
  // Clears all metadata but the members of a field list.
  void (*keep)(Packet&, uint32_t list);
};

// Starts a pass over the bytes from `start`, once the program has dealt with the metadata.
inline void restart(Packet& packet, InstanceType type) {
  packet.requests = {};
  packet.standard.instance_type = type;
  packet.standard.packet_length = packet.length = packet.end - packet.start;
}

}  // namespace mobius::embedded
