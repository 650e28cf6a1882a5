#include "detect/stream_matcher.hpp"

#include <bit>

namespace mobius::detect {

bool is_woken(const PendingMatch& pending, const Rule& rule, const StreamBuffer& seen,
              int64_t fresh, MatchCosts& costs) {
  if (pending.overdue || pending.matches_so_far || pending.awaited.tests & AwaitedTests::kAnyBytes)
    return true;
  const int64_t stop = std::min(seen.end(), pending.awaited.until) - seen.begin();
  for (uint64_t tests = pending.awaited.tests; tests; tests &= tests - 1) {
    const Literal& literal = rule.tests[std::countr_zero(tests)].literal;
    const int64_t start = std::max<int64_t>(0, fresh - seen.begin() - literal.size() + 1);
    if (literal.find(seen.from(seen.begin()).data(), start, stop, costs.work) != Literal::kAbsent) {
      return true;
    }
  }
  return false;
}

StreamMatch match_stream(const PendingMatch& pending, const Rule& rule, const StreamBuffer& seen,
                         int64_t fresh, int64_t credit, MatchCosts& costs) {
  const Extent& extent = rule.extent;
  const int64_t lead = rule.fast_pattern ? extent.lead.value_or(kLookBack) : 0;
  const int64_t earliest = std::max(seen.begin(), pending.pattern_end - lead);
  const int64_t content_end = rule.fast_pattern ? pending.pattern_end + rule.fast_pattern->tail : 0;
  StreamMatch result;
  if (content_end > seen.end()) {
    result.awaited = {AwaitedTests::kAnyBytes, content_end};
    return result;
  }

  const auto matches_from = [&](int64_t origin) {
    Matcher matcher(rule.tests, seen.from(origin), costs,
                    rule.fast_pattern ? rule.fast_pattern->test : Matcher::kNoPattern,
                    content_end - origin);
    Match match = matcher.run();
    if (match == Match::kSoFar && rule.on_segments && origin == fresh) match = Match::kYes;
    result.match = std::max(result.match, match);
    result.first_read = std::min(result.first_read, origin);
    if (const AwaitedTests awaited = matcher.awaited(); awaited.tests) {
      result.awaited.tests |= awaited.tests;
      result.awaited.until = std::max(result.awaited.until, origin + awaited.until);
    }
    return match == Match::kYes;
  };

  if (extent.anchored) {
    // A rule that names no position is not meant for each segment, only for each message.
    const auto starts = seen.starts_from(earliest);
    const uint64_t limit = costs.work + std::max<int64_t>(credit, 0);
    for (auto start = starts.rbegin(); start != starts.rend(); ++start) {
      if (start->offset >= pending.last_pattern_end) continue;
      if (extent.excludes && !rule.on_segments && start->offset != start->message) continue;
      if (matches_from(start->offset)) break;
      if (costs.work > limit && std::next(start) != starts.rend()) {
        const bool found = start->message >= earliest && matches_from(start->message);
        costs.retry_limit_hits += !found;
        break;
      }
    }
  } else if (!matches_from(earliest) && extent.excludes) {
    const int64_t latest = rule.fast_pattern ? pending.last_pattern_end - 1 : fresh;
    const int64_t message = std::max(seen.message_at(latest), fresh - kMessageBytes);
    if (message > earliest) matches_from(message);
  }
  // The latest occurrence of a cut pattern may still lack the rest of its content.
  if (rule.fast_pattern && rule.fast_pattern->tail &&
      pending.last_pattern_end + rule.fast_pattern->tail > seen.end()) {
    result.awaited.tests |= rule.fast_pattern->test < 63 ? uint64_t{1} << rule.fast_pattern->test
                                                         : AwaitedTests::kAnyBytes;
    result.awaited.until =
        std::max(result.awaited.until, pending.last_pattern_end + rule.fast_pattern->tail);
  }
  result.awaited.until = std::min(result.awaited.until, pending.last_pattern_end + extent.reach);
  return result;
}

}  // namespace mobius::detect
