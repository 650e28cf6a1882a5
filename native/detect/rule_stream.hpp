// What rules remember of a connection's streams.
#pragma once

#include "detect/matcher.hpp"
#include "stream/stream.hpp"

namespace mobius::detect {

// A rule whose fast pattern was found, and that bytes still to come may decide.
struct PendingMatch {
  RuleId rule;
  Cause cause;
  bool matches_so_far = false;
  bool overdue = false;          // it has not seen the latest bytes
  int64_t pattern_end = 0;       // of the first occurrence that counts; with none, where to start
  int64_t last_pattern_end = 0;  // or later
  int64_t evaluated_end = 0;
  AwaitedTests awaited{};  // in the stream's offsets
  PacketRef packet{};
};

// Other bytes for a place in the stream.
struct OverlapConflict {
  int64_t offset;
  std::vector<uint8_t> bytes;
  PacketRef packet;
};

// A receiver may have taken a later copy of some bytes, as it does when the first was damaged. Near
// a conflict, the stream is therefore read a second time, with the last bytes winning.
struct SecondReading {
  StreamBuffer bytes;
  std::vector<PendingMatch> pending;
  int64_t until = 0;
};

struct RuleStream {
  static constexpr int64_t kMostCredit = 32 << 20;

  std::vector<PendingMatch> pending;  // by rule
  // By the signature's key, where the stream ended when each rule last matched. It keeps bytes that
  // are read again from alerting again.
  std::vector<std::pair<uint64_t, int64_t>> matched;
  std::vector<OverlapConflict> conflicts;  // that the stream has yet to reach
  std::unique_ptr<SecondReading> second;
  int64_t credit = kMostCredit;  // work that it may still cause; its packets earn more

  bool awaits_pause() const {
    const auto waits = [](const PendingMatch& each) { return each.matches_so_far || each.overdue; };
    return std::ranges::any_of(pending, waits) ||
           (second && std::ranges::any_of(second->pending, waits));
  }
  size_t memory() const {
    size_t memory =
        pending.capacity() * sizeof(PendingMatch) + matched.capacity() * sizeof matched[0];
    for (const OverlapConflict& conflict : conflicts)
      memory += sizeof conflict + conflict.bytes.size();
    if (!second) return memory;
    return memory + sizeof *second + second->bytes.memory() +
           second->pending.capacity() * sizeof(PendingMatch);
  }
};

struct RuleStreams final : ListenerState {
  std::array<RuleStream, 2> sides;

  size_t memory() const override {
    constexpr size_t kAllocatorOverhead = 96;  // for the flow's buffers as a whole
    return sizeof *this + kAllocatorOverhead + sides[0].memory() + sides[1].memory();
  }
  bool is_awaiting() const override {
    return !sides[0].pending.empty() || !sides[1].pending.empty();
  }
  bool wants_timer() const override { return sides[0].awaits_pause() || sides[1].awaits_pause(); }
};

}  // namespace mobius::detect
