// Runs a capture through workers, a thread each. No thread does more than its worker: whichever has
// no frames left reads the next batch, or merges one that all have finished.
#pragma once

#include <condition_variable>
#include <thread>

#include "source/capture_reader.hpp"
#include "source/sharding.hpp"
#include "worker/worker.hpp"

namespace mobius {

class Scan {
 public:
  MOBIUS_COUNTERS(Traffic, wire_bytes, first_ns, last_ns);

  // The workers share one merger. Unless they `share_flows`, each gets every frame.
  Scan(std::shared_ptr<CaptureReader> reader, std::vector<std::shared_ptr<Worker>> workers,
       bool share_flows);
  // Waits until what has been read is handled.
  ~Scan();

  // Lets it read up to the packet with this number. At first it may read none.
  void read_up_to(uint64_t number);
  // Whether, within that time, it has handled all that it may read. Throws what ended the scan,
  // once all that came before is handled.
  bool wait(std::chrono::duration<double> timeout);
  bool is_finished() const;
  Traffic traffic() const;

 private:
  // A frame for a worker, which may only have to count it for its tunnel's flow.
  struct Share {
    Record record;
    bool is_for_tunnel;
  };
  // A batch, and what becomes of it.
  struct Round {
    Batch batch;
    std::vector<std::vector<Share>> shares;
    std::vector<Output> outputs;
    uint64_t clock_ns = 0;
    size_t unfinished = 0;
    bool is_last = false;
  };
  using Lock = std::unique_lock<std::mutex>;

  void run(size_t index);
  bool take_turn(size_t index, uint64_t& next_round, Lock& lock);
  void read(Round& round, uint64_t last_number);
  void process(size_t index, Round& round);
  void without_lock(Lock& lock, const std::function<void()>& work);
  bool may_read() const;

  const std::shared_ptr<CaptureReader> reader_;
  const std::vector<std::shared_ptr<Worker>> workers_;
  const bool share_flows_;
  Sharding sharding_;
  std::vector<std::pair<Record, Sharding::Owners>> read_;
  Traffic traffic_{0, UINT64_MAX, 0};

  mutable std::mutex mutex_;
  std::condition_variable has_work_, has_paused_;
  std::deque<std::unique_ptr<Round>> rounds_;
  std::vector<std::unique_ptr<Round>> spare_rounds_;
  uint64_t first_round_ = 0, last_number_ = 0;
  size_t waiting_alerts_ = 0;
  bool is_reading_ = false, is_merging_ = false, has_read_all_ = false;
  bool is_stopping_ = false, is_finished_ = false;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace mobius
