// A log file that gets whole lines or none, while other processes append theirs.
#pragma once

#include "common/descriptor.hpp"

namespace mobius {

class LineFile {
 public:
  // Unless it `may_wait`, a pipe that is full fails a write, as a full disk does.
  LineFile(std::string path, bool may_wait);

  // Writes what waits. If that throws, `waiting` is left with the lines that were not written.
  void flush();
  // Whether its name now leads elsewhere, as after logrotate.
  bool was_moved() const;
  const std::string& path() const { return path_; }

  std::string waiting;

 private:
  void end_half_line();

  std::string path_;
  Descriptor descriptor_;
  bool ends_in_half_line_ = false;
};

}  // namespace mobius
