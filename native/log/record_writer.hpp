// Writes down, in a worker, what events say of flows and transactions while those still exist.
#pragma once

#include "app/protocol.hpp"
#include "detect/detector.hpp"
#include "log/merger.hpp"

namespace mobius {

class RecordWriter final : public detect::AlertDescriber {
 public:
  RecordWriter(const EventSettings& settings, const FlowTable& flows, const Merger& merger,
               Output& output)
      : settings_(settings), flows_(flows), merger_(merger), output_(output) {}

  // Keeps the frame for its flow's alerts, if their packets are saved. The workers divide the room.
  void remember(const Report& report, const TunnelPorts& tunnels, size_t workers) {
    if (!merger_.saves_packets() || report.header->op != OP_PACKET) return;
    if (!recent_) recent_.emplace(kRecentPacketBytes / workers);
    recent_->add(report, tunnels);
  }
  // The frame in hand, or none.
  void set_frame(Bytes frame) { frame_ = frame; }
  void describe(Alert& alert, const Subject& subject) override;
  void write_transaction(const Flow& flow, const app::Transaction& transaction);
  void write_flow(const Flow& flow, Ending why);

 private:
  static constexpr size_t kRecentPacketBytes = 128 << 20;

  void write_payload(Json& json, const Subject& subject) const;

  const EventSettings& settings_;
  const FlowTable& flows_;
  const Merger& merger_;
  Output& output_;
  Bytes frame_;
  std::optional<RecentPackets> recent_;
  std::string details_;
};

}  // namespace mobius
