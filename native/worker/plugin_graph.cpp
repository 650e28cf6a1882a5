#include "worker/plugin_graph.hpp"

namespace mobius {

PluginNode* PluginGraph::claim(const Report& report, uint64_t& unclaimed) {
  const uint16_t id = report.header->plugin;
  const auto node = std::ranges::find(nodes_, id, &PluginNode::id);
  if (node == nodes_.end()) {
    ++unclaimed;
    if (id) losses_.add(Loss::kPlugin, report.wire_length);
    return nullptr;
  }
  node->packets += !has_plugins_;
  return &*node;
}

PluginGraph::Judged PluginGraph::run(const Process& process, uint64_t& unclaimed) {
  Judged judged{std::exchange(held_, {}), {}, {}};
  std::vector<Places> packets(nodes_.size());
  std::vector<std::vector<BlockPointer>> blocks(nodes_.size());
  for (const Record& record : records_of(judged.storage.bytes())) {
    const PluginNode* const node = claim(Report::from_switch(record), unclaimed);
    if (node) packets[node - nodes_.data()].push_back(judged.packets.size());
    judged.packets.push_back({.record = record, .is_unjudged = !node});
  }
  for (size_t at = 0; at < nodes_.size(); ++at) {
    Plugin* const plugin = nodes_[at].plugin.get();
    if (plugin && plugin->closed) continue;
    const Places passed = judge_packets(nodes_[at], packets[at], judged, process);
    const bool has_blocks = plugin && plugin->takes_blocks();
    if (has_blocks) blocks[at] = judge_blocks(*plugin, std::move(blocks[at]), judged);
    // Where paths join, a plugin gets each packet or block once.
    for (const size_t next : nodes_[at].next) {
      if (has_blocks && nodes_[next].plugin && nodes_[next].plugin->takes_blocks()) {
        const auto is_new = [&, had = blocks[next]](auto& block) {
          return !std::ranges::count(had, block);
        };
        std::ranges::copy_if(blocks[at], std::back_inserter(blocks[next]), is_new);
      } else {
        std::ranges::set_union(std::exchange(packets[next], {}), passed,
                               std::back_inserter(packets[next]));
      }
    }
  }
  for (Waiting& packet : judged.packets) {
    if (!packet.outcome) packet.outcome = process(packet.record, Entry::kFlows);
  }
  return judged;
}

PluginGraph::Places PluginGraph::judge_packets(PluginNode& node, const Places& places,
                                               Judged& judged, const Process& process) {
  if (places.empty()) return {};
  std::vector<Verdict> verdicts(places.size(), Verdict::kPass);
  std::vector<Record> records;
  for (const size_t place : places) records.push_back(judged.packets[place].record);
  if (Plugin* const plugin = node.plugin.get()) {
    plugin->counts["packets"] += places.size();
    guard(*plugin, [&] {
      for (size_t i = plugin->judge_packets(records, verdicts); i < places.size(); ++i) {
        losses_.add(Loss::kPlugin, Report::from_switch(records[i]).wire_length);
        judged.packets[places[i]].is_unjudged = true;
      }
    });
  } else {
    node.packets += places.size();
  }
  Places passed;
  for (size_t i = 0; i < places.size(); ++i) {
    Waiting& packet = judged.packets[places[i]];
    if (!node.plugin && !packet.outcome) packet.outcome = process(packet.record, Entry::kListener);
    const Verdict verdict = node.plugin ? verdicts[i] : packet.outcome->verdict;
    if (verdict == Verdict::kPass) passed.push_back(places[i]);
    if (verdict == Verdict::kPass || !node.plugin) continue;
    ++node.plugin->counts[name_of(verdict)];
    packet.verdict = std::max(packet.verdict, verdict);
  }
  return passed;
}

std::vector<BlockPointer> PluginGraph::judge_blocks(Plugin& plugin,
                                                    std::vector<BlockPointer> blocks,
                                                    Judged& judged) {
  std::ranges::move(plugin.new_blocks(), std::back_inserter(blocks));
  if (blocks.empty()) return {};
  plugin.counts["blocks"] += blocks.size();
  std::vector<Verdict> verdicts(blocks.size(), Verdict::kPass);
  guard(plugin, [&] {
    for (const BlockPointer& bypassed :
         std::span(blocks).subspan(plugin.judge_blocks(blocks, verdicts))) {
      losses_.add(Loss::kPlugin, bypassed->bytes.size());
    }
  });
  std::vector<BlockPointer> passed;
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (verdicts[i] == Verdict::kPass) {
      passed.push_back(blocks[i]);
      continue;
    }
    ++plugin.counts[name_of(verdicts[i])];
    if (verdicts[i] != Verdict::kHandBack) judged.blocks.emplace_back(blocks[i], verdicts[i]);
  }
  return passed;
}

void PluginGraph::tick(uint64_t clock_ns) {
  for (const PluginNode& node : nodes_) {
    if (node.plugin && !node.plugin->closed)
      guard(*node.plugin, [&] { node.plugin->tick(clock_ns); });
  }
}

void PluginGraph::replace(std::vector<PluginNode> nodes, bool is_strict,
                          const std::function<void()>& run_once) {
  for (const PluginNode& old : nodes_) {
    if (old.plugin && !std::ranges::count(nodes, old.plugin, &PluginNode::plugin))
      close(*old.plugin, run_once);
    const auto same = std::ranges::find(nodes, old.id, &PluginNode::id);
    if (same != nodes.end()) same->packets = old.packets;
  }
  nodes_ = std::move(nodes);
  is_strict_ = is_strict;
  has_plugins_ =
      std::ranges::any_of(nodes_, [](const PluginNode& node) { return bool(node.plugin); });
}

void PluginGraph::close_all(const std::function<void()>& run_once) {
  for (const PluginNode& node : nodes_) {
    if (node.plugin) close(*node.plugin, run_once);
  }
}

void PluginGraph::close(Plugin& plugin, const std::function<void()>& run_once) {
  if (plugin.closed) return;
  guard(plugin, [&] { plugin.flush(); });
  run_once();
  plugin.closed = true;
  guard(plugin, [&] { plugin.close(); });
}

void PluginGraph::guard(Plugin& plugin, const std::function<void()>& work) {
  try {
    work();
  } catch (const FileError& error) {
    // A file's name need not be UTF-8, as an event's text must.
    std::string message = error.what();
    std::ranges::replace_if(message, [](uint8_t byte) { return byte > 0x7F; }, '?');
    plugin.fail(message);
    if (is_strict_ && !failure_) failure_ = std::current_exception();
  }
  std::ranges::move(std::exchange(plugin.events, {}), std::back_inserter(events_));
}

void PluginGraph::throw_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace mobius
