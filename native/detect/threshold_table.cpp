#include "detect/threshold_table.hpp"

namespace mobius::detect {
namespace {

constexpr size_t kMostCounts = 1 << 18;

}  // namespace

bool ThresholdTable::apply(Alert& alert) {
  const Rule& rule = *alert.rule;
  if (std::exchange(alert.counted, true)) return true;
  if (!rule.threshold && !rule.rate_filter) return true;
  const std::lock_guard lock(mutex_);
  if (const auto& filter = rule.rate_filter)
    filter_rate(*filter, count_for(alert, filter->track), alert);
  return !rule.threshold || passes(*rule.threshold, count_for(alert, rule.threshold->track), alert);
}

uint64_t ThresholdTable::evicted() const {
  const std::lock_guard lock(mutex_);
  return evicted_;
}

ThresholdTable::Count& ThresholdTable::count_for(const Alert& alert, Track track) {
  const Endpoints& ends = alert.ends;
  Key key{{}, alert.rule->signature.key(), track == Track::kByRule ? 0u : ends.ip_version};
  if (track == Track::kBySrc) key.addresses[0] = ends.source;
  if (track == Track::kByDst) key.addresses[0] = ends.destination;
  if (track == Track::kByFlow) put_be(key.addresses[0].data(), alert.flow_id);
  if (track == Track::kByBoth) {
    key.addresses = {std::min(ends.source, ends.destination),
                     std::max(ends.source, ends.destination)};
  }
  if (counts_.size() > kMostCounts) {
    counts_.erase(*counts_.oldest());
    ++evicted_;
  }
  return counts_.touch(key).first;
}

bool ThresholdTable::passes(const Threshold& threshold, Count& count, Alert& alert) {
  const uint64_t now_ns = alert.moment.clock_ns;
  if (!count.matches || now_ns > count.since_ns + threshold.seconds * kSecond) count = {now_ns};
  const uint64_t seen = ++count.matches;
  bool counts = true;
  switch (threshold.kind) {
    case ThresholdKind::kLimit:
      alert.suppressed = seen > threshold.count;
      break;
    case ThresholdKind::kThreshold:
      counts = seen % threshold.count == 0;
      break;
    case ThresholdKind::kDetectionFilter:
      counts = seen > threshold.count;
      break;
    case ThresholdKind::kBoth:
      counts = seen >= threshold.count;
      alert.suppressed = seen > threshold.count;
  }
  alert.suppressed |= !counts;
  return counts;
}

void ThresholdTable::filter_rate(const RateFilter& filter, Count& count, Alert& alert) {
  const uint64_t now_ns = alert.moment.clock_ns;
  if (count.changed_at) {
    if (now_ns / kSecond - *count.changed_at > filter.timeout) count.changed_at.reset();
  } else if (!count.matches || now_ns > count.since_ns + filter.seconds * kSecond) {
    count = {now_ns, 1};
  } else if (++count.matches > filter.count) {
    count.changed_at = now_ns / kSecond;
  }
  if (count.changed_at) alert.action = filter.new_action;
}

}  // namespace mobius::detect
