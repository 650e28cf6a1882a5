#include "table.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "blocks.hpp"
#include "include/lookup.hpp"

namespace mobius::embedded {

constexpr size_t kMostSmallKeys = 1 << 20;

Table::Table(TableLayout layout, TableView& view, std::shared_ptr<Store> store, Word bit,
             std::pmr::memory_resource& blocks)
    : layout_(std::move(layout)),
      view_(view),
      store_(std::move(store)),
      bit_(bit),
      blocks_(blocks) {
  Entry declared{layout_.default_record, {}};
  if (layout_.has_resources()) declared.attach({});
  set_default(std::move(declared));
  resize(2);
}

void Table::set_default(Entry entry) {
  default_ = std::move(entry);
  view_.default_record = default_.record.data();
  ++version_;
}

Entry* Table::find(const Match& match) {
  for (auto at = store_->lower_bound(match); at != store_->end() && at->first == match; ++at) {
    if (holds(at->second)) return &at->second;
  }
  return nullptr;
}

void Table::insert(const Match& match, const Entry& entry) {
  auto at = store_->lower_bound(match);
  for (;; ++at) {
    if (at == store_->end() || at->first != match) {
      at = store_->emplace_hint(at, match, entry);
      at->second.holders = 0;
      if (!entry.age) at->second.age = version_;
      break;
    }
    if (at->second.record == entry.record && at->second.metadata == entry.metadata) break;
  }
  at->second.holders |= bit_;
  ++size_;
  ++version_;

  if (2 * view_.groups >= groups_.size()) resize(2 * groups_.size());
  const size_t slot = slot_of(match.data());
  if (groups_[slot].entries++ == 0) ++view_.groups;
  std::copy_n(match.begin(), layout_.exact_words, slots_.begin() + slot * stride() + 1);
  set_block(slot, nullptr);
}

void Table::erase(const Match& match) {
  auto at = store_->lower_bound(match);
  while (!holds(at->second)) ++at;
  if (!(at->second.holders &= ~bit_)) store_->erase(at);
  --size_;
  ++version_;

  const size_t slot = slot_of(match.data());
  set_block(slot, nullptr);
  if (--groups_[slot].entries == 0) remove_slot(slot);
}

void Table::replace(const Match& match, Entry entry) {
  entry.age = find(match)->age;
  erase(match);
  insert(match, entry);
}

StoreRange Table::group(const Word* exact) {
  Match bound(exact, exact + layout_.exact_words);
  const auto first = store_->lower_bound(bound);
  bound.resize(2 * layout_.key_words + 1, ~Word{0});
  return {first, store_->upper_bound(bound)};
}

const Word* Table::block(const Word* exact) {
  const size_t slot = slot_of(exact);
  if (slots_[slot * stride()] == kStaleSlot) {
    Rows rows;
    for (auto& row : group(exact)) {
      if (holds(row.second)) rows.push_back(&row);
    }
    set_block(slot, build_block(layout_, std::move(rows), blocks_));
  }
  return groups_[slot].block.get();
}

void Table::share_block(const Word* exact, Table& builder) {
  if (builder.block(exact))
    set_block(slot_of(exact), builder.groups_[builder.slot_of(exact)].block);
}

size_t Table::slot_of(const Word* exact) const {
  return find_slot(view_, exact, layout_.exact_words);
}

void Table::set_block(size_t slot, Block block) {
  slots_[slot * stride()] = block ? reinterpret_cast<Word>(block.get()) : kStaleSlot;
  groups_[slot].block = std::move(block);
  note_small_key(slot, slots_[slot * stride()]);
}

void Table::note_small_key(size_t slot, Word block) {
  const Word key = layout_.exact_words ? slots_[slot * stride() + 1] : 0;
  if (key < by_small_key_.size()) by_small_key_[key] = block;
}

void Table::resize(size_t slots) {
  const Words old_slots = std::exchange(slots_, Words(slots * stride()));
  auto old_groups = std::exchange(groups_, std::vector<Group>(slots));
  view_.slots = slots_.data();
  // Controllers often number things from 1. Such keys then take few cache lines and no probes.
  const size_t small_keys = layout_.exact_words == 1 ? std::min(2 * slots, kMostSmallKeys) : 0;
  by_small_key_.assign(layout_.small_keys ? layout_.small_keys : small_keys, kEmptySlot);
  view_.by_small_key = by_small_key_.data();
  view_.small_keys = by_small_key_.size();
  view_.mask = slots - 1;
  view_.shift = 64 - std::countr_zero(slots);
  for (size_t old = 0; old < old_groups.size(); ++old) {
    if (!old_groups[old].entries) continue;
    const Word* words = &old_slots[old * stride()];
    const size_t slot = slot_of(words + 1);
    std::copy_n(words, stride(), &slots_[slot * stride()]);
    groups_[slot] = std::move(old_groups[old]);
    note_small_key(slot, *words);
  }
}

// Moves later slots back over the hole, so that no probe needs a tombstone to pass it.
void Table::remove_slot(size_t hole) {
  note_small_key(hole, kEmptySlot);
  const size_t mask = view_.mask;
  for (size_t next = (hole + 1) & mask; groups_[next].entries; next = (next + 1) & mask) {
    const Word* words = &slots_[next * stride()];
    const size_t home = home_slot(view_, words + 1, layout_.exact_words);
    if (((next - home) & mask) < ((next - hole) & mask)) continue;
    std::copy_n(words, stride(), &slots_[hole * stride()]);
    groups_[hole] = std::exchange(groups_[next], {});
    hole = next;
  }
  std::fill_n(&slots_[hole * stride()], stride(), kEmptySlot);
  --view_.groups;
}

}  // namespace mobius::embedded
