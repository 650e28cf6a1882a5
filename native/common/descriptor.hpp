// A file descriptor that closes itself.
#pragma once

#include <unistd.h>

#include <utility>

#include "common/error.hpp"

namespace mobius {

// What Mobius writes is closed to other users.
constexpr mode_t kFileMode = 0640, kFolderMode = 0750;

class Descriptor {
 public:
  // Throws for the result of a call that failed.
  Descriptor(int number, const std::string& name) : number_(number) {
    if (number < 0) throw FileError(name);
  }
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  operator int() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

}  // namespace mobius
