#include "detect/rule_index.hpp"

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

RuleIndex::RuleIndex(const std::vector<Rule>& rules, const std::string& cache) {
  for (RuleId id = 0; id < rules.size(); ++id) {
    const Rule& rule = rules[id];
    if (!rule.parsed.empty()) continue;
    if (rule.fast_pattern && rule.fast_pattern->literal.size() >= kShortestSearched) {
      patterns_.add(rule.fast_pattern->literal, id);
    } else {
      for (const Scope& scope : rule.scopes) file_by_header(scope, id);
    }
  }
  for (Intervals* intervals : {&protocols_, &source_ports_, &destination_ports_, &sources_[0],
                               &sources_[1], &destinations_[0], &destinations_[1]}) {
    intervals->seal();
  }
  patterns_.compile(cache);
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

void RuleIndex::find_by_header(const PacketContext& context, std::vector<RuleId>& found) const {
  const Packet& packet = context.packet;
  protocols_.find(packet.protocol, found);
  source_ports_.find(packet.source_port, found);
  destination_ports_.find(packet.destination_port, found);
  sources_[packet.ip_version == 6].find(context.source, found);
  destinations_[packet.ip_version == 6].find(context.destination, found);
}

}  // namespace mobius::detect
