#include "detect/transaction_index.hpp"

#include "common/encodings.hpp"

namespace mobius::detect {
namespace {

const app::Buffer* find_buffer(const app::Protocol& protocol, std::string_view name) {
  if (name == events_buffer().name) return &events_buffer();
  const auto found = std::ranges::find(protocol.buffers, name, &app::Buffer::name);
  return found == protocol.buffers.end() ? nullptr : &*found;
}

std::string_view input_name(const BufferTests& part) {
  for (const app::Protocol* const protocol : app::protocols()) {
    const app::Buffer* const buffer = find_buffer(*protocol, part.buffer);
    if (buffer) return buffer->same_as.empty() ? buffer->name : buffer->same_as;
  }
  return part.buffer;
}

bool can_match(const Rule& rule, const app::Protocol& protocol, app::Direction direction) {
  const auto goes = [&](const Scope& scope) {
    return scope.to_server != (direction == app::kToClient);
  };
  const auto is_there = [&](const BufferTests& part) {
    const app::Buffer* const buffer = find_buffer(protocol, part.buffer);
    return buffer && buffer->stages[direction] != app::kNever;
  };
  return rule.is_for(app::id_of(protocol)) && std::ranges::any_of(rule.scopes, goes) &&
         std::ranges::all_of(rule.parsed, is_there);
}

}  // namespace

const app::Buffer& events_buffer() {
  const auto read = [](const app::Transaction& transaction, app::Direction, app::Values& values) {
    for (uint32_t left = transaction.events; left; left &= left - 1)
      values.add_number(std::countr_zero(left));
  };
  static const app::Buffer buffer{"app-layer-event", {}, read, app::Buffer::kGrows};
  return buffer;
}

TransactionIndex::TransactionIndex(const std::vector<Rule>& rules, const std::string& cache) {
  std::multimap<std::string_view, InputId> by_name;
  for (const Rule& rule : rules) {
    first_input_.push_back(rule_inputs_.size());
    for (const BufferTests& part : rule.parsed) {
      auto [same, end] = by_name.equal_range(input_name(part));
      while (same != end && distinct_[same->second]->transforms != part.transforms) ++same;
      if (same == end) {
        same = by_name.emplace(input_name(part), distinct_.size());
        distinct_.push_back(&part);
      }
      rule_inputs_.push_back(same->second);
    }
  }
  first_input_.push_back(rule_inputs_.size());

  groups_.resize(app::id_of(*app::protocols().back()) + 1);
  for (const app::Protocol* const protocol : app::protocols()) {
    for (const app::Direction direction : app::kDirections) {
      for (RuleId id = 0; id < rules.size(); ++id) {
        if (!rules[id].parsed.empty() && can_match(rules[id], *protocol, direction))
          file(rules[id], id, *protocol, direction);
      }
      Group& group = groups_[app::id_of(*protocol)][direction];
      for (InputId id = 0; id < group.inputs.size(); ++id) {
        Input& input = group.inputs[id];
        input.patterns.compile(cache);
        if (input.buffer && input.grows()) {
          group.growing.push_back(id);
        } else if (!input.patterns.empty()) {
          group.whole.push_back(id);
        }
      }
    }
  }
}

void TransactionIndex::file(const Rule& rule, RuleId id, const app::Protocol& protocol,
                            app::Direction direction) {
  Group& group = groups_[app::id_of(protocol)][direction];
  group.inputs.resize(distinct_.size());
  bool is_filtered = false;
  for (size_t at = 0; at < rule.parsed.size(); ++at) {
    const BufferTests& part = rule.parsed[at];
    Input& input = group.inputs[inputs_of(id)[at]];
    input.buffer = find_buffer(protocol, input_name(part));
    input.transforms = &part.transforms;
    if (part.fast_pattern) input.patterns.add(*part.fast_pattern, id);
    is_filtered |= part.fast_pattern.has_value();
  }
  if (!is_filtered) group.unfiltered.push_back(id);
}

void TransactionIndex::fit(Scratch& scratch) const {
  for (const auto& directions : groups_) {
    for (const Group& group : directions) {
      for (const Input& input : group.inputs) input.patterns.fit(scratch);
    }
  }
}

void TransactionIndex::state_needs(app::Settings& settings) const {
  for (const BufferTests* const part : distinct_) {
    const std::string& name = part->buffer;
    settings.keeps_bodies |= name.starts_with("file.") || name.ends_with("_body");
    settings.sizes_files |= name == "file.size";
    for (size_t kind = 0; kind < settings.hashes_files.size(); ++kind)
      settings.hashes_files[kind] |= name == "file." + name_of(static_cast<Hash>(kind));
  }
}

}  // namespace mobius::detect
