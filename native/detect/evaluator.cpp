#include "detect/evaluator.hpp"

#include "detect/flow_variables.hpp"

namespace mobius::detect {
namespace {

// Data that came before the end of the handshake, or before its protocol was recognised, is judged
// again after that, up to this much.
constexpr int64_t kMostBeforeHandshake = 64 << 10;

bool is_on_path(const Rule& rule, const PacketContext& context) {
  return (context.app_protocol == app::kUndecided || rule.is_for(context.app_protocol)) &&
         std::ranges::any_of(rule.scopes, [&](const Scope& s) { return context.is_on_path(s); });
}

auto place_of(const Rule& rule, RuleStream& stream) {
  return std::ranges::lower_bound(stream.matched, std::pair(rule.signature.key(), INT64_MIN));
}

// Where the stream ended when the rule last matched it.
std::optional<int64_t> last_match(const Rule& rule, RuleStream& stream) {
  const auto found = place_of(rule, stream);
  if (found == stream.matched.end() || found->first != rule.signature.key()) return {};
  return found->second;
}

}  // namespace

void Evaluator::set_rules(std::shared_ptr<const RuleSet> rules, bool is_inline) {
  set_ = std::move(rules);
  inline_ = is_inline;
  applies_host_bits_ = set_ && set_->acts_on_host_bits(is_inline);
  scratch_ = {};
  if (set_) set_->index.fit(scratch_);
  if (set_) set_->transactions.fit(scratch_);
  profile_.assign(set_ ? set_->rules.size() : 0, {});
}

void Evaluator::add_counts(Counts& counts) const {
  mobius::add_counts(counts, costs_);
  mobius::add_counts(counts, stats_);
}

bool Evaluator::evaluate(const Inspection& inspection) {
  const Reading* const reading = inspection.reading;
  const bool has_cause = inspection.arrival.cause != Cause::kNone;
  candidates_.clear();
  old_pending_.clear();
  if (has_cause) gather(inspection);
  if (reading) {
    old_pending_.assign(reading->pending.begin(), reading->pending.end());
    reading->pending.clear();
  }
  if (candidates_.empty() && old_pending_.empty()) return has_cause;
  const MatchCosts before = costs_;

  // Both lists are in the order of evaluation, in which flowbits are set before they are tested.
  auto candidate = candidates_.begin();
  auto pending = old_pending_.begin();
  while (candidate != candidates_.end() || pending != old_pending_.end()) {
    const RuleId id = std::min(candidate != candidates_.end() ? *candidate : UINT32_MAX,
                               pending != old_pending_.end() ? pending->rule : UINT32_MAX);
    const bool is_candidate = candidate != candidates_.end() && *candidate == id;
    const PendingMatch* old =
        pending != old_pending_.end() && pending->rule == id ? &*pending++ : nullptr;
    candidate += is_candidate;
    const Rule& tried = rule(id);
    charge(id, [&] {
      if (tried.on_stream && reading) {
        try_on_stream(id, inspection, is_candidate, old);
      } else if (inspection.has_packet && (!tried.on_stream || inspection.alone ||
                                           (tried.on_segments && inspection.was_overruled))) {
        try_on_packet(id, inspection);
      }
    });
  }
  count_limit_hits(before, reading ? reading->bytes.end() - inspection.fresh
                                   : inspection.context.payload.size());
  return true;
}

void Evaluator::count_limit_hits(const MatchCosts& before, size_t bytes) {
  const auto hits = [](const MatchCosts& costs) {
    return costs.pcre_limit_hits + costs.retry_limit_hits + costs.dataset_limit_hits;
  };
  if (hits(costs_) != hits(before)) losses_.add(Loss::kLimit, bytes);
}

void Evaluator::gather(const Inspection& inspection) {
  const RuleIndex& index = set_->index;
  index.find_by_header(inspection.context, candidates_);
  if (const Reading* reading = inspection.reading) {
    const StreamBuffer& bytes = reading->bytes;
    index.find_by_pattern(bytes.from(std::max(bytes.begin(), inspection.fresh - HISTORY_BYTES)),
                          scratch_, candidates_);
    count_evaluated(*reading, inspection.fresh, bytes.end());
  } else if (inspection.reads_payload) {
    index.find_by_pattern(inspection.context.payload, scratch_, candidates_);
    stats_.evaluated_bytes += inspection.context.payload.size();
  }
  std::erase_if(candidates_, [&](RuleId id) { return !is_on_path(rule(id), inspection.context); });
  std::ranges::sort(candidates_);
  candidates_.erase(std::unique(candidates_.begin(), candidates_.end()), candidates_.end());
}

// Each byte of a stream counts once, however many rules read it.
void Evaluator::count_evaluated(const Reading& reading, int64_t from, int64_t to) {
  if (!reading.is_second) stats_.evaluated_bytes += reading.bytes.mark_read(from, to);
}

bool Evaluator::header_allows(const Rule& rule, const PacketContext& context,
                              bool in_stream) const {
  return std::ranges::any_of(rule.scopes,
                             [&](const Scope& s) { return context.is_in(s, in_stream); }) &&
         std::ranges::all_of(rule.field_tests,
                             [&](auto& test) { return context.passes(test, in_stream); });
}

bool Evaluator::conditions_hold(const Rule& rule, const Inspection& inspection,
                                bool in_stream) const {
  return rule.is_for(inspection.context.app_protocol) &&
         header_allows(rule, inspection.context, in_stream) &&
         variables_allow(rule, inspection.place.flow);
}

Match Evaluator::match_unparsed(const Rule& rule, const PacketContext& context, Bytes payload) {
  for (const auto& [buffer, tests] : rule.header_tests) {
    const Bytes header = context.header(buffer);
    if (header.empty() || Matcher(tests, header, costs_).run() == Match::kNo) return Match::kNo;
  }
  return Matcher(rule.tests, payload, costs_).run();
}

void Evaluator::try_on_packet(RuleId id, const Inspection& inspection) {
  const Rule& tried = rule(id);
  const Bytes payload = inspection.context.payload;
  const auto [flow, sender] = inspection.place;
  if (!tried.tests.empty() && (!inspection.reads_payload || payload.empty())) return;
  if (tried.once_per_direction && flow && flow->sides[sender].addresses_tried) return;
  if (tried.once_per_protocol && (!flow || flow->sides[sender].protocol_tried || payload.empty()))
    return;
  if (!conditions_hold(tried, inspection, false)) return;
  if (const auto& fast = tried.fast_pattern) {
    const int64_t stop = std::min<int64_t>(payload.size(), fast->depth.value_or(INT64_MAX));
    if (fast->literal.find(payload.data(), 0, stop, costs_.work) == Literal::kAbsent) return;
  }
  ++profile_[id].hits;
  if (match_unparsed(tried, inspection.context, payload) == Match::kNo) return;
  record({id, inspection.arrival.cause, inspection.arrival.packet, false}, inspection);
}

void Evaluator::try_on_stream(RuleId id, const Inspection& inspection, bool is_candidate,
                              const PendingMatch* old) {
  const Rule& tried = rule(id);
  const Reading& reading = *inspection.reading;
  const int64_t end = reading.bytes.end();
  PendingMatch pending = old ? *old : PendingMatch{id, inspection.arrival.cause};
  const bool has_pattern = is_candidate && note_pattern(tried, inspection, pending, !old);
  if (!has_pattern && !old) return;
  profile_[id].hits += has_pattern;

  bool is_due = has_pattern || pending.overdue;
  if (!is_due && inspection.fresh < end) {
    const uint64_t work_before = costs_.work;
    is_due = is_woken(pending, tried, reading.bytes, inspection.fresh, costs_);
    reading.stream.credit -= costs_.work - work_before;
    count_evaluated(reading, inspection.fresh, std::min(end, pending.awaited.until));
  }
  if (is_due) {
    if (inspection.fresh < end && (has_pattern || !pending.matches_so_far)) {
      pending.packet = inspection.arrival.packet;
    }
    decide(tried, inspection, pending);
  } else if (pending.matches_so_far && inspection.paused) {
    record({id, pending.cause, pending.packet, true}, inspection);
  } else if (pending.matches_so_far || pending.awaited.until > end) {
    reading.pending.push_back(pending);
  }
}

// Looks for the rule's fast pattern in the new bytes.
bool Evaluator::note_pattern(const Rule& rule, const Inspection& inspection, PendingMatch& pending,
                             bool is_new) {
  const StreamBuffer& bytes = inspection.reading->bytes;
  const int64_t fresh = inspection.fresh;
  if (inspection.arrival.replayed && last_match(rule, inspection.reading->stream)) return false;
  int64_t pattern_end = fresh;
  if (const auto& fast = rule.fast_pattern) {
    const int64_t start = std::max(bytes.begin(), fresh - fast->literal.size() + 1);
    const int64_t stop =
        std::min(bytes.end(), fresh + fast->depth.value_or(AwaitedTests::kUnbounded));
    pattern_end = fast->literal.find(bytes.from(start).data(), 0, stop - start, costs_.work);
    if (pattern_end == Literal::kAbsent) return false;
    pattern_end += start;
  }
  if (is_new) {
    pending.pattern_end = pattern_end;
    pending.evaluated_end = fresh;
  } else {
    const int64_t reach = rule.fast_pattern ? rule.extent.reach : kMessageBytes;
    const int64_t decided = pending.overdue ? pending.evaluated_end : fresh;
    pending.pattern_end = std::max(pending.pattern_end, decided - reach);
  }
  pending.last_pattern_end = bytes.end();
  return true;
}

void Evaluator::decide(const Rule& rule, const Inspection& inspection, PendingMatch pending) {
  const Reading& reading = *inspection.reading;
  int64_t& credit = reading.stream.credit;
  const int64_t end = reading.bytes.end();
  if (!conditions_hold(rule, inspection, true)) {
    const PacketContext& context = inspection.context;
    const bool awaits_protocol =
        context.app_protocol == app::kUndecided && !rule.is_for(app::kUndecided);
    pending.overdue = (!context.established || awaits_protocol) && end <= kMostBeforeHandshake;
    pending.matches_so_far = false;
    if (pending.overdue) reading.pending.push_back(pending);
    return;
  }
  // A costly stream is evaluated less often, on more bytes at once.
  pending.overdue =
      credit < 0 && !inline_ && !inspection.paused && end - pending.evaluated_end < kMessageBytes;
  if (pending.overdue) {
    ++stats_.postponed;
    return reading.pending.push_back(pending);
  }
  const uint64_t work_before = costs_.work;
  const StreamMatch result =
      match_stream(pending, rule, reading.bytes, inspection.fresh, credit / 2, costs_);
  credit -= costs_.work - work_before;
  pending.evaluated_end = end;
  count_evaluated(reading, result.first_read, end);

  const bool cannot_wait = inline_ || inspection.paused ||
                           (pending.matches_so_far && end - pending.pattern_end > kMessageBytes);
  if (result.match == Match::kYes || (result.match == Match::kSoFar && cannot_wait)) {
    return record({pending.rule, pending.cause, pending.packet, true}, inspection);
  }
  pending.matches_so_far = result.match == Match::kSoFar;
  pending.awaited = result.awaited;
  if (pending.matches_so_far || pending.awaited.until > end) reading.pending.push_back(pending);
}

void Evaluator::record(const RuleMatch& match, const Inspection& inspection) {
  const Rule& matched = rule(match.rule);
  if (match.in_stream) {
    const Reading& reading = *inspection.reading;
    const std::optional<int64_t> before = last_match(matched, reading.stream);
    if (reading.is_second && before >= inspection.fresh) return;
    auto place = place_of(matched, reading.stream);
    if (!before) place = reading.stream.matched.emplace(place, matched.signature.key(), 0);
    place->second = reading.bytes.end();
  }
  note_match(match, inspection.context, inspection.place.flow);
}

void Evaluator::note_match(RuleMatch match, const PacketContext& context, Flow* flow) {
  const Rule& matched = rule(match.rule);
  if (applies_host_bits_ &&
      !host_bits_.apply(matched, Endpoints(context.packet), match.packet.time_ns))
    return;
  matches.push_back(std::move(match));
  state_version_ += !matched.flowbits.empty() || !matched.flowints.empty();
  if (flow && write_variables(matched, *flow)) arm_followers(*flow);
}

void Evaluator::arm_followers(Flow& flow) const {
  for (const int sender : {0, 1}) {
    const Packet packet = packet_of(flow.key, sender);
    const PacketContext context(packet, {&flow, sender});
    flow.sides[sender].follows_flowbit = std::ranges::any_of(set_->followers, [&](RuleId id) {
      return flowbits_allow(rule(id), &flow) && is_on_path(rule(id), context);
    });
  }
}

}  // namespace mobius::detect
