#include "worker/live.hpp"

#include <poll.h>

namespace mobius {
namespace {

constexpr size_t kBatchBytes = 256 << 10;

// The worker's own kernel, or a neighbour on the link, may send other frames.
bool has_host_header(Bytes frame) {
  return frame.size() >= sizeof(to_host_t) &&
         header_of<to_host_t>(frame).ether_type == HOST_ETHER_TYPE;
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
    if (before < kBatchBytes) interface_.receive(now.count(), arrived_);
  }
}

void Link::send(Bytes batch) {
  const std::lock_guard lock(mutex_);
  for_each_record(batch, [&](const RecordHead&, Bytes frame) { interface_.send(frame); });
  interface_.flush();
}

std::pair<uint64_t, uint64_t> Link::losses() {
  const std::lock_guard lock(mutex_);
  const InterfaceStats stats = interface_.stats();
  return {stats.not_received, stats.not_sent};
}

}  // namespace mobius
