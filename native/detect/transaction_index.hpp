// The rules that read parsed buffers, by protocol and direction, with a prefilter for each input.
#pragma once

#include "app/protocol.hpp"
#include "app/settings.hpp"
#include "detect/pattern_index.hpp"

namespace mobius::detect {

// A buffer after some transforms. Rules that name the same pair share its values and its prefilter.
using InputId = uint32_t;

class TransactionIndex {
 public:
  struct Input {
    const app::Buffer* buffer = nullptr;  // null if no rule of the group reads it
    const Transforms* transforms = nullptr;
    PatternIndex patterns;

    bool grows() const { return buffer->traits & app::Buffer::kGrows; }
  };
  // The rules of one protocol and direction.
  struct Group {
    std::vector<Input> inputs;       // by InputId
    std::vector<InputId> whole;      // those that have patterns, and come in one piece
    std::vector<InputId> growing;    // those that come bit by bit
    std::vector<RuleId> unfiltered;  // those that have no fast pattern
    bool empty() const { return inputs.empty(); }
  };

  // `rules` must outlive it.
  TransactionIndex(const std::vector<Rule>& rules, const std::string& cache);

  const Group& group(const app::Protocol& protocol, app::Direction direction) const {
    return groups_[app::id_of(protocol)][direction];
  }
  // One for each of the rule's `parsed`.
  std::span<const InputId> inputs_of(RuleId rule) const {
    return {&rule_inputs_[first_input_[rule]], first_input_[rule + 1] - first_input_[rule]};
  }
  size_t input_count() const { return distinct_.size(); }
  void fit(Scratch& scratch) const;
  // Says what parsers must keep for these rules.
  void state_needs(app::Settings& settings) const;

 private:
  void file(const Rule& rule, RuleId id, const app::Protocol& protocol, app::Direction direction);

  std::vector<const BufferTests*> distinct_;
  std::vector<InputId> rule_inputs_;
  std::vector<uint32_t> first_input_;
  std::vector<std::array<Group, 2>> groups_;  // by ProtocolId
};

// The transaction's events, each as its place in the protocol's list.
const app::Buffer& events_buffer();

}  // namespace mobius::detect
