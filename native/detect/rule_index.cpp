#include "detect/rule_index.hpp"

#include <hs/hs.h>
#include <malloc.h>

#include <map>

namespace mobius::detect {
namespace {

constexpr int64_t kShortestSearched = 3;

double share(const Ranges& ranges, double of) {
  double covered = 0;
  for (const auto& [low, high] : ranges.list()) covered += static_cast<double>(high - low) + 1;
  return covered / of;
}

// A network is a small part of all addresses and a large part of the traffic.
double share(const Addresses& addresses) {
  return 4096 * std::max(share(addresses.v4, 0x1p32), share(addresses.v6, 0x1p128));
}

// Hyperscan's interface for plain strings refuses some that hold a zero.
std::string as_expression(const std::string& text) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string expression;
  for (const uint8_t byte : text) expression += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
  return expression;
}

}  // namespace

void RuleIndex::Intervals::add(const Ranges& ranges, RuleId rule) {
  for (const auto& [low, high] : ranges.list()) all_.push_back({low, high, high, rule});
}

void RuleIndex::Intervals::seal() {
  std::ranges::sort(all_, {}, &Interval::low);
  seal(0, all_.size());
}

Wide RuleIndex::Intervals::seal(size_t begin, size_t end) {
  if (begin == end) return 0;
  const size_t middle = (begin + end) / 2;
  return all_[middle].highest_below =
             std::max({all_[middle].high, seal(begin, middle), seal(middle + 1, end)});
}

void RuleIndex::Intervals::find(Wide value, size_t begin, size_t end,
                                std::vector<RuleId>& found) const {
  while (begin < end) {
    const size_t middle = (begin + end) / 2;
    const Interval& interval = all_[middle];
    if (interval.highest_below < value) return;
    if (interval.low <= value) {
      if (value <= interval.high) found.push_back(interval.rule);
      find(value, middle + 1, end, found);
    }
    end = middle;
  }
}

RuleIndex::RuleIndex(const std::vector<Rule>& rules) {
  std::map<std::pair<std::string, bool>, size_t> known;
  std::vector<const Literal*> patterns;
  for (RuleId id = 0; id < rules.size(); ++id) {
    const Rule& rule = rules[id];
    if (!rule.fast_pattern || rule.fast_pattern->literal.size() < kShortestSearched) {
      for (const Scope& scope : rule.scopes) file_by_header(scope, id);
      continue;
    }
    const Literal& pattern = rule.fast_pattern->literal;
    const auto [entry, added] =
        known.try_emplace({pattern.text(), pattern.nocase()}, patterns.size());
    if (added) {
      patterns.push_back(&pattern);
      rules_of_pattern_.emplace_back();
    }
    rules_of_pattern_[entry->second].push_back(id);
  }
  for (Intervals* intervals : {&protocols_, &source_ports_, &destination_ports_, &sources_[0],
                               &sources_[1], &destinations_[0], &destinations_[1]}) {
    intervals->seal();
  }
  if (!patterns.empty()) compile(patterns);
}

// Under the one field that lets the fewest packets through.
void RuleIndex::file_by_header(const Scope& scope, RuleId rule) {
  const double shares[] = {0.99, share(scope.source_ports, 65536),
                           share(scope.destination_ports, 65536), share(scope.sources),
                           share(scope.destinations)};
  const auto add = [&](std::array<Intervals, 2>& families, const Addresses& addresses) {
    families[0].add(addresses.v4, rule);
    families[1].add(addresses.v6, rule);
  };
  switch (std::ranges::min_element(shares) - shares) {
    case 0:
      return protocols_.add(scope.protocols, rule);
    case 1:
      return source_ports_.add(scope.source_ports, rule);
    case 2:
      return destination_ports_.add(scope.destination_ports, rule);
    case 3:
      return add(sources_, scope.sources);
    default:
      return add(destinations_, scope.destinations);
  }
}

void RuleIndex::compile(const std::vector<const Literal*>& patterns) {
  std::vector<std::string> texts;
  std::vector<const char*> expressions;
  std::vector<unsigned> flags, ids;
  texts.reserve(patterns.size());
  for (const Literal* pattern : patterns) {
    ids.push_back(ids.size());
    flags.push_back(HS_FLAG_SINGLEMATCH | (pattern->nocase() ? HS_FLAG_CASELESS : 0));
    expressions.push_back(texts.emplace_back(as_expression(pattern->text())).c_str());
  }
  hs_database_t* database;
  hs_compile_error_t* error;
  if (hs_compile_multi(expressions.data(), flags.data(), ids.data(), ids.size(), HS_MODE_BLOCK,
                       nullptr, &database, &error) != HS_SUCCESS) {
    const std::string message = error->message;
    hs_free_compile_error(error);
    throw std::runtime_error("Hyperscan refused the rules' contents: " + message);
  }
  database_.reset(database, hs_free_database);
  malloc_trim(0);  // compiling takes many times the memory of its result
}

RuleIndex::Scratch RuleIndex::make_scratch() const {
  hs_scratch_t* scratch = nullptr;
  if (database_ && hs_alloc_scratch(database_.get(), &scratch) != HS_SUCCESS)
    throw std::bad_alloc();
  return {scratch, hs_free_scratch};
}

void RuleIndex::find_by_pattern(Bytes bytes, const Scratch& scratch,
                                std::vector<RuleId>& found) const {
  if (!database_ || bytes.empty()) return;
  std::pair context(this, &found);
  const auto on_pattern = [](unsigned pattern, unsigned long long, unsigned long long, unsigned,
                             void* raw) {
    const auto [self, list] = *static_cast<decltype(context)*>(raw);
    list->insert(list->end(), self->rules_of_pattern_[pattern].begin(),
                 self->rules_of_pattern_[pattern].end());
    return 0;
  };
  if (hs_scan(database_.get(), reinterpret_cast<const char*>(bytes.data()), bytes.size(), 0,
              scratch.get(), on_pattern, &context) != HS_SUCCESS) {
    throw std::runtime_error("Hyperscan could not search a payload");
  }
}

void RuleIndex::find_by_header(const PacketContext& context, std::vector<RuleId>& found) const {
  const Packet& packet = context.packet;
  protocols_.find(packet.protocol, found);
  source_ports_.find(packet.source_port, found);
  destination_ports_.find(packet.destination_port, found);
  sources_[packet.ip_version == 6].find(context.source, found);
  destinations_[packet.ip_version == 6].find(context.destination, found);
}

}  // namespace mobius::detect
