// Compiled rules. They never change, so all workers share them.
#pragma once

#include "detect/rule_index.hpp"

namespace mobius::detect {

struct RuleSet {
  // `rules` are in the order of evaluation.
  explicit RuleSet(std::vector<Rule> in_order) : rules(std::move(in_order)), index(rules) {
    for (RuleId id = 0; id < rules.size(); ++id) {
      if (!rules[id].has_trigger) followers.push_back(id);
    }
  }

  const std::vector<Rule> rules;
  const RuleIndex index;
  std::vector<RuleId> followers;  // the rules with no trigger
};

}  // namespace mobius::detect
