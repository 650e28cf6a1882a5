#include "profile.hpp"

#include <algorithm>
#include <set>

namespace mobius::embedded {
namespace {

// ActionProfileMember and ActionProfileGroup.
enum : uint32_t { kOwnId = 2, kMemberAction = 3, kGroupMembers = 3, kMaxSize = 4 };
// A group's Member, and ActionProfileActionSet with its ActionProfileAction.
enum : uint32_t { kMemberId = 1, kSetActions = 1, kSetAction = 1, kSelectionMode = 2 };
enum : uint32_t { kWeight = 2, kWatch = 3, kWatchPort = 4 };
// TableAction.
enum : uint32_t { kByMember = 2, kByGroup = 3, kBySet = 4 };

constexpr size_t kMostChoices = 4096;

template <typename Items>
auto& find_item(Items& items, Word id) {
  const auto item = items.find(id);
  require(item != items.end(), kNotFound, "the profile has no such member or group");
  return item->second;
}

// Checks an update of a member or a group, and carries it out if it is a DELETE.
template <typename Items>
void check_or_delete(Items& items, UpdateType type, Word id) {
  require(id, kInvalidArgument, "0 is no ID of a member or a group");
  if (type == kInsert) return require(!items.contains(id), kAlreadyExists, "the ID is in use");
  const long users = find_item(items, id).use_count() - 1;
  if (type != kDelete) return;
  require(!users, kFailedPrecondition, "an entry or a group still uses it");
  items.erase(id);
}

// Visits the one with an ID, or all of them for 0.
template <typename Items, typename Visit>
void select_items(const Items& items, Word id, Visit visit) {
  if (id) return visit(id, *find_item(items, id));
  for (const auto& [each, item] : items) visit(each, *item);
}

uint16_t watch_port(Wire member) {
  Word port = kDropPort;
  const Wire given = find_bytes(member, kWatchPort).value_or(Wire{});
  if (!given.empty()) {
    port = 0;
    for (const uint8_t byte : given.to_string()) port = std::min<Word>(port << 8 | byte, kDropPort);
  } else if (!(port = find_number(member, kWatch))) {
    return kDropPort;
  }
  require(port < kDropPort, kInvalidArgument, "a watch port is no port of this switch");
  return port;
}

void add_choices(std::vector<MemberGroup::Choice>& choices, Word count,
                 const MemberGroup::Choice& choice) {
  require(choices.size() + count <= kMostChoices, kResourceExhausted,
          "a group's weights add up to more than 4,096");
  choices.insert(choices.end(), count, choice);
}

}  // namespace

const Word* MemberGroup::choose(Word hash, const PortSet& down) const {
  const auto is_live = [&](const Choice& choice) { return !down[choice.watch_port]; };
  const size_t live = down.none() ? choices.size() : std::ranges::count_if(choices, is_live);
  if (!live) return nullptr;
  size_t left = hash % live;
  if (live == choices.size()) return choices[left].member->record.data();
  const auto is_chosen = [&](const Choice& choice) { return is_live(choice) && !left--; };
  return std::ranges::find_if(choices, is_chosen)->member->record.data();
}

void Profile::require_no_one_shots() const {
  require(one_shots_.use_count() == 1, kInvalidArgument,
          "a selector takes action sets, or members and groups, but not both");
}

std::shared_ptr<Member> Profile::new_member(Wire message, uint32_t action_tag) const {
  const auto member = std::make_shared<Member>(Member{{}, next_age_});
  decode_action(table_, find_bytes(message, action_tag), false, member->record);
  return member;
}

void Profile::write_member(UpdateType type, Wire message) {
  const uint32_t id = find_number(message, kOwnId);
  check_or_delete(members_, type, id);
  if (type == kDelete) return;
  require_no_one_shots();
  const auto member = new_member(message, kMemberAction);
  if (type == kModify) {
    members_[id]->record = member->record;
    return;
  }
  require(members_.size() < layout_.size, kResourceExhausted, "the profile is full");
  members_[id] = member;
  ++next_age_;
}

Word Profile::weigh(Wire member, Word& size) const {
  const int32_t weight = find_number(member, kWeight);
  require(weight > 0 && (!layout_.max_weight || Word(weight) <= layout_.max_weight),
          kInvalidArgument, "a weight must be from 1 to the selector's maximum");
  size += layout_.sized_by_members ? 1 : weight;
  return weight;
}

void Profile::write_group(UpdateType type, Wire message) {
  require(layout_.has_selector, kInvalidArgument, "only a selector has groups");
  const uint32_t id = find_number(message, kOwnId);
  check_or_delete(groups_, type, id);
  if (type == kDelete) return;
  require_no_one_shots();
  const int32_t max_size = find_number(message, kMaxSize);
  const Word limit = layout_.max_group_size;
  require(limit ? max_size > 0 && Word(max_size) <= limit : max_size >= 0, kInvalidArgument,
          "max_size must be within the selector's max_group_size");
  require(type == kInsert || find_number(groups_[id]->wire, kMaxSize) == Word(max_size),
          kInvalidArgument, "a group's max_size cannot change");
  require(Word(max_size) <= kMostChoices, kResourceExhausted, "max_size is over 4,096");

  // As in BMv2, the members stand in the order of their making, and their repeats come after.
  std::vector<MemberGroup::Choice> choices, repeats;
  std::set<uint32_t> seen;
  Word size = 0;
  for_each_bytes(message, kGroupMembers, [&](Wire member) {
    const uint32_t member_id = find_number(member, kMemberId);
    require(seen.insert(member_id).second, kInvalidArgument, "a member is given twice");
    const MemberGroup::Choice choice{find_item(members_, member_id), watch_port(member)};
    add_choices(repeats, weigh(member, size) - 1, choice);
    add_choices(choices, 1, choice);
  });
  require(!max_size || size <= Word(max_size), kResourceExhausted,
          "the group is over its max_size");
  std::ranges::sort(choices, {},
                    [](const MemberGroup::Choice& choice) { return choice.member->age; });
  for (const MemberGroup::Choice& choice : repeats) add_choices(choices, 1, choice);
  if (type == kInsert) groups_[id] = std::make_shared<MemberGroup>();
  *groups_[id] = {std::move(choices), message.to_string(), nullptr};
}

std::shared_ptr<const MemberGroup> Profile::one_shot(Wire action_set) const {
  require(members_.empty() && groups_.empty(), kInvalidArgument,
          "a selector takes action sets, or members and groups, but not both");
  require(find_number(action_set, kSelectionMode) <= 1, kUnimplemented,
          "members are chosen by the program's hash alone");
  const auto group = std::make_shared<MemberGroup>(MemberGroup{{}, {}, one_shots_});
  Word size = 0;
  for_each_bytes(action_set, kSetActions, [&](Wire each) {
    add_choices(group->choices, weigh(each, size),
                {new_member(each, kSetAction), watch_port(each)});
  });
  require(!layout_.max_group_size || size <= layout_.max_group_size, kInvalidArgument,
          "the action set is over the selector's max_group_size");
  return group;
}

std::shared_ptr<const MemberGroup> Profile::resolve(Wire table_action) const {
  if (const uint32_t id = find_number(table_action, kByMember)) {
    return std::make_shared<MemberGroup>(MemberGroup{{{find_item(members_, id)}}, {}, nullptr});
  }
  const uint32_t id = find_number(table_action, kByGroup);
  const auto action_set = find_bytes(table_action, kBySet);
  require(layout_.has_selector && (id || action_set), kInvalidArgument,
          "the table takes a member or, with a selector, a group or an action set");
  return id ? find_item(groups_, id) : one_shot(*action_set);
}

void Profile::read_members(Wire request, Responses& responses) const {
  select_items(members_, find_number(request, kOwnId), [&](uint32_t id, const Member& member) {
    std::string bytes;
    protozero::pbf_writer message(bytes);
    message.add_uint32(kProfileId, layout_.id);
    message.add_uint32(kOwnId, id);
    encode_action(table_, member.record, kMemberAction, message);
    responses.add(tags::kProfileMember, bytes);
  });
}

void Profile::read_groups(Wire request, Responses& responses) const {
  select_items(groups_, find_number(request, kOwnId), [&](uint32_t, const MemberGroup& group) {
    responses.add(tags::kProfileGroup, group.wire);
  });
}

}  // namespace mobius::embedded
