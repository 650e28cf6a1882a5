// P4Runtime's Write and Read for registers, and indexed counters and meters.
#pragma once

#include "entities.hpp"
#include "pipeline.hpp"

namespace mobius::embedded {

// `kind` is the entry's number in Entity.
void write_array(Pipeline& pipeline, uint32_t kind, Wire entry);
void read_array(Pipeline& pipeline, uint32_t kind, Wire entry, Responses& responses);

}  // namespace mobius::embedded
