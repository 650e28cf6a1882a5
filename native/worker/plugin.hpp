// A node of the plugin graph: a built-in plugin, or the stand-in of a Python one.
#pragma once

#include "log/event.hpp"
#include "stream/block_queue.hpp"

namespace mobius {

class Plugin {
 public:
  explicit Plugin(std::string name) : name(std::move(name)) {}
  virtual ~Plugin() = default;

  // These are given a verdict of kPass for each, and return how many they looked at.
  virtual size_t judge_packets(std::span<const Record> reports, std::span<Verdict> verdicts) = 0;
  virtual size_t judge_blocks(std::span<const BlockPointer> blocks, std::span<Verdict>) {
    return blocks.size();
  }
  virtual bool takes_blocks() const { return false; }
  virtual std::vector<BlockPointer> new_blocks() { return {}; }
  virtual void tick(uint64_t) {}
  // Ends every connection, so that new_blocks() gives what was waiting.
  virtual void flush() {}
  virtual void close() {}
  // Beside `counts`.
  virtual Counts own_counts() const { return {}; }

  void fail(const std::string& message, bool is_hung = false) {
    const uint64_t errors = ++counts["errors"];
    last_error = message;
    if (is_hung) state = "hung";
    // Ever more rarely, or a plugin that fails on each packet would fill the log.
    if (is_hung || std::has_single_bit(errors)) {
      events.push_back(plugin_error_event(name, message, errors, state));
    }
  }

  const std::string name;
  std::string state = "running";
  std::optional<std::string> last_error;
  Counts counts{{"packets", 0}, {"errors", 0}};
  std::vector<Event> events;  // the worker logs them, so that a full disk is no plugin's fault
  bool closed = false;
};

}  // namespace mobius
