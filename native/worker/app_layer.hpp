// Takes each stream and datagram to its parser, then to the rules, and logs what is complete.
#pragma once

#include "app/session.hpp"
#include "log/record_writer.hpp"

namespace mobius {

MOBIUS_COUNTERS(AppStats, transactions);

class AppLayer final : public StreamListener, public FlowListener {
 public:
  AppLayer(FlowTable& flows, Losses& losses, detect::Detector& detector, RecordWriter& records)
      : flows_(flows), detector_(detector), records_(records), environment_{losses} {}

  // With no settings nothing is parsed, as when the host is given only parts of flows.
  void configure(const std::optional<app::Settings>& settings, bool midstream);
  void add_datagram(FlowRef place, Bytes payload);
  // After the rules have acted on a packet.
  void settle(Flow& flow);

  void on_data(Flow& flow, int sender, int64_t offset, Bytes bytes, const Arrival&) override;
  void on_gap(Flow& flow, int sender, int64_t offset, uint64_t length) override;
  void on_repeat(Flow& flow, int sender, int64_t offset, Bytes bytes) override {
    detector_.on_repeat(flow, sender, offset, bytes);
  }
  void on_conflict(Flow& flow, int sender, int64_t offset, Bytes bytes) override {
    detector_.on_conflict(flow, sender, offset, bytes);
  }
  void on_rewind(Flow& flow, int sender) override;
  void on_pause(Flow& flow, int sender, Ending why) override;
  void on_end(Flow& flow, Ending why) override;
  void on_flow_end(Flow& flow, Ending why) override;

  const AppStats& stats() const { return stats_; }

 private:
  app::Session* open_session(Flow& flow);
  void read(FlowRef place, int64_t offset, Bytes bytes);
  void log_complete(Flow& flow);
  void end_session(Flow& flow);

  FlowTable& flows_;
  detect::Detector& detector_;
  RecordWriter& records_;
  app::Environment environment_;
  bool parses_ = false;
  AppStats stats_{};
};

}  // namespace mobius
