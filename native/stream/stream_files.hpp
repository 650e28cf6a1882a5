// Writes each direction of each connection to a file, named as tcpflow names it.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

#include "stream/block.hpp"

namespace mobius {

// No file stays open between blocks, so the count of flows is not bound by that of descriptors.
class StreamFiles : public BlockSink {
 public:
  // How many zeros one file may get. After a gap that needs more, the stream goes on in a new file.
  static constexpr uint64_t kMostZeros = 16 << 20;

  // What is wrong with a finished stream.
  struct Flaws {
    std::string file;  // its first
    uint64_t gaps = 0, gap_bytes = 0, conflicts = 0;
    int64_t first_offset = -1;
    uint64_t time_ns = 0;  // of its last packet
  };

  explicit StreamFiles(std::string folder) : folder_(std::move(folder)) {}

  void take(const Block& block) override;
  // Any thread may call these two.
  std::vector<Flaws> take_flaws() {
    const std::lock_guard lock(mutex_);
    return std::exchange(flaws_, {});
  }
  uint64_t files() const { return files_; }

 private:
  struct Progress {
    int64_t copy = -1;  // the file's number among those of its name; -1 until it is created
    int64_t first_copy = -1;
    int64_t base = 0;  // the offset of the file's first byte
    uint64_t zeros = 0;
    Flaws flaws;
  };
  class File;

  void write(const Block& block, int side, Progress& stream);
  void create(const std::string& path, Progress& stream, File& file);

  std::string folder_;
  std::unordered_map<uint64_t, std::array<Progress, 2>> connections_;
  std::mutex mutex_;
  std::vector<Flaws> flaws_;
  std::atomic<uint64_t> files_ = 0;
};

}  // namespace mobius
