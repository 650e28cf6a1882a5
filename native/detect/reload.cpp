// Changes the detector's rules under its flows.
#include <functional>
#include <unordered_map>

#include "detect/detector.hpp"

namespace mobius::detect {
namespace {

constexpr RuleId kGone = UINT32_MAX;

// A pending match holds where its fast pattern was found, which another pattern cannot use.
bool can_inherit(const Rule& old, const Rule& rule) {
  const auto &before = old.fast_pattern, &after = rule.fast_pattern;
  if (!rule.on_stream || !before != !after) return false;
  return !before || before->literal.text() == after->literal.text();
}

std::vector<RuleId> renumber(const RuleSet& from, const RuleSet* to) {
  std::unordered_map<uint64_t, RuleId> ids;
  for (RuleId id = 0; to && id < to->rules.size(); ++id) ids[to->rules[id].signature.key()] = id;
  std::vector<RuleId> new_ids;
  for (const Rule& rule : from.rules) {
    const auto found = ids.find(rule.signature.key());
    const bool stays = found != ids.end() && can_inherit(rule, to->rules[found->second]);
    new_ids.push_back(stays ? found->second : kGone);
  }
  return new_ids;
}

}  // namespace

void Detector::set_rules(std::shared_ptr<const RuleSet> rules, bool is_inline) {
  if (const auto& old = evaluator_.rule_set()) {
    const std::vector<RuleId> new_ids = renumber(*old, rules.get());
    flows_.for_each([&](Flow& flow) { carry_over(flow, new_ids); });
  }
  inline_ = is_inline;
  evaluator_.set_rules(rules, is_inline);
  transaction_evaluator_.change_rules(is_inline);
  flows_.for_each([&](Flow& flow) {
    if (rules && !flow.flowbits.empty()) evaluator_.arm_followers(flow);
  });
}

void Detector::carry_over(Flow& flow, const std::vector<RuleId>& new_ids) {
  Streams* const streams = streams_of(flow);
  if (!streams || !streams->listener) return;
  const auto is_gone = [&](const PendingMatch& each) { return new_ids[each.rule] == kGone; };
  const auto renumber_pending = [&](std::vector<PendingMatch>& pending) {
    std::erase_if(pending, is_gone);
    for (PendingMatch& each : pending) {
      each.rule = new_ids[each.rule];
      each.awaited.tests = AwaitedTests::kAnyBytes;  // its tests may have changed
    }
    std::ranges::sort(pending, {}, &PendingMatch::rule);
  };
  for (const int sender : {0, 1}) {
    RuleStream& state = static_cast<RuleStreams&>(*streams->listener).sides[sender];
    // A rule that goes is decided on the bytes that it has had.
    if (std::ranges::any_of(state.pending, is_gone)) {
      const int64_t needed_from = streams->sides[sender].needed_from;
      std::vector<PendingMatch> staying;
      std::ranges::remove_copy_if(state.pending, std::back_inserter(staying), is_gone);
      std::erase_if(state.pending, std::not_fn(is_gone));
      if (state.awaits_pause()) pause({&flow, sender});
      state.pending = std::move(staying);
      streams->sides[sender].needed_from = needed_from;
    }
    renumber_pending(state.pending);
    if (state.second) renumber_pending(state.second->pending);
  }
}

}  // namespace mobius::detect
