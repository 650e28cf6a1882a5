#include "ports.hpp"

#include <poll.h>
#include <sys/eventfd.h>

namespace mobius::embedded {
namespace {

constexpr size_t kMostBytesFromController = 1 << 20;
// Frames for the controller keep their order, and those with a priority have the last places.
constexpr size_t kMostBytesToController = 32 << 20;
constexpr size_t kMostPlainBytes = 16 << 20, kMostPlainFrames = 1 << 14;

}  // namespace

Ports::Ports(Device& device, const std::map<uint32_t, std::string>& interfaces,
             std::optional<uint32_t> cpu_port, const std::optional<std::string>& folder)
    : device_(device),
      cpu_port_(cpu_port),
      doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {
  for (const auto& [port, name] : interfaces) {
    listed_.push_back(by_port_.at(port) = &interfaces_.emplace_back(port, name));
    if (!folder) continue;
    captures_in_.try_emplace(port, *folder + "/" + name + "_in.pcap").first->second.flush();
    captures_out_.try_emplace(port, *folder + "/" + name + "_out.pcap").first->second.flush();
  }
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
  packet_ins_ = 0;
  return {batch.begin(), batch.end()};
}

uint64_t Ports::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  eventfd_write(doorbell_, 1);
  if (thread_.joinable()) thread_.join();
  return lost_packet_ins_;
}

void Ports::attach(size_t index) {
  const std::lock_guard lock(interfaces_mutex_);
  interfaces_.at(index).attach();
}

std::vector<bool> Ports::was_down() {
  const std::lock_guard lock(interfaces_mutex_);
  std::vector<bool> down;
  for (Interface& interface : interfaces_) down.push_back(interface.was_down());
  return down;
}

std::vector<Counts> Ports::stats() {
  const std::lock_guard lock(interfaces_mutex_);
  std::vector<Counts> counts;
  for (Interface& interface : interfaces_) add_counts(counts.emplace_back(), interface.stats());
  return counts;
}

void Ports::run() {
  while (!stopping_) {
    gather();
    if (arrived_.bytes().empty()) {
      sleep();
      continue;
    }
    process();
    capture(arrived_, captures_in_);
    capture(leaving_, captures_out_);
    scatter();
  }
}

// A full disk is no reason to stop forwarding.
void Ports::capture(const Batch& frames, Captures& files) {
  if (files.empty()) return;
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  for_each_record(frames.bytes(), [&](const RecordHead& head, Bytes frame) {
    const auto file = files.find(head.port);
    if (file == files.end()) return;
    try {
      file->second.write(frame, frame.size(), now.count());
      file->second.flush();
    } catch (const FileError&) {
      ++uncaptured_;
    }
  });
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
  const std::lock_guard lock(interfaces_mutex_);
  Interface::receive(listed_, time_ns, arrived_);
}

void Ports::process() {
  leaving_.clear();
  priorities_.clear();
  device_.with_pipeline([&](auto& pipeline) {
    if (!pipeline) return;
    pipeline->priorities = &priorities_;
    for_each_record(arrived_.bytes(), [&](const RecordHead& head, Bytes frame) {
      pipeline->process(head, frame, leaving_);
    });
    pipeline->priorities = nullptr;
  });
}

// Interfaces go first, so that a frame for the controller proves that earlier ones have left.
void Ports::scatter() {
  bool for_controller = false;
  std::unique_lock sending(interfaces_mutex_);
  for_each_record(leaving_.bytes(), [&](const RecordHead& head, Bytes frame) {
    for_controller |= head.port == cpu_port_;
    if (Interface* interface = by_port_[head.port]) interface->send(frame);
  });
  for (Interface& interface : interfaces_) interface.flush();
  sending.unlock();
  const bool has_digests =
      device_.with_pipeline([](auto& pipeline) { return pipeline && !pipeline->digests.empty(); });
  if (!for_controller && !has_digests) return;

  const std::lock_guard lock(mutex_);
  has_digests_ |= has_digests;
  auto priority = priorities_.begin();
  for_each_record(leaving_.bytes(), [&](const RecordHead& head, Bytes frame) {
    const bool is_plain = !*priority++;
    if (head.port != cpu_port_) return;
    const size_t bytes = to_controller_.bytes().size();
    if (is_plain ? bytes < kMostPlainBytes && packet_ins_ < kMostPlainFrames
                 : bytes < kMostBytesToController) {
      ++packet_ins_;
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
  const std::lock_guard lock(interfaces_mutex_);
  for (size_t i = 0; i < interfaces_.size(); ++i) {
    if (watched[i].revents & POLLERR) interfaces_[i].clear_error();
  }
  eventfd_t rings;
  if (watched.back().revents) eventfd_read(doorbell_, &rings);
}

}  // namespace mobius::embedded
