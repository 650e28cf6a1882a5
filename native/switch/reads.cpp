#include "arrays.hpp"
#include "control.hpp"

namespace mobius::embedded {
namespace {

// A default entry has no match.
void encode_key(const TableLayout& layout, const Match* match, protozero::pbf_writer& message) {
  message.add_uint32(tags::kTableId, layout.id);
  if (match) {
    encode_fields(layout, *match, tags::kMatch, message);
    message.add_int32(tags::kPriority, match->back());
  }
  message.add_bool(tags::kIsDefault, !match);
}

// The filters of a wildcard read, other than the key.
class EntryFilter {
 public:
  explicit EntryFilter(const TableEntryMessage& request)
      : cookie_(find_number(request.wire, tags::kControllerMetadata)),
        metadata_(find_bytes(request.wire, tags::kMetadata).value_or(Wire{})) {
    const auto action = find_bytes(request.action.value_or(Wire{}), tags::kDirectAction);
    action_id_ = find_number(action.value_or(Wire{}), tags::kActionId);
  }

  bool admits(const TableLayout& layout, const Entry& entry) const {
    const Word action_id = layout.profile ? 0 : layout.actions[uint16_t(entry.record.front())].id;
    return (!action_id_ || action_id_ == action_id) &&
           (!cookie_ || cookie_ == find_number(entry.metadata, tags::kControllerMetadata)) &&
           (metadata_.empty() || metadata_ == find_bytes(entry.metadata, tags::kMetadata));
  }

 private:
  const Word cookie_;
  const Wire metadata_;
  Word action_id_;
};

class Reader {
 public:
  Reader(Pipeline& pipeline, Responses& responses) : pipeline_(pipeline), responses_(responses) {}

  bool read(Wire message) {
    const auto [kind, entity] = open_entity(message);
    switch (kind) {
      case tags::kTableEntry:
        read_entries(TableEntryMessage(entity));
        return true;
      case tags::kProfileMember:
      case tags::kProfileGroup:
        read_profiles(kind, entity);
        return true;
      case tags::kCounterEntry:
      case tags::kMeterEntry:
      case tags::kRegisterEntry:
        read_array(pipeline_, kind, entity, responses_);
        return true;
      case tags::kDirectCounterEntry:
      case tags::kDirectMeterEntry:
        read_direct(kind, owner_of(entity));
        return true;
      case tags::kValueSetEntry:
        read_value_sets(find_number(entity, tags::kValueSetId));
        return true;
    }
    return false;
  }

 private:
  // Visits the entries whose keys a request names.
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

  void read_entries(const TableEntryMessage& request) {
    require_no_colour_counters(request.colour_counters);
    if (request.wants_time_since_hit && request.table_id) {
      require(find_table(pipeline_, request.table_id).layout().ages && !request.is_default,
              kInvalidArgument, "these entries have no idle timeout");
    }
    const EntryFilter filter(request);
    select(request, [&](const TableLayout& layout, const Match* match, const Entry& entry) {
      if (!filter.admits(layout, entry)) return;
      std::string bytes = entry.metadata;
      protozero::pbf_writer message(bytes);
      encode_key(layout, match, message);
      if (layout.profile && match) {
        message.add_message(tags::kAction, entry.resources->table_action);
      } else {
        protozero::pbf_writer table_action(message, tags::kAction);
        encode_action(layout, entry.record, tags::kDirectAction, table_action);
      }
      message.add_bool(tags::kIsConst, match ? layout.const_entries : layout.const_default);
      if (request.counter_data && layout.counted) {
        encode_counter(entry.resources->counter, tags::kCounterData, message);
      }
      if (request.meter_config && layout.metered) {
        encode_meter(entry.resources->meter, tags::kMeterConfig, message);
      }
      if (layout.ages && match) encode_age(request, *entry.resources, message);
      responses_.add(tags::kTableEntry, bytes);
    });
  }

  void encode_age(const TableEntryMessage& request, const Resources& resources,
                  protozero::pbf_writer& message) const {
    constexpr uint32_t kElapsed = 1;
    message.add_uint64(tags::kIdleTimeout, resources.timeout_ns);
    if (!request.wants_time_since_hit) return;
    const uint64_t hit = resources.last_hit_ns, now = pipeline_.now_ns();
    protozero::pbf_writer(message, tags::kTimeSinceHit)
        .add_uint64(kElapsed, hit && hit < now ? now - hit : 0);
  }

  void read_direct(uint32_t kind, const TableEntryMessage& request) {
    if (request.table_id) require_direct(find_table(pipeline_, request.table_id).layout(), kind);
    select(request, [&](const TableLayout& layout, const Match* match, const Entry& entry) {
      if (!has_direct(layout, kind)) return;
      std::string bytes;
      protozero::pbf_writer message(bytes);
      {
        protozero::pbf_writer key(message, tags::kOwner);
        encode_key(layout, match, key);
      }
      kind == tags::kDirectMeterEntry
          ? encode_meter(entry.resources->meter, tags::kDirectData, message)
          : encode_counter(entry.resources->counter, tags::kDirectData, message);
      responses_.add(kind, bytes);
    });
  }

  void read_profiles(uint32_t kind, Wire request) {
    const auto read = [&](const Profile& profile) {
      kind == tags::kProfileMember ? profile.read_members(request, responses_)
                                   : profile.read_groups(request, responses_);
    };
    if (const Word id = find_number(request, kProfileId)) return read(find_profile(pipeline_, id));
    std::ranges::for_each(pipeline_.profiles, read);
  }

  void read_value_sets(uint32_t id) {
    if (id) return read_value_set(find_value_set(pipeline_, id));
    for (Table& table : pipeline_.all_tables()) {
      if (table.layout().is_value_set) read_value_set(table);
    }
  }

  void read_value_set(Table& table) {
    std::string bytes;
    protozero::pbf_writer message(bytes);
    message.add_uint32(tags::kValueSetId, table.layout().id);
    for (const auto& [match, entry] : table.all()) {
      std::string member;  // apart, or one that matches anything would be left out as empty
      protozero::pbf_writer fields(member);
      encode_fields(table.layout(), match, tags::kMemberMatch, fields);
      message.add_message(tags::kValueSetMembers, member);
    }
    responses_.add(tags::kValueSetEntry, bytes);
  }

  Pipeline& pipeline_;
  Responses& responses_;
};

}  // namespace

bool read_entity(Pipeline& pipeline, Wire entity, Responses& responses) {
  try {
    return Reader(pipeline, responses).read(entity);
  } catch (const protozero::exception&) {
    throw kUndecodable;
  }
}

std::vector<std::string> take_idle_entries(Pipeline& pipeline, uint64_t now_ns) {
  pipeline.advance_to(now_ns);
  std::vector<std::string> idle;
  if (now_ns < pipeline.next_idle_ns) return idle;
  pipeline.next_idle_ns = ~uint64_t{0};
  for (Table& table : pipeline.all_tables()) {
    if (!table.layout().ages) continue;
    for (const auto& [match, entry] : table.all()) {
      uint64_t& since = entry.resources->last_hit_ns;
      const uint64_t timeout = entry.resources->timeout_ns;
      if (!since) since = now_ns;
      if (!timeout) continue;
      if (since + timeout <= now_ns) {
        since = now_ns;
        protozero::pbf_writer message(idle.emplace_back(entry.metadata));
        encode_key(table.layout(), &match, message);
        message.add_uint64(tags::kIdleTimeout, timeout);
      }
      pipeline.next_idle_ns = std::min(pipeline.next_idle_ns, since + timeout);
    }
  }
  return idle;
}

}  // namespace mobius::embedded
