#include "control.hpp"

#include "arrays.hpp"

namespace mobius::embedded {
namespace {

using protozero::pbf_writer;

enum : uint32_t { kUpdateType = 1, kUpdateEntity = 2 };
enum : uint64_t { kInsert = 1, kModify = 2, kDelete = 3 };

Table& find_table(Pipeline& pipeline, uint32_t id, bool hidden_too = false) {
  Table* table = pipeline.find_table(id);
  require(table && (hidden_too || !table->layout().hidden), kNotFound, "no table has this ID");
  return *table;
}

Entry& find_entry(Table& table, const Match& match) {
  Entry* entry = table.find(match);
  require(entry, kNotFound, "the table has no such entry");
  return *entry;
}

void require_counted(const Table& table) {
  require(table.layout().counted, kInvalidArgument, "the table has no direct counter");
}

void require_no_key(const TableEntryMessage& message) {
  require(!message.has_match && !message.priority, kInvalidArgument,
          "a default entry has no key and no priority");
}

TableEntryMessage counted_entry(Wire direct_counter) {
  const auto wire = find_bytes(direct_counter, tags::kCountedEntry);
  require(wire.has_value(), kInvalidArgument, "a direct counter needs its table entry");
  return TableEntryMessage(*wire);
}

class Reader {
 public:
  explicit Reader(Pipeline& pipeline) : pipeline_(pipeline) {}

  std::vector<std::string> read(Wire entity) {
    if (const auto entry = find_bytes(entity, tags::kTableEntry)) {
      read_entries(TableEntryMessage(*entry));
    } else if (const auto direct = find_bytes(entity, tags::kDirectCounterEntry)) {
      read_direct_counters(counted_entry(*direct));
    } else {
      read_array(pipeline_, entity, responses_);
    }
    return std::move(responses_.serialized);
  }

 private:
  // Visits the entries that a request names; a default entry has no match.
  template <typename Visit>
  void select(const TableEntryMessage& request, Visit visit) {
    require(request.table_id || !request.has_match, kInvalidArgument, "a key needs its table");
    if (request.table_id)
      return select_from(find_table(pipeline_, request.table_id), request, visit);
    for (Table& table : pipeline_.all_tables()) {
      if (!table.layout().hidden) select_from(table, request, visit);
    }
  }

  template <typename Visit>
  void select_from(Table& table, const TableEntryMessage& request, Visit visit) {
    if (request.is_default) {
      require_no_key(request);
      visit(table.layout(), nullptr, table.default_entry());
    } else if (request.has_match) {
      Match match;
      decode_match(table.layout(), request, match);
      visit(table.layout(), &match, find_entry(table, match));
    } else {
      for (const auto& [match, entry] : table.all()) {
        const bool wanted = !request.priority || match.back() == Word(request.priority);
        if (wanted && table.holds(entry)) visit(table.layout(), &match, entry);
      }
    }
  }

  static void encode_key(const TableLayout& layout, const Match* match, pbf_writer& message) {
    message.add_uint32(tags::kTableId, layout.id);
    if (match) encode_match(layout, *match, message);
    message.add_bool(tags::kIsDefault, !match);
  }

  void read_entries(const TableEntryMessage& request) {
    select(request, [&](const TableLayout& layout, const Match* match, const Entry& entry) {
      std::string bytes = entry.metadata;
      pbf_writer message(bytes);
      encode_key(layout, match, message);
      encode_action(layout, entry.record, message);
      message.add_bool(tags::kIsConst, match ? layout.const_entries : layout.const_default);
      if (request.counter_data && layout.counted) {
        encode_counter(entry.counter, tags::kCounterData, message);
      }
      responses_.add(tags::kTableEntry, bytes);
    });
  }

  void read_direct_counters(const TableEntryMessage& request) {
    if (request.table_id) require_counted(find_table(pipeline_, request.table_id));
    select(request, [&](const TableLayout& layout, const Match* match, const Entry& entry) {
      if (!layout.counted) return;
      std::string bytes;
      pbf_writer message(bytes);
      {
        pbf_writer key(message, tags::kCountedEntry);
        encode_key(layout, match, key);
      }
      encode_counter(entry.counter, tags::kDirectData, message);
      responses_.add(tags::kDirectCounterEntry, bytes);
    });
  }

  Pipeline& pipeline_;
  Responses responses_;
};

}  // namespace

bool Writer::apply(Wire update) {
  const uint64_t type = find_number(update, kUpdateType);
  require(type >= kInsert && type <= kDelete, kInvalidArgument, "an update needs a type");
  const Wire entity = find_bytes(update, kUpdateEntity).value_or(Wire{});
  if (const auto entry = find_bytes(entity, tags::kTableEntry)) {
    write_entry(type, TableEntryMessage(*entry));
    return true;
  }
  const auto direct = find_bytes(entity, tags::kDirectCounterEntry);
  if (!direct) return write_array(pipeline_, type == kModify, entity);
  require(type == kModify, kInvalidArgument, "a counter can only be modified");
  write_direct_counter(*direct);
  return true;
}

void Writer::write_entry(uint64_t type, const TableEntryMessage& message) {
  Table& table = find_table(pipeline_, message.table_id, for_program_);
  const TableLayout& layout = table.layout();
  if (type != kDelete) {
    require(!message.has_foreign_part, kInvalidArgument,
            "meters, idle timeouts and is_const cannot be written");
    if (message.counter_data) require_counted(table);
  }
  entry_.metadata = message.metadata;
  entry_.counter = decode_counter(message.counter_data.value_or(Wire{}));
  if (message.is_default) {
    require(type == kModify, kInvalidArgument, "a default entry can only be modified");
    return write_default(table, message);
  }
  require(for_program_ || !layout.const_entries, kPermissionDenied, "the table is constant");
  decode_match(layout, message, match_);
  if (type == kDelete) {
    find_entry(table, match_);
    return table.erase(match_);
  }
  if (message.action) decode_action(layout, *message.action, false, entry_.record);
  if (type == kModify) {
    const Entry& old = find_entry(table, match_);
    if (!message.action) entry_.record = old.record;
    if (!message.counter_data) entry_.counter = old.counter;
    return table.replace(match_, entry_);
  }
  require(message.action.has_value(), kInvalidArgument, "an entry needs an action");
  require(!table.find(match_), kAlreadyExists, "the table already has this entry");
  require(table.size() < layout.capacity, kResourceExhausted, "the table is full");
  table.insert(match_, entry_);
}

void Writer::write_default(Table& table, const TableEntryMessage& message) {
  require_no_key(message);
  require(!table.layout().const_default, kPermissionDenied, "the default action is constant");
  entry_.record = table.layout().default_record;
  if (message.action) decode_action(table.layout(), *message.action, true, entry_.record);
  table.set_default(entry_);
}

void Writer::write_direct_counter(Wire entry) {
  const TableEntryMessage message = counted_entry(entry);
  Table& table = find_table(pipeline_, message.table_id);
  require_counted(table);
  require(!message.is_default, kInvalidArgument, "a default entry is not counted");
  decode_match(table.layout(), message, match_);
  find_entry(table, match_).counter =
      decode_counter(find_bytes(entry, tags::kDirectData).value_or(Wire{}));
}

std::vector<std::string> read_entity(Pipeline& pipeline, Wire entity) {
  try {
    return Reader(pipeline).read(entity);
  } catch (const protozero::exception&) {
    throw kUndecodable;
  }
}

}  // namespace mobius::embedded
