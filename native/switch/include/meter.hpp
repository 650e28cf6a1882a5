// The two-rate three-colour marker of RFC 2698, blind to earlier colours.
#pragma once

#include <cstdint>

namespace mobius::embedded {

struct Bucket {
  uint64_t rate, burst;  // tokens a second, and tokens
  __uint128_t spent;     // billionths of a token, so that no fraction is lost; 0 is a full bucket

  void refill(uint64_t elapsed_ns) {
    const __uint128_t earned = __uint128_t{elapsed_ns} * rate;
    spent = earned < spent ? spent - earned : 0;
  }

  bool take(uint64_t tokens) {
    constexpr __uint128_t kToken = 1'000'000'000;
    if (spent + tokens * kToken > burst * kToken) return false;
    spent += tokens * kToken;
    return true;
  }
};

// All zeros is a meter that marks every packet green.
struct Meter {
  enum Colour { kGreen, kYellow, kRed };

  Bucket committed, peak;
  uint64_t time_ns, is_configured;

  Colour mark(uint64_t now_ns, uint64_t tokens) {
    if (!is_configured) return kGreen;
    if (now_ns > time_ns) {
      committed.refill(now_ns - time_ns);
      peak.refill(now_ns - time_ns);
      time_ns = now_ns;
    }
    return !peak.take(tokens) ? kRed : committed.take(tokens) ? kGreen : kYellow;
  }
};
static_assert(sizeof(Meter) == 80, "symbols.py sets this much aside for each");

}  // namespace mobius::embedded
