// Workers on interfaces. Each has a ring on every interface, and a switch of its own.
#pragma once

#include <deque>

#include "source/interface.hpp"
#include "worker/worker.hpp"

namespace mobius {

// The interfaces are the switch's ports, from 1. One thread serves each worker, and any thread may
// call the other methods.
class Rings {
 public:
  // Unless it `forwards`, it never transmits.
  Rings(std::vector<std::string> names, const std::vector<std::shared_ptr<Worker>>& workers,
        bool forwards);
  Rings(const Rings&) = delete;
  ~Rings();

  // Gives that interface new rings. A link that comes back needs them, as the kernel may then
  // divide its flows in another order.
  void attach(size_t index);
  // Feeds the worker what arrives within that time. False if nothing did.
  bool serve(size_t worker, std::chrono::duration<double> duration);
  // Sends what the workers have forwarded outside serve().
  void flush();

  // These are for each interface. It was down if it has been since attach().
  std::vector<bool> was_down();
  std::vector<Counts> stats();

 private:
  struct Port {
    std::unique_ptr<Interface> ring;  // null until the interface can be read
    Batch leaving;
    Counts earlier;  // of the rings that were given up, and of the time without one
  };
  struct Share {
    std::shared_ptr<Worker> worker;
    std::mutex mutex;  // for the ports
    std::vector<Port> ports;
    std::vector<Interface*> open;
    Batch arrived, entering;
  };

  void receive(Share& share, int milliseconds);
  void process(Share& share);
  void keep_tunnels_whole(Share& share);
  static void send(Share& share, uint16_t port, Bytes frame);
  void flush_ports(Share& share);

  const std::vector<std::string> names_;
  const bool forwards_;
  std::deque<Share> shares_;
  std::optional<TunnelPorts> tunnels_;  // the same for all interfaces, so that they divide alike
  std::atomic<bool> keeps_tunnels_whole_ = false;
};

}  // namespace mobius
