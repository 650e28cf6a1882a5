// What a worker has made of one frame.
#pragma once

#include "detect/alert.hpp"

namespace mobius {

// Where a frame enters a worker's way.
enum class Entry {
  kSource,
  kListener,  // as a report, for the rules or the blocks
  kFlows,     // as a report that only plugins want: its flow is followed, for their verdicts
};

// The part of a verdict that is about the packet alone.
inline Verdict without_flow(Verdict verdict) {
  return verdict == Verdict::kDropFlow ? Verdict::kDrop
         : verdict == Verdict::kShunt  ? Verdict::kHandBack
                                       : verdict;
}

struct Outcome {
  Verdict verdict = Verdict::kPass;
  // These are of its innermost packet. The switch knows the flow of one layer only.
  bool is_known_to_switch = false;
  uint64_t connection = 0;  // 0 if it has no flow
  FlowKey flow;

  void add_layer(const Packet& packet, const Flow* its_flow, Verdict its_verdict, bool is_tracked) {
    is_known_to_switch = is_tracked && (its_flow || packet.has_transport);
    verdict = std::max(verdict, is_known_to_switch ? its_verdict : without_flow(its_verdict));
    connection = its_flow ? its_flow->connection : 0;
    if (its_flow) flow = its_flow->key;
  }
};

}  // namespace mobius
