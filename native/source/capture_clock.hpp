// The time that timeouts follow in a capture. It never steps back, and ignores a stray timestamp.
#pragma once

#include <algorithm>
#include <optional>

#include "common/bytes.hpp"

namespace mobius {

class CaptureClock {
 public:
  // Whether only the packet after it can tell if this timestamp is to be believed.
  bool is_jump(uint64_t time_ns) const { return distance(time_ns, believed_ns_) > kSecond; }

  uint64_t advance(uint64_t time_ns, std::optional<uint64_t> next_ns = {}) {
    time_ns = std::min(time_ns, kLatest);
    if (!is_jump(time_ns)) {
      if (time_ns > believed_ns_) step_to(time_ns);
    } else if (!next_ns || !has_started_ || confirms(*next_ns, time_ns)) {
      step_to(time_ns);
    }
    has_started_ = true;
    return now_ns_;
  }

 private:
  static constexpr uint64_t kLatest = uint64_t{1} << 62;

  static uint64_t distance(uint64_t a, uint64_t b) { return a > b ? a - b : b - a; }

  bool confirms(uint64_t next_ns, uint64_t time_ns) const {
    return distance(next_ns, time_ns) < distance(next_ns, believed_ns_);
  }

  // After a step back the clock runs on from where it was. A jump then first makes up for that
  // step, so that two taps whose clocks differ do not drive it ahead by turns.
  void step_to(uint64_t time_ns) {
    if (time_ns >= believed_ns_) {
      now_ns_ = is_jump(time_ns) && now_ns_ > believed_ns_ ? std::max(now_ns_, time_ns)
                                                           : now_ns_ + (time_ns - believed_ns_);
    }
    believed_ns_ = time_ns;
  }

  uint64_t now_ns_ = 0, believed_ns_ = 0;
  bool has_started_ = false;
};

}  // namespace mobius
