// Runs a rule on a stream, which has neither a fixed start nor, yet, an end.
//
// A rule that counts from the start of its buffer is tried from each segment's start. A rule that
// lacks bytes, or that matches only because none follow, is kept as a pending match.
#pragma once

#include "detect/rule_stream.hpp"

namespace mobius::detect {

// What is left of a message to wait for, or to look back on, when a rule says "not".
constexpr int64_t kMessageBytes = 2048;

// Whether the bytes from `fresh` on could decide the match.
bool is_woken(const PendingMatch& pending, const Rule& rule, const StreamBuffer& seen,
              int64_t fresh, MatchCosts& costs);

struct StreamMatch {
  Match match = Match::kNo;
  AwaitedTests awaited;
  int64_t first_read = INT64_MAX;
};

// `fresh` is where the latest segment starts. `credit` is the work that it may spend on trying an
// anchored rule from further starts than that and the message's.
StreamMatch match_stream(const PendingMatch& pending, const Rule& rule, const StreamBuffer& seen,
                         int64_t fresh, int64_t credit, MatchCosts& costs);

}  // namespace mobius::detect
