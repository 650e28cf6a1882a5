#include "log/line_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <thread>

namespace mobius {
namespace {

struct stat status_of(int descriptor) {
  struct stat status{};
  fstat(descriptor, &status);
  return status;
}

}  // namespace

LineFile::LineFile(std::string path, bool may_wait)
    : path_(std::move(path)),
      descriptor_(
          open(path_.c_str(),
               O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | (may_wait ? 0 : O_NONBLOCK), kFileMode),
          path_) {
  end_half_line();
}

// One that a killed process left would swallow the first event.
void LineFile::end_half_line() {
  const off_t size = status_of(descriptor_).st_size;
  const int reader = size ? open(path_.c_str(), O_RDONLY | O_CLOEXEC) : -1;
  if (reader < 0) return;
  char last = '\n';
  if (pread(Descriptor(reader, path_), &last, 1, size - 1) != 1 || last == '\n') return;
  std::this_thread::sleep_for(std::chrono::milliseconds(50));  // or a live one is writing it now
  ends_in_half_line_ = status_of(descriptor_).st_size == size;
}

// The kernel appends one write as a whole, so no lock is needed, and no reader can hold one.
void LineFile::flush() {
  if (ends_in_half_line_ && write(descriptor_, "\n", 1) != 1) throw FileError(path_);
  ends_in_half_line_ = false;
  for (size_t written = 0; written < waiting.size();) {
    const ssize_t count = write(descriptor_, &waiting[written], waiting.size() - written);
    if (count < 0 && errno != EINTR) {
      const FileError error(path_);
      const size_t whole = std::string_view(waiting).substr(0, written).rfind('\n') + 1;
      const off_t end = lseek(descriptor_, 0, SEEK_CUR);
      if (whole < written) {
        ends_in_half_line_ = end != status_of(descriptor_).st_size ||
                             ftruncate(descriptor_, end - (written - whole));
      }
      waiting.erase(0, whole);
      throw error;
    }
    written += std::max<ssize_t>(count, 0);
  }
  waiting.clear();
}

bool LineFile::was_moved() const {
  struct stat named;
  return stat(path_.c_str(), &named) || named.st_ino != status_of(descriptor_).st_ino;
}

}  // namespace mobius
