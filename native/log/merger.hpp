// The one stage after all workers. It puts their output in order, applies xbits and thresholds, and
// writes.
#pragma once

#include "detect/host_bits.hpp"
#include "detect/threshold_table.hpp"
#include "log/alert_captures.hpp"
#include "log/capture_writer.hpp"
#include "log/event_log.hpp"
#include "log/flow_record.hpp"

namespace mobius {

// What a worker has made of a batch.
struct Output {
  // A transaction's event, in `record_text`.
  struct Record {
    Moment moment;
    size_t begin, size;
  };

  std::vector<Alert> alerts;
  std::vector<Record> records;
  std::string record_text;
  std::deque<FlowSummary> flows;
  std::vector<Event> events;
  Batch reports;  // those that the merger keeps

  void clear() {
    alerts = {};  // a burst's memory goes back
    records = {};
    record_text.clear();
    if (record_text.capacity() > 1 << 20) record_text.shrink_to_fit();
    flows.clear();
    events.clear();
    reports.clear();
  }
};

MOBIUS_COUNTERS(AlertStats, alerts, alerts_flagged, alerts_uncertain, alerts_suppressed);

// Any thread may call any method.
class Merger {
 public:
  // With no log, alerts are only counted.
  explicit Merger(std::shared_ptr<EventLog> log) : log_(std::move(log)) {}

  // Before any batch: keeps the switch's reports that have all of `flags`, in a capture file if
  // there is one, or else for take_reports().
  void keep_reports(uint8_t flags, std::unique_ptr<CaptureWriter> writer);
  bool keeps(const Report& report) const { return kept_flags_ && report.has(*kept_flags_); }
  Batch take_reports();
  // Before any batch: saves the packets behind each alert there.
  void save_packets(std::shared_ptr<AlertCaptures> captures) { captures_ = std::move(captures); }
  bool saves_packets() const { return bool(captures_); }
  // Before any batch: the interfaces' names, by port.
  void name_ports(std::map<uint16_t, std::string> names) { interfaces_ = std::move(names); }
  std::string_view interface_of(uint16_t port) const {
    const auto found = interfaces_.find(port);
    return found == interfaces_.end() ? std::string_view() : found->second;
  }

  // Takes each worker's output for one batch, and clears it.
  void write(std::span<Output> outputs);
  void finish();

  detect::ThresholdTable& thresholds() { return thresholds_; }
  detect::HostBitTable& host_bits() { return host_bits_; }
  Counts counts() const;
  // Alerts by the signature's key.
  std::unordered_map<uint64_t, uint64_t> confirmed() const;

 private:
  void write_in_order(std::span<Output> outputs);
  void write_alert(Alert& alert);
  void write_reports(std::span<Output> outputs);

  const std::shared_ptr<EventLog> log_;
  detect::ThresholdTable thresholds_;
  detect::HostBitTable host_bits_;
  mutable std::mutex mutex_;
  std::optional<uint8_t> kept_flags_;
  std::unique_ptr<CaptureWriter> writer_;
  Batch kept_;
  std::shared_ptr<AlertCaptures> captures_;
  std::map<uint16_t, std::string> interfaces_;
  AlertStats stats_{};
  std::unordered_map<uint64_t, uint64_t> confirmed_;
};

}  // namespace mobius
