// What a worker needs of a switch in its own process. The embedded switch's module implements it.
#pragma once

#include "common/batch.hpp"

namespace mobius {

class Switch {
 public:
  static constexpr char kCapsuleName[] = "mobius.Switch";

  // Keeps the controller out, so that a run of frames pays for one lock.
  virtual void lock() = 0;
  virtual void unlock() = 0;
  // Runs a frame to completion, and appends what comes out. The caller holds the lock.
  virtual void run(const RecordHead& head, Bytes frame, Batch& output) = 0;

 protected:
  ~Switch() = default;
};

}  // namespace mobius
