#include "worker/rings.hpp"

#include <poll.h>

#include <thread>

#include "source/fanout.hpp"

namespace mobius {
namespace {

constexpr unsigned kSlotsOfAnInterface = 1 << 16, kFewestSlots = 4096;
// Amid traffic, a passive worker lets packets gather, as a wake-up costs as much as several do.
constexpr std::chrono::milliseconds kGatheringTime{4};

// Timeouts follow this clock, which no change of the date moves.
uint64_t steady_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Rings::Rings(std::vector<std::string> names, const std::vector<std::shared_ptr<Worker>>& workers,
             bool forwards)
    : names_(std::move(names)), forwards_(forwards) {
  for (const auto& worker : workers) {
    Share& share = shares_.emplace_back();
    share.worker = worker;
    share.ports.resize(names_.size());
    worker->set_egress([&share, forwards](uint16_t port, Bytes frame) {
      if (forwards) send(share, port, frame);
    });
  }
}

Rings::~Rings() {
  for (Share& share : shares_) share.worker->set_egress(nullptr);
}

void Rings::attach(size_t index) {
  const unsigned slots =
      std::max<unsigned>(kFewestSlots, std::bit_floor(kSlotsOfAnInterface / shares_.size()));
  if (!tunnels_) {
    const std::lock_guard lock(*shares_[0].worker);
    tunnels_ = shares_[0].worker->settings().tunnels;
  }
  // No worker reads until all have joined: only then does each flow keep to one ring.
  std::vector<std::unique_lock<std::mutex>> locks;
  for (Share& share : shares_) locks.emplace_back(share.mutex);
  for (Share& share : shares_) {
    Port& port = share.ports.at(index);
    if (const auto old = std::move(port.ring)) add_counts(port.earlier, old->last_stats());
  }
  std::optional<int> group;
  for (Share& share : shares_) {
    const RingSettings settings{slots, !forwards_, shares_.size() > 1 ? &group : nullptr};
    share.ports[index].ring = std::make_unique<Interface>(index + 1, names_[index], settings);
  }
  if (group && !keeps_tunnels_whole_)
    fan_out_tunnels(shares_[0].ports[index].ring->descriptor(), &*tunnels_, names_[index]);
}

// The kernel cannot tell which inner flow a tunnel's fragment belongs to, and would part them.
void Rings::keep_tunnels_whole(Share& share) {
  const std::lock_guard lock(share.mutex);
  if (shares_.size() == 1 || keeps_tunnels_whole_.exchange(true)) return;
  for (size_t index = 0; index < names_.size(); ++index) {
    if (const auto& ring = share.ports[index].ring)
      fan_out_tunnels(ring->descriptor(), nullptr, names_[index]);
  }
}

bool Rings::serve(size_t worker, std::chrono::duration<double> duration) {
  using std::chrono::steady_clock;
  Share& share = shares_.at(worker);
  const auto end = steady_clock::now() + duration;
  bool has_served = false;
  for (auto left = duration; left.count() > 0; left = end - steady_clock::now()) {
    receive(share, std::chrono::ceil<std::chrono::milliseconds>(left).count());
    if (share.arrived.empty()) continue;
    has_served = true;
    process(share);
    flush_ports(share);
  }
  return has_served;
}

// Waits only if nothing is there, and leaves what then comes for the next call.
void Rings::receive(Share& share, int milliseconds) {
  bool gathers = !forwards_ && !share.arrived.empty();
  share.arrived.clear();
  std::vector<pollfd> watched;
  std::unique_lock lock(share.mutex);
  share.open.clear();
  for (Port& port : share.ports) {
    if (!port.ring) continue;
    share.open.push_back(port.ring.get());
    gathers &= port.ring->has_room_for_long_frames();
  }
  Interface::receive(share.open, {}, share.arrived);
  if (!share.arrived.empty()) return;
  if (gathers) return lock.unlock(), std::this_thread::sleep_for(kGatheringTime);
  for (Port& port : share.ports)
    watched.push_back({port.ring ? port.ring->descriptor() : -1, POLLIN, 0});
  lock.unlock();
  poll(watched.data(), watched.size(), milliseconds);
  lock.lock();
  for (size_t index = 0; index < watched.size(); ++index) {
    const auto& ring = share.ports[index].ring;
    if (ring && watched[index].revents & POLLERR) ring->clear_error();
  }
}

// A frame enters the switch as a captured one does, and comes back with its report.
void Rings::process(Share& share) {
  Worker& worker = *share.worker;
  const std::lock_guard lock(worker);
  from_host_t header = order(OP_PACKET);
  const uint64_t clock_ns = steady_ns();
  header.time_ns = clock_ns;
  for_each_record(share.arrived.bytes(), [&](const RecordHead& head, Bytes frame) {
    header.ingress_port = head.port;
    header.wire_length = frame.size();
    share.entering.clear();
    add_order(share.entering, header, head.time_ns, frame);
    worker.process(Record(share.entering.bytes()));
    if (worker.output().alerts.size() > kMostUnloggedAlerts) worker.publish();
  });
  worker.end_batch(clock_ns);
  if (worker.decoder().fragmented_tunnels() && !keeps_tunnels_whole_) keep_tunnels_whole(share);
  const Output& made = worker.output();
  if (made.alerts.size() + made.records.size() + made.flows.size() + made.events.size())
    worker.publish();
}

void Rings::send(Share& share, uint16_t port, Bytes frame) {
  const std::lock_guard lock(share.mutex);
  if (port && port <= share.ports.size()) {
    share.ports[port - 1].leaving.add({}, frame);
  } else {
    ++share.ports.front().earlier["not_sent"];
  }
}

void Rings::flush() {
  for (Share& share : shares_) flush_ports(share);
}

void Rings::flush_ports(Share& share) {
  if (!forwards_) return;
  const std::lock_guard lock(share.mutex);
  for (Port& port : share.ports) {
    for_each_record(port.leaving.bytes(), [&](const RecordHead&, Bytes frame) {
      port.ring ? port.ring->send(frame) : void(++port.earlier["not_sent"]);
    });
    if (port.ring) port.ring->flush();
    port.leaving.clear();
  }
}

std::vector<bool> Rings::was_down() {
  std::vector<bool> down(names_.size());
  for (Share& share : shares_) {
    const std::lock_guard lock(share.mutex);
    for (size_t index = 0; index < down.size(); ++index) {
      const auto& ring = share.ports[index].ring;
      if (ring && ring->was_down()) down[index] = true;
    }
  }
  return down;
}

std::vector<Counts> Rings::stats() {
  std::vector<Counts> totals(names_.size());
  for (Share& share : shares_) {
    const std::lock_guard lock(share.mutex);
    for (size_t index = 0; index < totals.size(); ++index) {
      const Port& port = share.ports[index];
      add_counts(totals[index], port.ring ? port.ring->stats() : InterfaceStats{});
      for (const auto& [name, count] : port.earlier) totals[index][name] += count;
    }
  }
  return totals;
}

}  // namespace mobius
