// What rules note in a flow, and test there: flowbits and flowints.
#pragma once

#include "detect/rule.hpp"
#include "flow/flow.hpp"

namespace mobius::detect {

bool flowbits_allow(const Rule& rule, const Flow* flow);
// Its flowints too.
bool variables_allow(const Rule& rule, const Flow* flow);
// Whether a rule that matches later in the same message could keep this one from matching.
bool tests_absence(const Rule& rule);
// True if a flowbit changed.
bool write_variables(const Rule& rule, Flow& flow);

}  // namespace mobius::detect
