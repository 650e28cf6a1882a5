#include <set>

#include "arrays.hpp"
#include "control.hpp"

namespace mobius::embedded {

bool Writer::apply(Wire update) {
  constexpr uint32_t kUpdateType = 1, kUpdateEntity = 2;
  const auto type = UpdateType(find_number(update, kUpdateType));
  require(type >= kInsert && type <= kDelete, kInvalidArgument, "an update needs a type");
  const auto [kind, entity] = open_entity(find_bytes(update, kUpdateEntity).value_or(Wire{}));
  const auto require_modify = [&] {
    require(type == kModify, kInvalidArgument, "this entity can only be modified");
  };
  switch (kind) {
    case tags::kTableEntry:
      write_entry(type, TableEntryMessage(entity));
      return true;
    case tags::kProfileMember:
      find_profile(pipeline_, find_number(entity, kProfileId)).write_member(type, entity);
      return true;
    case tags::kProfileGroup:
      find_profile(pipeline_, find_number(entity, kProfileId)).write_group(type, entity);
      return true;
    case tags::kCounterEntry:
    case tags::kMeterEntry:
    case tags::kRegisterEntry:
      require_modify();
      write_array(pipeline_, kind, entity);
      return true;
    case tags::kDirectCounterEntry:
    case tags::kDirectMeterEntry:
      require_modify();
      write_direct(kind, entity);
      return true;
    case tags::kValueSetEntry:
      require_modify();
      write_value_set(entity);
      return true;
  }
  return false;
}

Resources Writer::updated(const Table& table, const TableEntryMessage& message, const Entry* old) {
  Resources resources = old ? *old->resources : Resources{};
  if (message.counter_data) resources.counter = decode_counter(*message.counter_data);
  resources.meter = decode_meter(message.meter_config);
  resources.timeout_ns = message.idle_timeout_ns;
  if (table.layout().ages) pipeline_.next_idle_ns = 0;
  if (table.layout().profile && message.action) {
    resources.group = pipeline_.profiles[table.layout().profile - 1].resolve(*message.action);
    resources.table_action = message.action->to_string();
  }
  return resources;
}

void Writer::write_entry(UpdateType type, const TableEntryMessage& message) {
  Table& table = find_table(pipeline_, message.table_id, for_program_);
  const TableLayout& layout = table.layout();
  require(!message.is_const, kInvalidArgument, "is_const cannot be written");
  if (type != kDelete) {
    if (message.counter_data) require_direct(layout, tags::kDirectCounterEntry);
    if (message.meter_config) require_direct(layout, tags::kDirectMeterEntry);
    require_no_colour_counters(message.colour_counters);
    require(!message.wants_time_since_hit, kInvalidArgument, "the time of a hit cannot be written");
    require(message.idle_timeout_ns >= 0, kInvalidArgument, "an idle timeout is negative");
    require(!message.idle_timeout_ns || (layout.ages && !message.is_default), kInvalidArgument,
            "this entry cannot have an idle timeout");
  }
  entry_.metadata = message.metadata;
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
  entry_.record = layout.default_record;  // which is all that an indirect table's entry needs
  if (message.action && !layout.profile) {
    decode_action(layout, find_bytes(*message.action, tags::kDirectAction), false, entry_.record);
  }
  const Entry* const old = type == kModify ? &find_entry(table, match_) : nullptr;
  if (old && !message.action) entry_.record = old->record;
  if (!old) {
    require(message.action.has_value(), kInvalidArgument, "an entry needs an action");
    require(!table.find(match_), kAlreadyExists, "the table already has this entry");
    require(table.size() < layout.capacity, kResourceExhausted, "the table is full");
  }
  if (layout.has_resources()) entry_.attach(updated(table, message, old));
  old ? table.replace(match_, entry_) : table.insert(match_, entry_);
  entry_.resources.reset();  // or its member or group would seem to be in use
}

void Writer::write_default(Table& table, const TableEntryMessage& message) {
  const TableLayout& layout = table.layout();
  require_no_key(message);
  require(!layout.const_default, kPermissionDenied, "the default action is constant");
  Entry entry{layout.default_record, message.metadata};
  if (message.action) {
    decode_action(layout, find_bytes(*message.action, tags::kDirectAction), true, entry.record);
  }
  if (layout.has_resources()) {
    entry.attach(updated(table, message, message.action ? &table.default_entry() : nullptr));
  }
  table.set_default(std::move(entry));
}

void Writer::write_direct(uint32_t kind, Wire entity) {
  const TableEntryMessage owner = owner_of(entity);
  Table& table = find_table(pipeline_, owner.table_id);
  require_direct(table.layout(), kind);
  owner.is_default ? require_no_key(owner) : decode_match(table.layout(), owner, match_);
  const Entry& entry = owner.is_default ? table.default_entry() : find_entry(table, match_);
  const auto data = find_bytes(entity, tags::kDirectData);
  if (kind == tags::kDirectMeterEntry) {
    entry.resources->meter = decode_meter(data);
  } else if (data) {
    entry.resources->counter = decode_counter(*data);
  }
}

void Writer::write_value_set(Wire entity) {
  Table& table = find_value_set(pipeline_, find_number(entity, tags::kValueSetId));
  std::set<Match> members;
  for_each_bytes(entity, tags::kValueSetMembers, [&](Wire member) {
    decode_fields(table.layout(), member, tags::kMemberMatch, match_);
    require(members.insert(match_).second, kAlreadyExists, "a member is given twice");
    require(members.size() <= table.layout().capacity, kResourceExhausted, "the value set is full");
  });
  while (table.size()) table.erase(Match(table.all().begin()->first));
  for (const Match& member : members) table.insert(member, {table.layout().default_record, {}});
}

}  // namespace mobius::embedded
