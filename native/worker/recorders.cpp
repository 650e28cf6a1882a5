#include "worker/recorders.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cinttypes>
#include <filesystem>

namespace mobius {

size_t StreamRecorder::judge_packets(std::span<const Record> reports, std::span<Verdict> verdicts) {
  BlockPlugin::judge_packets(reports, verdicts);
  report_flaws();
  return reports.size();
}

void StreamRecorder::tick(uint64_t clock_ns) {
  BlockPlugin::tick(clock_ns);
  report_flaws();
}

void StreamRecorder::report_flaws() {
  for (const auto& flaws : files_->take_flaws()) events.push_back(stream_file_event(name, flaws));
}

Counts StreamRecorder::own_counts() const {
  Counts own = BlockPlugin::own_counts();
  own["files"] = files_->files();
  return own;
}

size_t CaptureRecorder::judge_packets(std::span<const Record> reports, std::span<Verdict>) {
  try {
    for (const Record& record : reports) {
      const Report report = Report::from_switch(record);
      if (!writer_ || !writer_->has_room(report, size_)) rotate();
      writer_->write(report);
    }
  } catch (const FileError&) {
    writer_.reset();  // its file may end in mid-packet
    throw;
  }
  return reports.size();
}

void CaptureRecorder::tick(uint64_t) {
  if (writer_) writer_->flush();
}

void CaptureRecorder::close() {
  if (const auto writer = std::move(writer_)) writer->flush();
}

std::string CaptureRecorder::path_of(uint64_t number) const {
  char name[48];
  std::snprintf(name, sizeof name, "/capture-%08" PRIu64 ".pcap", number);
  return folder_ + name;
}

// Deletes the oldest files, and returns the highest number that was there. Earlier runs and other
// workers may have files here too, and a worker locks the one that it writes.
uint64_t CaptureRecorder::make_room() {
  std::set<uint64_t> numbers;
  uint64_t highest = 0;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, error)) {
    const std::string name = entry.path().filename();
    uint64_t number;
    struct stat status;
    if (std::sscanf(name.c_str(), "capture-%8" SCNu64, &number) != 1 ||
        !path_of(number).ends_with('/' + name) || stat(entry.path().c_str(), &status)) {
      continue;
    }
    highest = std::max(highest, number);
    if (!inputs_.contains({status.st_dev, status.st_ino})) numbers.insert(number);
  }
  size_t left = numbers.size();
  for (auto oldest = numbers.begin(); oldest != numbers.end() && left >= keep_; ++oldest) {
    const std::string path = path_of(*oldest);
    const int file = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file >= 0 && flock(Descriptor(file, path), LOCK_SH | LOCK_NB)) continue;
    unlink(path.c_str());
    --left;
  }
  return highest;
}

void CaptureRecorder::rotate() {
  close();
  for (uint64_t number = make_room() + 1; !writer_; ++number) {
    const std::string path = path_of(number);
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kFileMode);
    if (file < 0 && errno == EEXIST) continue;
    Descriptor made(file, path);
    flock(made, LOCK_EX | LOCK_NB);
    writer_ = std::make_unique<CaptureWriter>(path, std::move(made));
    ++files_;
  }
}

}  // namespace mobius
