// Turns capture files into batches for the switch's CPU port.
#pragma once

#include <deque>
#include <mutex>

#include "source/capture_clock.hpp"
#include "source/capture_file.hpp"
#include "source/packet_filter.hpp"

namespace mobius {

// A file, or the files of a folder. In a folder, those that are not captures are passed over.
struct CaptureSource {
  std::string path;
  std::optional<std::vector<std::string>> files;
};

class CaptureReader {
 public:
  // The sources are merged by time. `filter` is BPF, or empty.
  CaptureReader(const std::vector<CaptureSource>& sources, const std::string& filter,
                uint16_t ingress_port);
  CaptureReader(const CaptureReader&) = delete;

  // Replaces the batch with the next packets, up to that number. It is short if a pipe has no more
  // for now, and empty at the end. The packets before a damaged one come, and the next call throws.
  void read(Batch& batch, uint64_t last_number = UINT64_MAX);
  // Ends the capture after what has been read. Any thread may call it.
  void stop() { stopping_ = true; }

  uint64_t clock_ns() const { return clock_ns_; }

  // Any thread may ask for these.
  uint64_t packets() const { return packets_; }
  uint64_t position() const { return position_; }
  std::vector<std::string> warnings() const {
    const std::lock_guard lock(mutex_);
    return warnings_;
  }

 private:
  using File = std::unique_ptr<CaptureFile>;

  void add_source(const std::string& path, bool is_only);
  bool advance(CaptureFile& file);
  CaptureFile* next_file();
  void fill(Batch& batch, uint64_t last_number);
  bool add_frame(Batch& batch, CaptureFile& file);

  const uint16_t ingress_port_;
  std::optional<PacketFilter> filter_;
  std::atomic<bool> stopping_ = false;
  std::deque<std::pair<uint64_t, std::string>> waiting_;  // by the time of the first packet
  std::vector<File> open_;                                // each at its next frame
  std::vector<File> unread_;                              // these have yet to move to it
  CaptureClock clock_;
  std::atomic<uint64_t> packets_ = 0, position_ = 0;
  uint64_t clock_ns_ = 0, finished_bytes_ = 0;
  mutable std::mutex mutex_;
  std::vector<std::string> warnings_;
  std::exception_ptr failure_;
};

}  // namespace mobius
