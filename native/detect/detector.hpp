// Tries the rules on what the switch flagged or could not follow, and acts on their matches.
#pragma once

#include "detect/evaluator.hpp"
#include "detect/threshold_table.hpp"
#include "stream/reassembler.hpp"

namespace mobius::detect {

MOBIUS_COUNTERS(DetectorStats, payload_bytes, buffered_bytes, evaluated_packets, conflicts);

class Detector final : public StreamListener {
 public:
  Detector(FlowTable& flows, Losses& losses, ThresholdTable& thresholds, std::vector<Alert>& alerts)
      : flows_(flows),
        losses_(losses),
        thresholds_(thresholds),
        alerts_(alerts),
        evaluator_(losses) {}

  // Flows keep their bits, and the pending matches of the rules that stay. The old rules must live
  // until the alerts so far have been written. Null is no rules.
  void set_rules(std::shared_ptr<const RuleSet> rules, bool is_inline);
  const std::shared_ptr<const RuleSet>& rules() const { return evaluator_.rule_set(); }

  // A packet's stream hears of it between these two. The first says how its bytes came.
  Arrival begin(const Packet& packet, FlowRef place, const Report& report);
  Verdict finish(Placement placement);
  // Of the packet that has just finished.
  Rejected rejected() const { return rejected_; }

  void on_data(Flow& flow, int sender, int64_t offset, Bytes bytes, const Arrival&) override;
  void on_gap(Flow& flow, int sender, int64_t offset, uint64_t length) override;
  void on_repeat(Flow& flow, int sender, int64_t offset, Bytes bytes) override;
  void on_conflict(Flow& flow, int sender, int64_t offset, Bytes bytes) override;
  void on_rewind(Flow& flow, int sender) override;
  void on_pause(Flow& flow, int sender, Ending why) override;
  void on_end(Flow& flow, Ending why) override;

  void add_counts(Counts& counts) const;
  const std::vector<RuleProfile>& profile() const { return evaluator_.profile(); }

 private:
  // Calls `work` with the context of the packet in hand if that is this side's. Otherwise it makes
  // one up, and acts on the matches at once.
  void with_context(FlowRef place, auto&& work);
  void evaluate_stream(Inspection inspection, bool is_second);
  void read_again(FlowRef place, const OverlapConflict& conflict);
  void read_conflicts(FlowRef place);
  // Evaluates the matches that are overdue and, if it ends a message, those that wait for that.
  void pause(FlowRef place, bool ends_message = true);
  Verdict act(const PacketContext& context, FlowRef place);
  void carry_over(Flow& flow, const std::vector<RuleId>& new_ids);

  FlowTable& flows_;
  Losses& losses_;
  ThresholdTable& thresholds_;
  std::vector<Alert>& alerts_;
  Evaluator evaluator_;
  bool inline_ = false;
  DetectorStats stats_{};

  std::optional<PacketContext> context_;  // these three are of the packet in hand
  std::optional<Inspection> packet_;
  bool evaluated_ = false;
  Rejected rejected_;
};

}  // namespace mobius::detect
