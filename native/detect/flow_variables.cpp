#include "detect/flow_variables.hpp"

namespace mobius::detect {
namespace {

uint32_t* find_flowint(const Flow& flow, uint32_t name) {
  if (!flow.flowints) return nullptr;
  const auto found = std::ranges::find(*flow.flowints, name, [](auto& each) { return each.first; });
  return found == flow.flowints->end() ? nullptr : &found->second;
}

uint32_t operand_of(const Flowint& step, const Flow& flow) {
  if (!step.operand.is_variable) return step.operand.value;
  const uint32_t* const other = find_flowint(flow, step.operand.value);
  return other ? *other : 0;
}

bool holds(const Flowint& test, const Flow& flow) {
  using enum FlowintCommand;
  const uint32_t* const value = find_flowint(flow, test.name);
  if (!value || test.command == kIsset || test.command == kNotset)
    return test.command == (value ? kIsset : kNotset);
  const auto order = *value <=> operand_of(test, flow);
  const bool results[] = {order == 0, order != 0, order < 0, order <= 0, order > 0, order >= 0};
  return results[int(test.command) - int(kEqual)];
}

}  // namespace

bool flowbits_allow(const Rule& rule, const Flow* flow) {
  for (const Flowbit& bit : rule.flowbits) {
    if (!bit.is_test()) continue;
    const auto is_as_asked = [&](uint32_t name) {
      return (std::ranges::count(flow->flowbits, name) > 0) ==
             (bit.command == FlowbitCommand::kIsset);
    };
    if (!flow || std::ranges::none_of(bit.names, is_as_asked)) return false;
  }
  return true;
}

bool variables_allow(const Rule& rule, const Flow* flow) {
  return flowbits_allow(rule, flow) && std::ranges::all_of(rule.flowints, [&](const Flowint& step) {
           return flow && (!step.is_test() || holds(step, *flow));
         });
}

bool tests_absence(const Rule& rule) {
  return std::ranges::count(rule.flowbits, FlowbitCommand::kIsnotset, &Flowbit::command) ||
         std::ranges::any_of(rule.flowints, &Flowint::is_test);
}

bool write_variables(const Rule& rule, Flow& flow) {
  for (const Flowint& step : rule.flowints) {
    if (step.is_test()) continue;
    const uint32_t operand = operand_of(step, flow);
    if (!flow.flowints) flow.flowints = std::make_unique<decltype(flow.flowints)::element_type>();
    uint32_t* value = find_flowint(flow, step.name);
    if (!value) value = &flow.flowints->emplace_back(step.name, 0).second;
    *value = step.command == FlowintCommand::kSet   ? operand
             : step.command == FlowintCommand::kAdd ? *value + operand
                                                    : *value - operand;
  }
  bool changed = false;
  for (const Flowbit& bit : rule.flowbits) {
    if (bit.is_test()) continue;
    const bool was_set = std::erase(flow.flowbits, bit.names[0]);
    const bool is_set =
        bit.command == FlowbitCommand::kToggle ? !was_set : bit.command == FlowbitCommand::kSet;
    if (is_set) flow.flowbits.push_back(bit.names[0]);
    changed |= is_set != was_set;
  }
  return changed;
}

}  // namespace mobius::detect
