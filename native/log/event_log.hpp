// Appends events to eve.json, and alerts to fast.log too. Any thread may call any method.
#pragma once

#include <mutex>

#include "log/event.hpp"
#include "log/line_file.hpp"

namespace mobius {

class EventLog {
 public:
  struct SignatureCount {
    std::string sid, message;
    uint64_t alerts;
  };

  // A live log goes on when a write fails, and counts the events that it lost. Any other throws,
  // and counts each signature's alerts for a summary.
  EventLog(const std::string& folder, bool is_live);

  void write(const Event& event);
  void flush();
  // Opens new files if the old ones were moved away.
  void follow_rotation();

  uint64_t alerts() const { return alerts_; }
  uint64_t lost_events() const { return lost_events_; }
  // Why the latest write failed; empty if it did not.
  std::string failure() const;
  // In the order of their first alerts.
  std::vector<SignatureCount> signatures() const;

 private:
  void flush(LineFile& file);

  const bool is_live_;
  mutable std::mutex mutex_;
  LineFile eve_, fast_;
  std::atomic<uint64_t> alerts_ = 0, lost_events_ = 0;
  std::string failure_;
  std::vector<SignatureCount> signatures_;
  std::unordered_map<std::string, size_t> signature_places_;
};

}  // namespace mobius
