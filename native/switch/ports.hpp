// The switch in real time: one thread that forwards between interfaces and the CPU port.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <thread>

#include "device.hpp"
#include "log/capture_writer.hpp"
#include "source/interface.hpp"

namespace mobius::embedded {

class Ports {
 public:
  // With a `folder`, each interface's frames are written to NAME_in.pcap and NAME_out.pcap there.
  Ports(Device& device, const std::map<uint32_t, std::string>& interfaces,
        std::optional<uint32_t> cpu_port, const std::optional<std::string>& folder);
  ~Ports() { stop(); }

  // A frame from the controller. Waits while many others have not been processed.
  void inject(Bytes frame);
  // The batch of frames for the controller, once there is one, or a digest, or time is up.
  std::vector<uint8_t> wait(std::chrono::duration<double> timeout);
  // Ends the thread. Returns how many frames found the controller's queue full.
  uint64_t stop();
  uint64_t uncaptured() const { return uncaptured_; }

  // For the interfaces, in the order of their ports.
  void attach(size_t index);
  std::vector<bool> was_down();
  std::vector<Counts> stats();

 private:
  using Captures = std::map<uint32_t, CaptureWriter>;

  void run();
  void capture(const Batch& frames, Captures& files);
  void gather();
  void process();
  void scatter();
  void sleep();
  uint64_t now_ns() const;

  Device& device_;
  const std::optional<uint32_t> cpu_port_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const Descriptor doorbell_;
  FairMutex interfaces_mutex_;
  std::deque<Interface> interfaces_;
  std::vector<Interface*> listed_;
  std::array<Interface*, kDropPort + 1> by_port_{};
  Batch arrived_, leaving_;
  std::vector<uint8_t> priorities_;  // of the frames that leave
  Captures captures_in_, captures_out_;
  std::atomic<uint64_t> uncaptured_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  Batch from_controller_, to_controller_;
  size_t packet_ins_ = 0;
  bool has_digests_ = false;
  uint64_t lost_packet_ins_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace mobius::embedded
