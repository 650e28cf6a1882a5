// P4Runtime's Write and Read for indexed counters and registers.
#pragma once

#include "entities.hpp"
#include "pipeline.hpp"

namespace mobius::embedded {

// Both give false if the Entity is of another kind.
bool write_array(Pipeline& pipeline, bool is_modify, Wire entity);
bool read_array(Pipeline& pipeline, Wire entity, Responses& responses);

}  // namespace mobius::embedded
