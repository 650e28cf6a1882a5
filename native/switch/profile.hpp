// Action profiles and selectors: the members and groups that indirect tables' entries point at.
#pragma once

#include <bitset>

#include "entities.hpp"

namespace mobius::embedded {

using PortSet = std::bitset<kDropPort + 1>;

struct Member {
  Words record;
  Word age;
};

// Whatever points at a member or a group shares it, which is how a profile knows that it is in use.
struct MemberGroup {
  struct Choice {
    std::shared_ptr<const Member> member;
    uint16_t watch_port = kDropPort;  // which is never down
  };

  // The record of the member that a hash picks, or null if there is none to pick.
  const Word* choose(Word hash, const PortSet& down) const;

  std::vector<Choice> choices;  // a member is here as many times as its weight
  std::string wire;             // as it was written
  std::shared_ptr<void> one_shot;
};

class Profile {
 public:
  // The tables of a profile have the same actions, so any of them says how records are laid out.
  Profile(const ProfileLayout& layout, const TableLayout& table) : layout_(layout), table_(table) {}

  const ProfileLayout& layout() const { return layout_; }

  void write_member(UpdateType type, Wire message);
  void write_group(UpdateType type, Wire message);
  void read_members(Wire request, Responses& responses) const;
  void read_groups(Wire request, Responses& responses) const;
  // What an entry's TableAction stands for.
  std::shared_ptr<const MemberGroup> resolve(Wire table_action) const;

 private:
  std::shared_ptr<Member> new_member(Wire message, uint32_t action_tag) const;
  // Checks a member's weight and adds it to `size`, as this profile counts a group's size.
  Word weigh(Wire member, Word& size) const;
  std::shared_ptr<const MemberGroup> one_shot(Wire action_set) const;
  void require_no_one_shots() const;

  const ProfileLayout layout_;
  const TableLayout& table_;
  std::map<uint32_t, std::shared_ptr<Member>> members_;
  std::map<uint32_t, std::shared_ptr<MemberGroup>> groups_;
  const std::shared_ptr<void> one_shots_ = std::make_shared<char>();  // each of them shares this
  Word next_age_ = 0;
};

// Of an ActionProfileMember or an ActionProfileGroup.
constexpr uint32_t kProfileId = 1;

}  // namespace mobius::embedded
