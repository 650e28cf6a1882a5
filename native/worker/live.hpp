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
  explicit Link(const std::string& name);

  // Feeds the worker what arrives within that time. False if nothing did.
  bool serve(Worker& worker, std::chrono::duration<double> duration);
  void send(Bytes batch);

  // As those of Rings, for its one interface. `kernel_packets` leaves out answers to its orders.
  void attach(size_t);
  std::vector<bool> was_down();
  std::vector<Counts> stats();

 private:
  void receive(int milliseconds);

  std::mutex mutex_;
  Interface interface_;
  Interface
      counter_;  // a ring that is never read, for the kernel's count of what passes its filter
  Batch arrived_;
};

}  // namespace mobius
