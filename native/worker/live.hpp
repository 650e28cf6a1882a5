// A worker behind a switch that runs elsewhere.
#pragma once

#include "source/interface.hpp"
#include "worker/worker.hpp"

namespace mobius {

// Takes a batch of reports, logs their alerts, and returns the frames for the switch.
Batch feed(Worker& worker, Bytes reports);

// A worker's end of its link to the switch. One thread serves, and any may send.
class Link {
 public:
  explicit Link(const std::string& name) : interface_(0, name) {}

  // Feeds the worker what arrives within that time. False if nothing did.
  bool serve(Worker& worker, std::chrono::duration<double> duration);
  void send(Bytes batch);
  // Frames that found the ring full, and frames that could not be sent.
  std::pair<uint64_t, uint64_t> losses();

 private:
  void receive(int milliseconds);

  std::mutex mutex_;
  Interface interface_;
  Batch arrived_;
};

}  // namespace mobius
