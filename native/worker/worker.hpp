// A worker owns a share of the flows, and takes each of their frames the whole way.
#pragma once

#include "common/fair_mutex.hpp"
#include "common/switch.hpp"
#include "decode/decoder.hpp"
#include "stream/block_assembler.hpp"
#include "worker/app_layer.hpp"
#include "worker/plugin_graph.hpp"

namespace mobius {

struct WorkerSettings {
  FlowSettings flows;
  StreamSettings streams;
  TunnelPorts tunnels;
  BlockSettings blocks;
  size_t index = 0, workers = 1;  // which of how many it is
  bool reads_captures = false;    // its records are captured frames, and not a switch's reports
};

using Egress = std::function<void(uint16_t port, Bytes frame)>;

constexpr size_t kMostUnloggedAlerts = 1 << 14;

MOBIUS_COUNTERS(HostStats, packets, bytes, unclaimed, held, handed_back, dropped);

// One thread at a time uses it, under lock().
class Worker {
 public:
  // Its streams go to the parsers and rules or, if there is a sink, into blocks.
  Worker(const WorkerSettings& settings, std::shared_ptr<Merger> merger,
         std::shared_ptr<BlockSink> sink = nullptr);

  void lock();
  void unlock();

  // Captured frames go through this switch, and it is given the answers at once.
  void set_switch(std::shared_ptr<Switch> device) { switch_ = std::move(device); }
  // What that switch forwards, and what rules reject with, goes here under the worker's lock.
  void set_egress(Egress egress) { egress_ = std::move(egress); }
  void set_rules(std::shared_ptr<const detect::RuleSet> rules, const WorkerSettings& settings);
  void set_plugins(std::vector<PluginNode> nodes, bool is_strict);

  Outcome process(const Record& record, Entry entry = Entry::kSource);
  // Workers that share a tunnel's frames leave it to one of them to count them for its own flow.
  void share_tunnels(bool shares) { flows_.share_tunnels(shares_tunnels_ = shares); }
  void count_tunnel(const Report& report);
  // Asks the switch for the counts of the released flows that are due by then.
  void collect_counts(uint64_t clock_ns) {
    while (!collections_.empty() && collections_.front().due_ns <= clock_ns) {
      advance(collections_.front().due_ns, 0);  // earlier timers go first
      collect_next();
    }
  }
  void collect_all_counts() {
    while (!collections_.empty()) collect_next();
  }
  // Runs the plugins on the frames that wait for them, and lets time pass.
  void end_batch(uint64_t clock_ns);
  // Time has passed, perhaps without packets.
  void tick(uint64_t clock_ns);
  // Ends every flow, and closes the plugins.
  void finish();

  Output& output() { return output_; }
  // Gives the output to the merger. A scan does that itself, for all its workers at once.
  void publish() { merger_->write({&output_, 1}); }
  // For a switch elsewhere.
  Batch& answers() { return answers_; }

  const WorkerSettings& settings() const { return settings_; }
  const std::shared_ptr<Merger>& merger() const { return merger_; }
  const detect::Detector& detector() const { return detector_; }
  const Decoder& decoder() const { return decoder_; }
  const PluginGraph& plugins() const { return plugins_; }
  const Losses& losses() const { return losses_; }
  const HostStats& host_stats() const { return stats_; }
  // Of decoding, flows and streams, and of rules or blocks.
  Counts counts() const;

 private:
  // A released flow's turn to have its counts collected.
  struct Collection {
    uint64_t due_ns, time_ns;  // by the clock, and as an event would give it
    FlowKey key;
    uint64_t connection;
  };

  std::optional<Record> pass_switch(const Record& record);
  void take_other(const Report& report);
  void take_counts(const Packet& packet, const Report& report);
  void follow_release(FlowRef place, const Report& report);
  void await_counts(Flow& flow, const Report& report);
  void collect_next();
  void send_about(const Flow& flow, from_host_t order, uint64_t clock_ns, uint64_t time_ns);
  void take_report(const Record& record);
  Placement add_segment(FlowRef place, const Packet& segment, const Arrival& arrival,
                        const Report& report);
  void advance(uint64_t clock_ns, uint64_t number);
  void run_plugins();
  void judge_connection(const Block& block, Verdict verdict, std::vector<uint64_t>& dropped);
  void reject(const Packet& packet, const Report& report);
  void answer(const Report& report, Verdict verdict, bool is_unjudged);
  void send(const from_host_t& order, uint64_t time_ns, Bytes frame);

  WorkerSettings settings_;
  const std::shared_ptr<Merger> merger_;
  FairMutex mutex_;
  std::shared_ptr<Switch> switch_;
  Egress egress_;
  Batch from_switch_, answers_, answered_;
  Output output_;
  Losses losses_;
  HostStats stats_{};
  std::deque<Collection> collections_;
  bool shares_tunnels_ = false;

  Decoder decoder_;
  FlowTable flows_;
  EventSettings events_;
  RecordWriter records_;
  detect::Detector detector_;
  AppLayer app_;
  const std::unique_ptr<BlockAssembler> blocks_;
  Reassembler reassembler_;
  PluginGraph plugins_;
};

}  // namespace mobius
