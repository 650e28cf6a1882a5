#include "sweep.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "include/sift.hpp"

namespace mobius::embedded {
namespace {

constexpr size_t kMostContexts = 4096;
constexpr size_t kMostFilteredRows = 1 << 19;

Prefix prefix_of(const TableLayout& layout, const Match& match) {
  const size_t words = layout.key_words - layout.exact_words;
  Prefix prefix{};
  for (size_t depth = 0; depth < std::min(words, prefix.bytes.size()); ++depth) {
    const size_t at = layout.key_words - 1 - depth;
    prefix.bytes[depth] = as_bytes(match[at]);
    prefix.length += std::popcount(match[at + words]);
  }
  return prefix;
}

}  // namespace

Prefilter::Prefilter(const SweepGroup& group, const std::vector<bool>& chosen) : group_(group) {
  std::vector<Prefix> long_ones, short_ones;
  for (size_t i = 0; i < chosen.size(); ++i) {
    const Prefix& prefix = group.rows[i].prefix;
    if (chosen[i]) (prefix.length < 32 ? short_ones : long_ones).push_back(prefix);
  }
  if (!long_ones.empty()) {
    long_grams = long_grams_.emplace(long_ones).view();
    second_filter_.emplace(long_ones);
  }
  if (!short_ones.empty()) {
    short_grams = short_grams_.emplace(short_ones).view();
    if ((nibbles_ = nibble_filter(short_ones))) nibbles = &*nibbles_;
  }
  for (size_t at = 0; at < group.positions.size(); ++at) {
    busy_defaults |= Word{group.positions[at].busy_default != nullptr} << at;
  }
}

size_t Prefilter::apply(Openings sifted, const void* window, Hit* hits) const {
  const auto* bytes = static_cast<const uint8_t*>(window);
  Word open = sifted.others;
  for (Word left = sifted.by_long; left; left &= left - 1) {
    const size_t at = std::countr_zero(left);
    open |= Word{second_filter_->passes(bytes + at)} << at;
  }
  size_t count = 0;
  for (; open; open &= open - 1) {
    const size_t at = std::countr_zero(open);
    const auto& [lane, block, busy_default] = group_.positions[at];
    // Bytes past the end of a key come along in its last digit, where no prefix reaches.
    const auto digit = [&](size_t depth) { return load<4>(bytes + at + 4 * depth); };
    const Word* record = block ? search_intervals(block, digit) : nullptr;
    if (record || busy_default) hits[count++] = {lane, record ? record : busy_default};
  }
  if (group_.descending && count > 1) std::reverse(hits, hits + count);
  return count;
}

void Sweep::refresh() {
  Word version = 0;
  for (const Table* lane : lanes_) version += lane->version();
  if (std::exchange(version_, version) == version) return;
  aims_.clear();
  recent_aims_ = {};
  groups_.clear();
  filtered_rows_ = 0;
}

Sweep::Group Sweep::make_group(Word exact) {
  Group group;
  group.descending = descending_;
  Table& first = *lanes_.front();
  Word unlike_first = 0;
  for (const auto& [match, entry] : first.group(&exact)) {
    group.rows.push_back({prefix_of(first.layout(), match), entry.record.data()});
    unlike_first |= first.holds(entry) ? ~entry.holders : entry.holders;
  }
  for (size_t at = 0; at < lanes_.size(); ++at) {
    const size_t number = descending_ ? lanes_.size() - 1 - at : at;
    Table& lane = *lanes_[number];
    if (!(unlike_first & lane.bit())) lane.share_block(&exact, first);
    const Word* fallback = lane.default_entry().record.data();
    const bool idle = lane.layout().actions[uint16_t(*fallback)].does_nothing;
    group.positions.push_back({number, lane.block(&exact), idle ? nullptr : fallback});
  }
  return group;
}

Sweep::Group& Sweep::find_group(Word exact) {
  const auto has_group = [&](const Table* lane) { return lane->has_group(&exact); };
  const auto key = std::ranges::any_of(lanes_, has_group) ? std::optional(exact) : std::nullopt;
  auto found = groups_.find(key);
  if (found == groups_.end()) found = groups_.emplace(key, make_group(exact)).first;
  return found->second;
}

const Prefilter& Sweep::prefilter_for(Group& group, const std::vector<bool>& chosen) {
  const auto [found, is_new] = group.prefilters.try_emplace(chosen, group, chosen);
  if (is_new) filtered_rows_ += std::ranges::count(chosen, true);
  return found->second;
}

const SweepView& Sweep::aim(std::span<const Word> context, Guard guard) {
  Word hash = reinterpret_cast<Word>(guard);
  for (const Word word : context) {
    const DoubleWord product = DoubleWord{word} * kHashFactor;
    hash = std::rotl(hash, 13) + Word(product ^ product >> 64);
  }
  const auto*& recent = recent_aims_[hash % recent_aims_.size()];
  if (!recent || recent->first != hash) [[unlikely]] {
    const auto found = aims_.find(hash);
    recent = found == aims_.end() ? nullptr : &*found;
  }
  const auto* const known = recent;
  if (known && known->second.guard == guard) [[likely]] {
    Word difference = 0;
    for (size_t i = 0; i < context.size(); ++i) difference |= context[i] ^ known->second.context[i];
    if (!difference) return *known->second.prefilter;
  }
  Group& group = find_group(context.front());
  // Traffic chooses the contexts. Past these bounds it gets the filters that suit any.
  if (known || aims_.size() >= kMostContexts || filtered_rows_ >= kMostFilteredRows) {
    if (!group.whole) group.whole = &prefilter_for(group, std::vector(group.rows.size(), true));
    return *group.whole;
  }
  std::vector<bool> chosen;
  for (const auto& row : group.rows) chosen.push_back(guard(context.data(), row.record));
  const Prefilter& prefilter = prefilter_for(group, chosen);
  aims_[hash] = {{context.begin(), context.end()}, guard, &prefilter};
  return prefilter;
}

}  // namespace mobius::embedded
