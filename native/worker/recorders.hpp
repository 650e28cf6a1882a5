// The built-in plugins that write traffic to disk.
#pragma once

#include <set>

#include "worker/block_plugin.hpp"

namespace mobius {

// `streams`: a file for each direction of each TCP connection.
class StreamRecorder final : public BlockPlugin {
 public:
  StreamRecorder(std::string name, const WorkerSettings& settings,
                 std::shared_ptr<StreamFiles> files)
      : BlockPlugin(std::move(name), settings, files), files_(files) {}

  size_t judge_packets(std::span<const Record> reports, std::span<Verdict> verdicts) override;
  void tick(uint64_t clock_ns) override;
  void close() override { report_flaws(); }
  Counts own_counts() const override;

 private:
  void report_flaws();

  const std::shared_ptr<StreamFiles> files_;
};

// `capture`: numbered pcap files of a bounded size, of which the newest are kept.
class CaptureRecorder final : public Plugin {
 public:
  using FileId = std::pair<uint64_t, uint64_t>;  // device and inode

  // `inputs` are being scanned, and are never deleted.
  CaptureRecorder(std::string name, std::string folder, uint64_t size, uint64_t keep,
                  std::set<FileId> inputs)
      : Plugin(std::move(name)),
        folder_(std::move(folder)),
        size_(size),
        keep_(keep),
        inputs_(std::move(inputs)) {}

  size_t judge_packets(std::span<const Record> reports, std::span<Verdict>) override;
  void tick(uint64_t) override;
  void close() override;
  Counts own_counts() const override { return {{"files", files_}}; }

 private:
  std::string path_of(uint64_t number) const;
  uint64_t make_room();
  void rotate();

  const std::string folder_;
  const uint64_t size_, keep_;
  const std::set<FileId> inputs_;
  std::unique_ptr<CaptureWriter> writer_;
  uint64_t files_ = 0;
};

}  // namespace mobius
