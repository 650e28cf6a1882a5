#include "ports.hpp"

#include <poll.h>
#include <sys/eventfd.h>

namespace mobius::embedded {
namespace {

constexpr size_t kMostBytesFromController = 1 << 20;
constexpr size_t kMostBytesToController = 16 << 20;

}  // namespace

Ports::Ports(Device& device, const std::map<uint32_t, std::string>& interfaces,
             std::optional<uint32_t> cpu_port)
    : device_(device),
      cpu_port_(cpu_port),
      doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {
  for (const auto& [port, name] : interfaces)
    by_port_.at(port) = &interfaces_.emplace_back(port, name);
  thread_ = std::thread([this] { run(); });
}

uint64_t Ports::now_ns() const {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_).count();
}

void Ports::inject(Bytes frame) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] {
    return stopping_ || from_controller_.bytes().size() < kMostBytesFromController;
  });
  if (from_controller_.bytes().empty()) eventfd_write(doorbell_, 1);
  from_controller_.add({0, cpu_port_.value(), now_ns()}, frame);
}

std::vector<uint8_t> Ports::wait(std::chrono::duration<double> timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [this] {
    return stopping_ || has_digests_ || !to_controller_.bytes().empty();
  });
  const Bytes batch = to_controller_.bytes();
  has_digests_ = false;
  to_controller_.clear();
  return {batch.begin(), batch.end()};
}

PortLosses Ports::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  eventfd_write(doorbell_, 1);
  if (thread_.joinable()) thread_.join();
  PortLosses total{.packet_ins = lost_packet_ins_};
  for (Interface& interface : interfaces_) {
    const auto [arrived, not_received, not_sent] = interface.stats();
    total.not_received += not_received;
    total.not_sent += not_sent;
  }
  return total;
}

void Ports::run() {
  while (!stopping_) {
    gather();
    if (arrived_.bytes().empty()) {
      sleep();
      continue;
    }
    leaving_.clear();
    device_.process(arrived_.bytes(), leaving_);
    scatter();
  }
}

void Ports::gather() {
  arrived_.clear();
  {
    const std::lock_guard lock(mutex_);
    if (!from_controller_.bytes().empty()) {
      std::swap(arrived_, from_controller_);
      changed_.notify_all();
    }
  }
  const uint64_t time_ns = now_ns();
  for (Interface& interface : interfaces_) interface.receive(time_ns, arrived_);
}

// Interfaces go first, so that a frame for the controller proves that earlier ones have left.
void Ports::scatter() {
  bool for_controller = false;
  for_each_record(leaving_.bytes(), [&](const RecordHead& head, Bytes frame) {
    for_controller |= head.port == cpu_port_;
    if (Interface* interface = by_port_[head.port]) interface->send(frame);
  });
  for (Interface& interface : interfaces_) interface.flush();
  const bool has_digests =
      device_.with_pipeline([](auto& pipeline) { return pipeline && !pipeline->digests.empty(); });
  if (!for_controller && !has_digests) return;

  const std::lock_guard lock(mutex_);
  has_digests_ |= has_digests;
  for_each_record(leaving_.bytes(), [&](const RecordHead& head, Bytes frame) {
    if (head.port != cpu_port_) return;
    if (to_controller_.bytes().size() < kMostBytesToController) {
      to_controller_.add(head, frame);
    } else {
      ++lost_packet_ins_;
    }
  });
  changed_.notify_all();
}

void Ports::sleep() {
  std::vector<pollfd> watched;
  for (const Interface& interface : interfaces_)
    watched.push_back({interface.descriptor(), POLLIN, 0});
  watched.push_back({doorbell_, POLLIN, 0});
  poll(watched.data(), watched.size(), -1);
  for (size_t i = 0; i < interfaces_.size(); ++i) {
    if (watched[i].revents & POLLERR) interfaces_[i].clear_error();
  }
  eventfd_t rings;
  if (watched.back().revents) eventfd_read(doorbell_, &rings);
}

}  // namespace mobius::embedded
