// Tries the rules on transactions, and on what the switch flagged or could not follow, and acts on
// their matches.
#pragma once

#include "detect/threshold_table.hpp"
#include "detect/transaction_evaluator.hpp"
#include "stream/reassembler.hpp"

namespace mobius::detect {

MOBIUS_COUNTERS(DetectorStats, payload_bytes, buffered_bytes, evaluated_packets, conflicts);

// Adds to an alert what can be said only while its flow and transaction exist.
class AlertDescriber {
 public:
  struct Subject {
    const Flow* flow;
    const app::Transaction* transaction;
    Bytes payload;
    bool is_stream;  // and not one packet's
    std::span<const ShownBuffer> shown;
  };

  virtual void describe(Alert& alert, const Subject& subject) = 0;

 protected:
  ~AlertDescriber() = default;
};

class Detector final : public StreamListener {
 public:
  Detector(FlowTable& flows, Losses& losses, ThresholdTable& thresholds, HostBitTable& host_bits,
           AlertDescriber& describer, std::vector<Alert>& alerts)
      : flows_(flows),
        losses_(losses),
        thresholds_(thresholds),
        describer_(describer),
        alerts_(alerts),
        evaluator_(losses, host_bits) {}

  // Flows keep their bits, and the pending matches of the rules that stay. The old rules must live
  // until the alerts so far have been written. Null is no rules.
  void set_rules(std::shared_ptr<const RuleSet> rules, bool is_inline);
  const std::shared_ptr<const RuleSet>& rules() const { return evaluator_.rule_set(); }

  // A packet's stream hears of it between these two. The first says how its bytes came.
  Arrival begin(const Packet& packet, FlowRef place, const Report& report);
  Verdict finish(Placement placement);
  // Of the packet that has just finished.
  Rejected rejected() const { return rejected_; }

  // A parser has found the flow's protocol, and perhaps that its client is the other end.
  void on_protocol(Flow& flow);
  // Those that have changed and, if it has `paused`, those that wait for that.
  void inspect_transactions(Flow& flow, bool paused);
  bool awaits_pause(const Flow& flow) const;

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
  bool is_due(const app::Transaction& transaction, app::Direction direction, bool paused) const;
  // The bytes that carried it, or with none the latest message.
  Bytes raw_message(FlowRef place, const PacketContext& context,
                    const app::Transaction* transaction);
  void raise(Alert alert, const RuleMatch& match, const PacketContext& context, FlowRef place);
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
  AlertDescriber& describer_;
  std::vector<Alert>& alerts_;
  Evaluator evaluator_;
  TransactionEvaluator transaction_evaluator_{evaluator_};
  bool inline_ = false;
  DetectorStats stats_{};

  std::optional<PacketContext> context_;  // these three are of the packet in hand
  std::optional<Inspection> packet_;
  bool evaluated_ = false;
  Rejected rejected_;
};

void Detector::with_context(FlowRef place, auto&& work) {
  if (place.flow->is_decided()) return;
  if (packet_ && packet_->place.flow == place.flow && packet_->place.sender == place.sender) {
    return work(*context_);
  }
  const Packet packet = packet_of(place.flow->key, place.sender);
  const PacketContext context(packet, place);
  auto of_packet_in_hand = std::exchange(evaluator_.matches, {});
  work(context);
  if (!evaluator_.matches.empty()) act(context, place);
  evaluator_.matches = std::move(of_packet_in_hand);
}

}  // namespace mobius::detect
