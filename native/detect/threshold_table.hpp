// Counts matches over all flows, for threshold, detection_filter and rate_filter.
#pragma once

#include "common/shared_table.hpp"
#include "detect/alert.hpp"

namespace mobius::detect {

// Any thread may call it. Entries name rules by gid and sid, so they outlast a reload.
class ThresholdTable {
 public:
  // Marks the alert as suppressed or gives it another action. False if the match does not count.
  bool apply(Alert& alert);
  uint64_t evicted() const { return counts_.evicted(); }
  SharedMemory& memory() { return counts_.memory(); }

 private:
  struct Key {
    std::array<Address, 2> addresses{};
    uint64_t signature = 0;
    uint64_t ip_version = 0;
  };
  struct Count {
    uint64_t since_ns = 0, matches = 0;
    std::optional<uint64_t> changed_at{};  // in seconds, while a rate filter has changed the action
  };

  static Key key_of(const Alert& alert, Track track);
  static bool passes(const Threshold& threshold, Count& count, Alert& alert);
  static void filter_rate(const RateFilter& filter, Count& count, Alert& alert);

  SharedTable<Key, Count> counts_{1 << 18};
};

}  // namespace mobius::detect
