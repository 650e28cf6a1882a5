#include "worker/scan.hpp"

#include <csignal>

namespace mobius {
namespace {

// How far one worker may get ahead of another. A batch often holds one flow alone.
constexpr size_t kMostRounds = 48, kMostWaitingAlerts = 1 << 16;

}  // namespace

Scan::Scan(std::shared_ptr<CaptureReader> reader, std::vector<std::shared_ptr<Worker>> workers,
           bool share_flows)
    : reader_(std::move(reader)),
      workers_(std::move(workers)),
      share_flows_(share_flows),
      sharding_(share_flows ? workers_.size() : 1, workers_.at(0)->settings().tunnels) {
  for (const auto& worker : workers_) worker->share_tunnels(share_flows && workers_.size() > 1);
  for (size_t index = 0; index < workers_.size(); ++index)
    threads_.emplace_back([=, this] { run(index); });
}

void Scan::read_up_to(uint64_t number) {
  const Lock lock(mutex_);
  last_number_ = number;
  has_work_.notify_all();
}

Scan::~Scan() {
  const Lock lock(mutex_);
  is_stopping_ = true;
  reader_->stop();
  has_work_.notify_all();
}

bool Scan::wait(std::chrono::duration<double> timeout) {
  Lock lock(mutex_);
  const bool is_idle = has_paused_.wait_for(lock, timeout, [&] {
    return is_finished_ || (rounds_.empty() && !is_reading_ && !may_read());
  });
  if (is_finished_ && failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  return is_idle;
}

bool Scan::is_finished() const {
  const Lock lock(mutex_);
  return is_finished_;
}

Scan::Traffic Scan::traffic() const {
  const Lock lock(mutex_);
  return is_finished_ ? traffic_ : Traffic{};
}

bool Scan::may_read() const {
  return !has_read_all_ && (is_stopping_ || reader_->packets() < last_number_);
}

void Scan::run(size_t index) {
  sigset_t signals;  // are for the thread that waits
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  uint64_t next_round = 0;
  for (Lock lock(mutex_); !is_finished_;) {
    if (!take_turn(index, next_round, lock)) has_work_.wait(lock);
  }
}

// False if there is nothing to do.
bool Scan::take_turn(size_t index, uint64_t& next_round, Lock& lock) {
  const size_t ahead = next_round - first_round_;
  if (!is_merging_ && !rounds_.empty() && !rounds_.front()->unfinished) {
    Round& round = *rounds_.front();
    for (const Output& output : round.outputs) waiting_alerts_ -= output.alerts.size();
    is_merging_ = true;
    without_lock(lock, [&] {
      workers_[0]->merger()->write(round.outputs);
      if (round.is_last) workers_[0]->merger()->finish();
    });
    is_merging_ = false;
    is_finished_ = round.is_last;
    spare_rounds_.push_back(std::move(rounds_.front()));
    rounds_.pop_front();
    ++first_round_;
    if (rounds_.empty() && !may_read()) has_paused_.notify_all();
  } else if (ahead < rounds_.size() && (!ahead || waiting_alerts_ < kMostWaitingAlerts)) {
    Round& round = *rounds_[ahead];
    without_lock(lock, [&] { process(index, round); });
    waiting_alerts_ += round.outputs[index].alerts.size();
    --round.unfinished;
    ++next_round;
    return true;  // it merges the round itself, if that is due
  } else if (ahead == rounds_.size() && !is_reading_ && may_read() && ahead < kMostRounds) {
    if (spare_rounds_.empty()) spare_rounds_.push_back(std::make_unique<Round>());
    std::unique_ptr<Round> round = std::move(spare_rounds_.back());
    spare_rounds_.pop_back();
    is_reading_ = true;
    without_lock(lock,
                 [&, last = is_stopping_ ? UINT64_MAX : last_number_] { read(*round, last); });
    is_reading_ = false;
    has_read_all_ = round->is_last;
    rounds_.push_back(std::move(round));
  } else {
    return false;
  }
  has_work_.notify_all();
  return true;
}

// A failure ends the reading, and what was read still goes its way.
void Scan::without_lock(Lock& lock, const std::function<void()>& work) {
  lock.unlock();
  try {
    work();
    lock.lock();
  } catch (...) {
    lock.lock();
    if (!failure_) failure_ = std::current_exception();
    is_stopping_ = true;
    reader_->stop();
  }
}

void Scan::read(Round& round, uint64_t last_number) {
  round.shares.resize(workers_.size());
  round.outputs.resize(workers_.size());
  for (auto& share : round.shares) share.clear();
  for (Output& output : round.outputs) output.clear();
  round.unfinished = workers_.size();
  round.is_last = true;
  reader_->read(round.batch, last_number);
  round.is_last = round.batch.empty() && reader_->packets() < last_number;
  round.clock_ns = reader_->clock_ns();
  read_.clear();
  for (Bytes rest = round.batch.bytes(); !rest.empty();) {
    const Record record(rest);
    const Report report = Report::from_capture(record);
    read_.emplace_back(record, sharding_.owners_of(report, true));
    traffic_ = {traffic_.wire_bytes + report.wire_length,
                std::min(traffic_.first_ns, report.clock_ns), report.clock_ns};
    rest = rest.subspan(record.size());
  }
  for (auto [record, owners] : read_) {
    if (owners.flow == Sharding::kNobody)
      owners = sharding_.owners_of(Report::from_capture(record), false);
    if (owners.tunnel != Sharding::kNobody) round.shares[owners.tunnel].push_back({record, true});
    round.shares[owners.flow].push_back({record, false});
  }
}

void Scan::process(size_t index, Round& round) {
  Worker& worker = *workers_[index];
  const std::lock_guard lock(worker);
  // What it has made so far is merged even if it fails.
  const auto hand_over = [&](Output* output) { std::swap(worker.output(), *output); };
  const std::unique_ptr<Output, decltype(hand_over)> guard(&round.outputs[index], hand_over);
  const std::vector<Share>& share = round.shares[share_flows_ ? index : 0];
  for (size_t i = 0; i < share.size(); ++i) {
    if (i + 1 < share.size() && !share[i + 1].is_for_tunnel)
      prefetch(share[i + 1].record.frame.data(), share[i + 1].record.frame.size());
    if (share[i].is_for_tunnel) {
      worker.count_tunnel(Report::from_capture(share[i].record));
    } else {
      worker.process(share[i].record);
    }
  }
  worker.end_batch(round.clock_ns);
  if (round.is_last) worker.finish();
}

}  // namespace mobius
