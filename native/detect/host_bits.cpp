#include "detect/host_bits.hpp"

namespace mobius::detect {

HostBitTable::Key HostBitTable::key_of(const HostBit& bit, const Endpoints& ends) {
  if (bit.track != Track::kByBoth)
    return {
        {bit.track == Track::kBySrc ? ends.source : ends.destination}, bit.name, ends.ip_version};
  const auto [low, high] = std::minmax(ends.source, ends.destination);
  return {{low, high}, bit.name, uint64_t{ends.ip_version} << 8};
}

bool HostBitTable::apply(const Rule& rule, const Endpoints& ends, uint64_t clock_ns) {
  const uint64_t now = clock_ns / kSecond;
  for (const HostBit& bit : rule.host_bits) {
    if (!bit.is_test()) continue;
    const bool is_set = now < bits_.find(key_of(bit, ends)).value_or(0);
    if (is_set != (bit.command == FlowbitCommand::kIsset)) return false;
  }
  for (const HostBit& bit : rule.host_bits) {
    if (bit.is_test()) continue;
    bits_.update(key_of(bit, ends), [&](uint64_t& until) {
      const bool is_set = bit.command == FlowbitCommand::kToggle
                              ? now >= until
                              : bit.command == FlowbitCommand::kSet;
      until = is_set ? now + bit.seconds + 1 : 0;
    });
  }
  return true;
}

}  // namespace mobius::detect
