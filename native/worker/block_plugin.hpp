// A plugin that reassembles its packets. It has settings of its own, and so a worker of its own.
#pragma once

#include "worker/worker.hpp"

namespace mobius {

class BlockPlugin : public Plugin {
 public:
  BlockPlugin(std::string name, const WorkerSettings& settings, std::shared_ptr<BlockSink> sink)
      : Plugin(std::move(name)),
        worker_(settings, std::make_shared<Merger>(nullptr), std::move(sink)) {}

  size_t judge_packets(std::span<const Record> reports, std::span<Verdict>) override {
    for (const Record& report : reports) worker_.process(report, Entry::kListener);
    worker_.end_batch(0);
    return reports.size();
  }
  void tick(uint64_t clock_ns) override { worker_.tick(clock_ns); }
  void flush() override { worker_.finish(); }
  Counts own_counts() const override { return worker_.counts(); }

 private:
  Worker worker_;
};

}  // namespace mobius
