// A log file that gets whole lines or none, while other processes append theirs.
#pragma once

#include "common/descriptor.hpp"

namespace mobius {

class LineFile {
 public:
  explicit LineFile(std::string path);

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
};

}  // namespace mobius
