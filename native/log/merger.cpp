#include "log/merger.hpp"

namespace mobius {

void Merger::keep_reports(uint8_t flags, std::unique_ptr<CaptureWriter> writer) {
  const std::lock_guard lock(mutex_);
  kept_flags_ = flags;
  writer_ = std::move(writer);
}

Batch Merger::take_reports() {
  const std::lock_guard lock(mutex_);
  return std::exchange(kept_, {});
}

void Merger::write(std::span<Output> outputs) {
  const std::lock_guard lock(mutex_);
  write_alerts(outputs);
  write_reports(outputs);
  for (Output& output : outputs) {
    for (const Event& event : output.events) {
      if (log_) log_->write(event);
    }
    output.clear();
  }
  if (log_) log_->flush();
}

void Merger::write_alerts(std::span<Output> outputs) {
  std::vector<Alert*> alerts;
  for (Output& output : outputs) {
    for (Alert& alert : output.alerts) alerts.push_back(&alert);
  }
  std::ranges::stable_sort(alerts, {}, &Alert::moment);
  for (Alert* alert : alerts) {
    thresholds_.apply(*alert);
    stats_.alerts_suppressed += alert->suppressed;
    if (alert->suppressed) continue;
    ++stats_.alerts;
    ++(alert->cause == Cause::kUncertain ? stats_.alerts_uncertain : stats_.alerts_flagged);
    ++confirmed_[alert->rule->signature.key()];
    if (log_) log_->write(alert_event(*alert, interfaces_[alert->packet.ingress_port]));
  }
}

void Merger::write_reports(std::span<Output> outputs) {
  std::vector<Record> records;
  for (const Output& output : outputs) {
    std::ranges::copy(records_of(output.reports.bytes()), std::back_inserter(records));
  }
  std::ranges::stable_sort(records, {}, [](const Record& record) {
    return uint64_t{header_of<to_host_t>(record.frame).number};
  });
  for (const Record& record : records) {
    writer_ ? writer_->write(Report::from_switch(record)) : kept_.add(record.head, record.frame);
  }
}

void Merger::finish() {
  const std::lock_guard lock(mutex_);
  if (writer_) writer_->flush();
}

Counts Merger::counts() const {
  const std::lock_guard lock(mutex_);
  Counts counts{{"thresholds_evicted", thresholds_.evicted()}};
  add_counts(counts, stats_);
  return counts;
}

std::unordered_map<uint64_t, uint64_t> Merger::confirmed() const {
  const std::lock_guard lock(mutex_);
  return confirmed_;
}

}  // namespace mobius
