#include "log/event_log.hpp"

namespace mobius {
namespace {

constexpr size_t kBufferBytes = 64 << 10;

}  // namespace

EventLog::EventLog(const std::string& folder, bool is_live)
    : is_live_(is_live),
      eve_(folder + "/eve.json", !is_live),
      fast_(folder + "/fast.log", !is_live) {}

void EventLog::write(const Event& event) {
  const std::lock_guard lock(mutex_);
  if (!event.json.empty()) eve_.waiting.append(event.json).push_back('\n');
  if (const auto& alert = event.alert) {
    ++alerts_;
    alert->append_line(fast_.waiting);
    if (!is_live_) {
      const auto [place, is_new] =
          signature_places_.try_emplace(alert->sid + ' ' + alert->message, signatures_.size());
      if (is_new) signatures_.push_back({alert->sid, alert->message, 0});
      ++signatures_[place->second].alerts;
    }
  }
  if (eve_.waiting.size() + fast_.waiting.size() < kBufferBytes) return;
  for (LineFile* file : {&eve_, &fast_}) flush(*file);
}

void EventLog::flush() {
  const std::lock_guard lock(mutex_);
  for (LineFile* file : {&eve_, &fast_}) flush(*file);
}

void EventLog::flush(LineFile& file) {
  if (file.waiting.empty()) return;
  try {
    file.flush();
    if (&file == &eve_) failure_.clear();
  } catch (const FileError& error) {
    if (&file == &eve_) lost_events_ += std::ranges::count(file.waiting, '\n');
    file.waiting.clear();
    failure_ = error.what();
    if (!is_live_) throw;
  }
}

void EventLog::follow_rotation() {
  const std::lock_guard lock(mutex_);
  for (LineFile* file : {&eve_, &fast_}) {
    if (!file->was_moved()) continue;
    flush(*file);
    try {
      *file = LineFile(file->path(), !is_live_);
    } catch (const FileError& error) {
      failure_ = error.what();
    }
  }
}

std::string EventLog::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

std::vector<EventLog::SignatureCount> EventLog::signatures() const {
  const std::lock_guard lock(mutex_);
  return signatures_;
}

}  // namespace mobius
