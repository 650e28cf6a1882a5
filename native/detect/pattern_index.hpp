// Finds, with one Hyperscan search, the rules whose fast patterns occur in some bytes.
#pragma once

#include <map>

#include "detect/rule.hpp"

struct hs_database;
struct hs_scratch;

namespace mobius::detect {

// Hyperscan's working memory, of which each thread needs its own.
class Scratch {
 public:
  Scratch() = default;
  Scratch(Scratch&& other) : scratch_(std::exchange(other.scratch_, nullptr)) {}
  Scratch& operator=(Scratch&& other) { return std::swap(scratch_, other.scratch_), *this; }
  ~Scratch();

 private:
  friend class PatternIndex;
  hs_scratch* scratch_ = nullptr;
};

class PatternIndex {
 public:
  void add(const Literal& pattern, RuleId rule) {
    added_[{pattern.text(), pattern.nocase()}].push_back(rule);
  }
  // A large database is kept in the folder `cache`, unless that is empty.
  void compile(const std::string& cache);
  bool empty() const { return !database_; }
  // Makes it large enough for this index too.
  void fit(Scratch& scratch) const;
  // Appends to `found`.
  void find(Bytes bytes, Scratch& scratch, std::vector<RuleId>& found) const;

 private:
  std::map<std::pair<std::string, bool>, std::vector<RuleId>> added_;
  std::vector<RuleId> rules_;
  std::vector<uint32_t> first_rule_;  // of each pattern, and one past the last
  std::shared_ptr<hs_database> database_;
};

}  // namespace mobius::detect
