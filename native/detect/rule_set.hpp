// Compiled rules. They never change, so all workers share them.
#pragma once

#include "common/event_settings.hpp"
#include "detect/rule_index.hpp"
#include "detect/transaction_index.hpp"

namespace mobius::detect {

struct RuleSet {
  // `rules` are in the order of evaluation. `cache` is a folder for their prefilters, or empty.
  RuleSet(std::vector<Rule> in_order, const std::string& cache)
      : rules(std::move(in_order)), index(rules, cache), transactions(rules, cache) {
    for (RuleId id = 0; id < rules.size(); ++id) {
      if (!rules[id].has_trigger && rules[id].parsed.empty()) followers.push_back(id);
    }
  }

  // Whether xbits must be tested as a rule matches, and cannot wait for the merger.
  bool acts_on_host_bits(bool is_inline) const {
    return std::ranges::any_of(rules,
                               [&](const Rule& rule) { return rule.acts_on_host_bits(is_inline); });
  }

  // Whether one flow's packets can change what happens to another's.
  bool joins_flows(bool is_inline) const {
    return has_changing_datasets || acts_on_host_bits(is_inline) ||
           std::ranges::any_of(rules,
                               [&](const Rule& rule) { return rule.acts_by_count(is_inline); });
  }

  // What came with the rules. Null `parsing` is that nothing is parsed.
  std::optional<app::Settings> parsing;
  EventSettings events;
  bool has_changing_datasets = false;
  bool is_timed = false;  // each rule's profile has its time

  const std::vector<Rule> rules;
  const RuleIndex index;
  const TransactionIndex transactions;
  std::vector<RuleId> followers;  // the rules on packets and streams that have no trigger
};

}  // namespace mobius::detect
