// A folder with a capture file for each alert, in which the oldest files make way for new ones.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "log/recent_packets.hpp"

namespace mobius {

// Any thread may call it.
class AlertCaptures {
 public:
  // The files that an earlier run left there count towards `disk_cap`. When a file cannot be
  // written, a live folder counts that and goes on, and any other throws.
  AlertCaptures(std::string folder, uint64_t disk_cap, bool is_live);

  // Returns the file's path, or nothing if there is none. Alerts that follow each other with
  // the same frames share a file.
  std::string save(const std::shared_ptr<const SavedFrames>& frames);

  uint64_t lost_files() const { return lost_files_; }
  // Why the latest file could not be written; empty if it could.
  std::string failure();

 private:
  struct File {
    uint64_t second, number, bytes;
  };

  std::string path_of(const File& file) const;
  void make_room(uint64_t bytes);
  void write(File& file, const SavedFrames& frames);

  const std::string folder_;
  const uint64_t disk_cap_;
  const bool is_live_;
  std::atomic<uint64_t> lost_files_ = 0;
  std::mutex mutex_;
  std::string failure_;
  std::deque<File> files_;  // oldest first
  uint64_t bytes_ = 0, number_ = 0;
  std::shared_ptr<const SavedFrames> latest_;
};

}  // namespace mobius
