#include "log/alert_captures.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cinttypes>
#include <filesystem>

#include "log/capture_writer.hpp"

namespace mobius {
namespace {

uint64_t in_whole_blocks(uint64_t bytes) { return (bytes | 4095) + 1; }

}  // namespace

AlertCaptures::AlertCaptures(std::string folder, uint64_t disk_cap, bool is_live)
    : folder_(std::move(folder)), disk_cap_(disk_cap), is_live_(is_live) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, error)) {
    File file{};
    const std::string name = entry.path().filename();
    std::sscanf(name.c_str(), "alert-%18" SCNu64 "-%18" SCNu64, &file.number, &file.second);
    if (!path_of(file).ends_with('/' + name) || !entry.is_regular_file(error)) continue;
    const uint64_t size = entry.file_size(error);
    bytes_ += file.bytes = in_whole_blocks(error ? 0 : size);
    number_ = std::max(number_, file.number);
    files_.push_back(file);
  }
  std::ranges::sort(files_, {}, &File::number);
}

// With the time, a name is not used again after the folder has been emptied.
std::string AlertCaptures::path_of(const File& file) const {
  char name[64];
  std::snprintf(name, sizeof name, "/alert-%08" PRIu64 "-%" PRIu64 ".pcap", file.number,
                file.second);
  return folder_ + name;
}

std::string AlertCaptures::save(const std::shared_ptr<const SavedFrames>& frames) {
  if (!frames || frames->empty()) return {};
  const std::lock_guard lock(mutex_);
  if (frames != latest_) {
    latest_.reset();
    uint64_t size = CaptureWriter::kFileHeaderBytes;
    for (const auto& frame : *frames) size += CaptureWriter::size_of(frame->bytes);
    File file{frames->back()->time_ns / kSecond, 0, in_whole_blocks(size)};
    make_room(file.bytes);
    try {
      write(file, *frames);
      failure_.clear();
    } catch (const FileError& error) {
      if (!is_live_) throw;
      // Without the file's name, so that a failure that lasts stays the same.
      failure_ = folder_ + std::string(error.what()).substr(path_of(file).size());
      ++lost_files_;
      return {};
    }
    files_.push_back(file);
    bytes_ += file.bytes;
    latest_ = frames;
  }
  return path_of(files_.back());
}

std::string AlertCaptures::failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void AlertCaptures::make_room(uint64_t bytes) {
  for (; !files_.empty() && bytes_ + bytes > disk_cap_; files_.pop_front()) {
    unlink(path_of(files_.front()).c_str());
    bytes_ -= files_.front().bytes;
  }
}

void AlertCaptures::write(File& file, const SavedFrames& frames) {
  const auto create = [&] {
    file.number = ++number_;
    return open(path_of(file).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kFileMode);
  };
  int made = create();
  if (made < 0 && errno == ENOENT) {
    mkdir(folder_.c_str(), kFolderMode);
    made = create();
  }
  while (made < 0 && errno == EEXIST) made = create();
  const std::string path = path_of(file);
  Descriptor descriptor(made, path);
  try {
    CaptureWriter writer(path, std::move(descriptor));
    for (const auto& frame : frames) writer.write(frame->bytes, frame->wire_length, frame->time_ns);
    writer.flush();
  } catch (const FileError&) {
    unlink(path.c_str());
    throw;
  }
}

}  // namespace mobius
