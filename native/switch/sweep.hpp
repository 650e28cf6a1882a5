// A *sweep* is a row of LPM tables, its *lanes*, whose keys are slices of one window, each a byte
// from the last. Most slices match nothing, so the program sifts them before any is looked up.
#pragma once

#include <optional>
#include <unordered_map>

#include "filters.hpp"
#include "table.hpp"

namespace mobius::embedded {

// The entries of a sweep that have one exact word.
struct SweepGroup {
  struct Row {
    Prefix prefix;
    const Word* record;
  };
  struct Position {
    size_t lane;
    const Word* block;  // null if the lane has no entry
    const Word* busy_default;
  };

  std::vector<Row> rows;
  std::vector<Position> positions;
  bool descending;
};

// Filters for some of a group's rows. A key that passes is looked up among them all, since an
// entry that does nothing still hides the shorter ones.
class Prefilter final : public SweepView {
 public:
  Prefilter(const SweepGroup& group, const std::vector<bool>& chosen);
  Prefilter(const Prefilter&) = delete;

  size_t apply(Openings open, const void* window, Hit* hits) const override;

 private:
  const SweepGroup& group_;
  // Short prefixes have a filter of their own, or they would blunt the one for long prefixes.
  std::optional<GramFilter> long_grams_, short_grams_;
  std::optional<NibbleFilter> nibbles_;
  std::optional<LongFilter> second_filter_;
};

class Sweep {
 public:
  Sweep(std::vector<Table*> lanes, bool descending)
      : lanes_(std::move(lanes)), descending_(descending) {}

  // Must be called between a write and the next packet.
  void refresh();
  const SweepView& aim(std::span<const Word> context, Guard guard);

 private:
  struct Group : SweepGroup {
    // By the rows that they let through.
    std::unordered_map<std::vector<bool>, Prefilter> prefilters;
    const Prefilter* whole = nullptr;
  };
  struct Aim {
    Words context;
    Guard guard;
    const Prefilter* prefilter;
  };

  Group& find_group(Word exact);
  Group make_group(Word exact);
  const Prefilter& prefilter_for(Group& group, const std::vector<bool>& chosen);

  const std::vector<Table*> lanes_;
  const bool descending_;
  Word version_ = 0;
  std::map<std::optional<Word>, Group> groups_;  // every empty group is one
  std::unordered_map<Word, Aim> aims_;           // by a hash of the context
  std::array<const std::pair<const Word, Aim>*, 64> recent_aims_{};
  size_t filtered_rows_ = 0;
};

}  // namespace mobius::embedded
