#include "worker/live.hpp"

#include <poll.h>

namespace mobius {
namespace {

constexpr size_t kBatchBytes = 256 << 10;

bool has_host_header(Bytes frame) {
  return frame.size() >= sizeof(to_host_t) &&
         header_of<to_host_t>(frame).ether_type == HOST_ETHER_TYPE;
}

// The worker's own kernel, or a neighbour on the link, may send other frames.
std::vector<sock_filter> filter_reports(bool packets_only) {
  return {BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(to_host_t, ether_type)),
          BPF_JUMP(BPF_JMP | BPF_JEQ, HOST_ETHER_TYPE, 0, 3),
          BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(to_host_t, op)),
          BPF_JUMP(BPF_JMP | BPF_JEQ, OP_PACKET, 0, packets_only),
          BPF_STMT(BPF_RET, packets_only ? 1 : UINT32_MAX),
          BPF_STMT(BPF_RET, 0)};
}

}  // namespace

Batch feed(Worker& worker, Bytes reports) {
  std::map<uint16_t, uint32_t> finished;  // each core's last packet; a service's only core has none
  const std::lock_guard lock(worker);
  for (const Record& record : records_of(reports)) {
    if (!has_host_header(record.frame)) continue;
    worker.process(record);
    const auto& header = header_of<to_host_t>(record.frame);
    if (header.op == OP_PACKET && header.core_sequence)
      finished[header.core] = header.core_sequence;
    if (worker.output().alerts.size() > kMostUnloggedAlerts) worker.publish();
  }
  worker.end_batch(0);
  worker.publish();
  for (const auto& [core, sequence] : finished) {
    from_host_t progress = order(OP_PROGRESS);
    progress.core = core;
    progress.argument = sequence;
    add_order(worker.answers(), progress, 0);
  }
  return std::exchange(worker.answers(), {});
}

Link::Link(const std::string& name)
    : interface_(0, name, {.filter = filter_reports(false)}),
      counter_(0, name, {.slots = 32, .filter = filter_reports(true)}) {}

bool Link::serve(Worker& worker, std::chrono::duration<double> duration) {
  using std::chrono::steady_clock;
  const auto end = steady_clock::now() + duration;
  bool has_served = false;
  for (auto left = duration; left.count() > 0; left = end - steady_clock::now()) {
    receive(std::chrono::ceil<std::chrono::milliseconds>(left).count());
    if (arrived_.empty()) continue;
    has_served = true;
    send(feed(worker, arrived_.bytes()).bytes());
  }
  return has_served;
}

void Link::receive(int milliseconds) {
  arrived_.clear();
  pollfd watched{interface_.descriptor(), POLLIN, 0};
  poll(&watched, 1, milliseconds);
  const std::lock_guard lock(mutex_);
  if (watched.revents & POLLERR) interface_.clear_error();
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  for (size_t before = kBatchBytes; before != arrived_.bytes().size();) {
    before = arrived_.bytes().size();
    if (before < kBatchBytes) Interface::receive(std::array{&interface_}, now.count(), arrived_);
  }
}

void Link::send(Bytes batch) {
  const std::lock_guard lock(mutex_);
  for_each_record(batch, [&](const RecordHead&, Bytes frame) { interface_.send(frame); });
  interface_.flush();
}

void Link::attach(size_t) {
  const std::lock_guard lock(mutex_);
  interface_.attach();
  counter_.attach();
}

std::vector<bool> Link::was_down() {
  const std::lock_guard lock(mutex_);
  return {interface_.was_down()};
}

std::vector<Counts> Link::stats() {
  const std::lock_guard lock(mutex_);
  Counts counts;
  add_counts(counts, interface_.stats());
  counts["kernel_packets"] = counter_.stats().kernel_packets;
  return {counts};
}

}  // namespace mobius
