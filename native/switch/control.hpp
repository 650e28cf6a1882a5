// P4Runtime's Write and Read, for all but digests and replication. writes.cpp and reads.cpp have
// it.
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
  void write_entry(UpdateType type, const TableEntryMessage& message);
  void write_default(Table& table, const TableEntryMessage& message);
  void write_direct(uint32_t kind, Wire entity);
  void write_value_set(Wire entity);
  // The entry's direct resources as they will be once the message is applied.
  Resources updated(const Table& table, const TableEntryMessage& message, const Entry* old);

  Pipeline& pipeline_;
  const bool for_program_;
  Match match_;  // these two keep their memory from one update to the next
  Entry entry_;
};

// Adds what an Entity asks for, or throws a Refusal. False if it is of another entity.
bool read_entity(Pipeline& pipeline, Wire entity, Responses& responses);
// Serialized TableEntries that no packet has hit for their idle timeouts, which then start again.
std::vector<std::string> take_idle_entries(Pipeline& pipeline, uint64_t now_ns);

// What both halves use. Each throws a Refusal if there is no such thing.

inline Table& find_table(Pipeline& pipeline, uint32_t id, bool hidden_too = false) {
  Table* table = pipeline.find_table(id);
  require(table && (hidden_too || !table->layout().hidden), kNotFound, "no table has this ID");
  return *table;
}

inline Table& find_value_set(Pipeline& pipeline, uint32_t id) {
  Table* table = pipeline.find_table(id);
  require(table && table->layout().is_value_set, kNotFound, "no value set has this ID");
  return *table;
}

inline Profile& find_profile(Pipeline& pipeline, Word id) {
  const auto has_id = [&](const Profile& profile) { return id && profile.layout().id == id; };
  const auto profile = std::ranges::find_if(pipeline.profiles, has_id);
  require(profile != pipeline.profiles.end(), kNotFound, "no action profile has this ID");
  return *profile;
}

inline Entry& find_entry(Table& table, const Match& match) {
  Entry* entry = table.find(match);
  require(entry, kNotFound, "the table has no such entry");
  return *entry;
}

inline void require_no_key(const TableEntryMessage& message) {
  require(!message.has_match && !message.priority, kInvalidArgument,
          "a default entry has no key and no priority");
}

// `kind` is that of a DirectCounterEntry or a DirectMeterEntry.
inline bool has_direct(const TableLayout& layout, uint32_t kind) {
  return kind == tags::kDirectCounterEntry ? layout.counted : layout.metered;
}

inline void require_direct(const TableLayout& layout, uint32_t kind) {
  require(has_direct(layout, kind), kInvalidArgument, "the table has no such direct resource");
}

inline TableEntryMessage owner_of(Wire direct) {
  const auto wire = find_bytes(direct, tags::kOwner);
  require(wire.has_value(), kInvalidArgument, "a direct resource needs its table entry");
  require_no_colour_counters(find_bytes(direct, tags::kDirectColourCounters));
  return TableEntryMessage(*wire);
}

}  // namespace mobius::embedded
