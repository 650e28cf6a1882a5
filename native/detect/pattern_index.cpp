#include "detect/pattern_index.hpp"

#include <hs/hs.h>

#include "common/encodings.hpp"

namespace mobius::detect {
namespace {

// Hyperscan's interface for plain strings refuses some that hold a zero.
std::string as_expression(const std::string& text) {
  std::string expression;
  for (const uint8_t& byte : as_bytes(text)) expression += "\\x" + to_hex({&byte, 1});
  return expression;
}

}  // namespace

Scratch::~Scratch() { hs_free_scratch(scratch_); }

void PatternIndex::compile() {
  if (added_.empty()) return;
  std::vector<std::string> texts;
  std::vector<const char*> expressions;
  std::vector<unsigned> flags, ids;
  texts.reserve(added_.size());
  for (const auto& [pattern, rules] : std::exchange(added_, {})) {
    ids.push_back(ids.size());
    flags.push_back(HS_FLAG_SINGLEMATCH | (pattern.second ? HS_FLAG_CASELESS : 0));
    expressions.push_back(texts.emplace_back(as_expression(pattern.first)).c_str());
    first_rule_.push_back(rules_.size());
    rules_.insert(rules_.end(), rules.begin(), rules.end());
  }
  first_rule_.push_back(rules_.size());
  hs_database_t* database;
  hs_compile_error_t* error;
  if (hs_compile_multi(expressions.data(), flags.data(), ids.data(), ids.size(), HS_MODE_BLOCK,
                       nullptr, &database, &error) != HS_SUCCESS) {
    const std::string message = error->message;
    hs_free_compile_error(error);
    throw std::runtime_error("Hyperscan refused the rules' contents: " + message);
  }
  database_.reset(database, hs_free_database);
}

void PatternIndex::fit(Scratch& scratch) const {
  if (database_ && hs_alloc_scratch(database_.get(), &scratch.scratch_) != HS_SUCCESS)
    throw std::bad_alloc();
}

void PatternIndex::find(Bytes bytes, Scratch& scratch, std::vector<RuleId>& found) const {
  if (!database_ || bytes.empty()) return;
  std::pair context(this, &found);
  const auto on_pattern = [](unsigned pattern, unsigned long long, unsigned long long, unsigned,
                             void* raw) {
    const auto [self, list] = *static_cast<decltype(context)*>(raw);
    list->insert(list->end(), self->rules_.begin() + self->first_rule_[pattern],
                 self->rules_.begin() + self->first_rule_[pattern + 1]);
    return 0;
  };
  if (hs_scan(database_.get(), as_text(bytes).data(), bytes.size(), 0, scratch.scratch_, on_pattern,
              &context) != HS_SUCCESS) {
    throw std::runtime_error("Hyperscan could not search a buffer");
  }
}

}  // namespace mobius::detect
