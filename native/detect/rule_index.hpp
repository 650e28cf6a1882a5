// Narrows the rules down to those worth trying: by pattern if it is long, else by header.
#pragma once

#include <array>

#include "detect/packet_context.hpp"

struct hs_database;
struct hs_scratch;

namespace mobius::detect {

class RuleIndex {
 public:
  explicit RuleIndex(const std::vector<Rule>& rules);

  // Hyperscan's working memory, of which each thread needs its own.
  using Scratch = std::shared_ptr<hs_scratch>;
  Scratch make_scratch() const;

  // These append to `found`, and may name a rule twice or in vain.
  void find_by_pattern(Bytes bytes, const Scratch& scratch, std::vector<RuleId>& found) const;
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
  void compile(const std::vector<const Literal*>& patterns);

  Intervals protocols_, source_ports_, destination_ports_;
  std::array<Intervals, 2> sources_, destinations_;  // IPv4, then IPv6
  std::vector<std::vector<RuleId>> rules_of_pattern_;
  std::shared_ptr<hs_database> database_;
};

}  // namespace mobius::detect
