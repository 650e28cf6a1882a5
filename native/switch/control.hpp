// P4Runtime's Write and Read for tables and counters.
#pragma once

#include "entities.hpp"
#include "pipeline.hpp"

namespace mobius::embedded {

class Writer {
 public:
  // A writer of the program's own entries may fill constant and hidden tables.
  Writer(Pipeline& pipeline, bool for_program) : pipeline_(pipeline), for_program_(for_program) {}

  // Applies an Update, or throws a Refusal and changes nothing. False if it is of another entity.
  bool apply(Wire update);

 private:
  void write_entry(uint64_t type, const TableEntryMessage& message);
  void write_default(Table& table, const TableEntryMessage& message);
  void write_direct_counter(Wire entry);

  Pipeline& pipeline_;
  const bool for_program_;
  Match match_;  // these two keep their memory from one update to the next
  Entry entry_;
};

// Serialized ReadResponses for a TableEntry, CounterEntry or DirectCounterEntry in an Entity.
std::vector<std::string> read_entity(Pipeline& pipeline, Wire entity);

}  // namespace mobius::embedded
