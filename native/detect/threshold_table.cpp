#include "detect/threshold_table.hpp"

namespace mobius::detect {

bool ThresholdTable::apply(Alert& alert) {
  const Rule& rule = *alert.rule;
  if (std::exchange(alert.counted, true)) return true;
  if (const auto& filter = rule.rate_filter) {
    counts_.update(key_of(alert, filter->track),
                   [&](Count& count) { filter_rate(*filter, count, alert); });
  }
  if (!rule.threshold) return true;
  return counts_.update(key_of(alert, rule.threshold->track),
                        [&](Count& count) { return passes(*rule.threshold, count, alert); });
}

ThresholdTable::Key ThresholdTable::key_of(const Alert& alert, Track track) {
  const Endpoints& ends = alert.ends;
  Key key{{}, alert.rule->signature.key(), track == Track::kByRule ? 0u : ends.ip_version};
  if (track == Track::kBySrc) key.addresses[0] = ends.source;
  if (track == Track::kByDst) key.addresses[0] = ends.destination;
  if (track == Track::kByFlow) put_be(key.addresses[0].data(), alert.flow_id);
  if (track == Track::kByBoth) {
    key.addresses = {std::min(ends.source, ends.destination),
                     std::max(ends.source, ends.destination)};
  }
  return key;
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
    if (now_ns / kSecond > *count.changed_at + filter.timeout) count.changed_at.reset();
  } else if (!count.matches || now_ns > count.since_ns + filter.seconds * kSecond) {
    count = {now_ns, 1};
  } else if (++count.matches > filter.count) {
    count.changed_at = now_ns / kSecond;
  }
  if (count.changed_at) alert.action = filter.new_action;
}

}  // namespace mobius::detect
