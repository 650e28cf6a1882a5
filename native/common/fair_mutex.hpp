// A mutex that a busy thread cannot take again ahead of one that waits.
#pragma once

#include <mutex>

namespace mobius {

class FairMutex {
 public:
  void lock() {
    const std::lock_guard first_in_line(next_);
    held_.lock();
  }
  void unlock() { held_.unlock(); }

 private:
  std::mutex next_, held_;
};

}  // namespace mobius
