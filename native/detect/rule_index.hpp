// Narrows down the rules on packets and streams: by pattern if it is long, else by header.
#pragma once

#include <array>

#include "detect/packet_context.hpp"
#include "detect/pattern_index.hpp"

namespace mobius::detect {

class RuleIndex {
 public:
  RuleIndex(const std::vector<Rule>& rules, const std::string& cache);

  void fit(Scratch& scratch) const { patterns_.fit(scratch); }

  // These append to `found`, and may name a rule twice or in vain.
  void find_by_pattern(Bytes bytes, Scratch& scratch, std::vector<RuleId>& found) const {
    patterns_.find(bytes, scratch, found);
  }
  void find_by_header(const PacketContext& context, std::vector<RuleId>& found) const;

 private:
  // An interval tree, laid out as the binary search of a sorted array.
  class Intervals {
   public:
    void add(const Ranges& ranges, RuleId rule);
    void seal();
    void find(Wide value, std::vector<RuleId>& found) const { find(value, 0, all_.size(), found); }

   private:
    struct Interval {
      Wide low, high, highest_below;
      RuleId rule;
    };
    Wide seal(size_t begin, size_t end);
    void find(Wide value, size_t begin, size_t end, std::vector<RuleId>& found) const;
    std::vector<Interval> all_;
  };

  void file_by_header(const Scope& scope, RuleId rule);

  Intervals protocols_, source_ports_, destination_ports_;
  std::array<Intervals, 2> sources_, destinations_;  // IPv4, then IPv6
  PatternIndex patterns_;
};

}  // namespace mobius::detect
