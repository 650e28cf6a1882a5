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
  write_in_order(outputs);
  write_reports(outputs);
  for (Output& output : outputs) {
    for (const Event& event : output.events) {
      if (log_) log_->write(event);
    }
    output.clear();
  }
  if (log_) log_->flush();
}

// Of one moment, alerts come first, then transactions, then flows.
void Merger::write_in_order(std::span<Output> outputs) {
  enum Kind : uint8_t { kAlert, kTransaction, kFlow };
  struct Place {
    Moment moment;
    Kind kind;
    uint8_t worker;
    uint32_t index;

    auto operator<=>(const Place&) const = default;
  };
  std::vector<Place> places;
  for (uint8_t worker = 0; worker < outputs.size(); ++worker) {
    const auto add = [&](Kind kind, const auto& items) {
      for (uint32_t index = 0; const auto& item : items)
        places.push_back({item.moment, kind, worker, index++});
    };
    add(kAlert, outputs[worker].alerts);
    if (log_) add(kTransaction, outputs[worker].records);
    if (log_) add(kFlow, outputs[worker].flows);
  }
  std::ranges::sort(places);
  Event event;
  for (const auto& [moment, kind, worker, index] : places) {
    Output& output = outputs[worker];
    if (kind == kAlert) {
      write_alert(output.alerts[index]);
      continue;
    }
    if (kind == kTransaction) {
      event.json.assign(output.record_text, output.records[index].begin,
                        output.records[index].size);
    } else {
      event.json.clear();
      Json json(event.json);
      output.flows[index].write(json, interface_of(output.flows[index].ingress_port));
      json.finish();
    }
    log_->write(event);
  }
}

void Merger::write_alert(Alert& alert) {
  if (alert.awaits_host_bits && !host_bits_.apply(*alert.rule, alert.ends, alert.packet.time_ns))
    return;
  if (alert.is_silent) return;
  thresholds_.apply(alert);
  stats_.alerts_suppressed += alert.suppressed;
  if (alert.suppressed) return;
  ++stats_.alerts;
  ++(alert.cause == Cause::kUncertain ? stats_.alerts_uncertain : stats_.alerts_flagged);
  ++confirmed_[alert.rule->signature.key()];
  const std::string capture = captures_ ? captures_->save(alert.frames) : "";
  if (log_) log_->write(alert_event(alert, interface_of(alert.packet.ingress_port), capture));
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
  Counts counts{{"thresholds_evicted", thresholds_.evicted()},
                {"host_bits_evicted", host_bits_.evicted()}};
  add_counts(counts, stats_);
  return counts;
}

std::unordered_map<uint64_t, uint64_t> Merger::confirmed() const {
  const std::lock_guard lock(mutex_);
  return confirmed_;
}

}  // namespace mobius
