// A fault that a user can act on. Python sees it as a MobiusError.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace mobius {

struct FileError : std::runtime_error {
  FileError(const std::string& path, const std::string& cause)
      : std::runtime_error(path + ": " + cause) {}

  // Takes the cause from errno.
  explicit FileError(const std::string& path)
      : FileError(path, std::generic_category().message(errno)) {}
};

}  // namespace mobius
