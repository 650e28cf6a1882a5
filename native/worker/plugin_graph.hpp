// Walks a batch of reports through a worker's plugins.
#pragma once

#include <functional>

#include "log/merger.hpp"
#include "worker/outcome.hpp"
#include "worker/plugin.hpp"

namespace mobius {

struct PluginNode {
  uint16_t id;                     // what the switch puts on its packets
  std::vector<size_t> next;        // places in the graph, each after this one's
  std::shared_ptr<Plugin> plugin;  // null for `use: rules`, which is the worker's own detector
  uint64_t packets = 0;            // that the rules were given
};

class PluginGraph {
 public:
  using Process = std::function<Outcome(const Record&, Entry)>;

  struct Waiting {
    Record record;
    Verdict verdict = Verdict::kPass;  // of the plugins
    std::optional<Outcome> outcome{};  // once the worker has processed it
    bool is_unjudged = false;          // a plugin on its way has hung, or is not loaded
  };
  struct Judged {
    Batch storage;
    std::vector<Waiting> packets;
    std::vector<std::pair<BlockPointer, Verdict>> blocks;  // those that end or spare a connection
  };

  PluginGraph(Losses& losses, std::vector<Event>& events) : losses_(losses), events_(events) {}

  // Whether there is more than the rules. If not, no frame need wait.
  bool has_plugins() const { return has_plugins_; }
  // The node that the switch has named, if it is there.
  PluginNode* claim(const Report& report, uint64_t& unclaimed);
  void hold(const Record& report) { held_.add(report.head, report.frame); }
  // Runs each plugin once, on all that its predecessors passed on.
  Judged run(const Process& process, uint64_t& unclaimed);
  void tick(uint64_t clock_ns);

  // A plugin that leaves first hands over what it has, for which `run_once` is called. A strict
  // graph keeps a built-in plugin's failure for throw_failure(), besides counting it.
  void replace(std::vector<PluginNode> nodes, bool is_strict,
               const std::function<void()>& run_once);
  void close_all(const std::function<void()>& run_once);
  void throw_failure();
  const std::vector<PluginNode>& nodes() const { return nodes_; }

 private:
  using Places = std::vector<size_t>;

  Places judge_packets(PluginNode& node, const Places& places, Judged& judged,
                       const Process& process);
  std::vector<BlockPointer> judge_blocks(Plugin& plugin, std::vector<BlockPointer> blocks,
                                         Judged& judged);
  void close(Plugin& plugin, const std::function<void()>& run_once);
  void guard(Plugin& plugin, const std::function<void()>& work);

  Losses& losses_;
  std::vector<Event>& events_;
  std::vector<PluginNode> nodes_;
  bool has_plugins_ = false, is_strict_ = false;
  Batch held_;
  std::exception_ptr failure_;
};

}  // namespace mobius
