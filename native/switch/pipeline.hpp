// A loaded program with all its state, and the way of a packet through it, as in simple_switch.
#pragma once

#include <algorithm>
#include <deque>
#include <random>
#include <unordered_map>
#include <unordered_set>

#include "common/batch.hpp"
#include "profile.hpp"
#include "sweep.hpp"

namespace mobius::embedded {

struct Replica {
  uint16_t port, instance;
};

// A multicast group or a clone session.
struct Replicas {
  std::vector<Replica> each;
  uint32_t longest = 0;  // a clone is cut to this many bytes, unless it is 0
};

// A digest or a log message, by its number, with its values.
struct Notice {
  uint32_t number;
  Words values;
};

// What the switch itself, and not the program, threw away.
struct PipelineLosses {
  uint64_t looping = 0, oversize = 0, digests = 0, messages = 0, asserted = 0;
};

class Pipeline final : Runtime {
 public:
  Pipeline(const std::string& library, const Layout& layout, uint32_t priority_queues);

  // Runs a frame and all its copies to completion.
  void process(const RecordHead& head, Bytes frame, Batch& output);

  Table* find_table(uint32_t id);
  std::deque<Table>& all_tables() { return tables_; }
  const std::vector<ArrayLayout>& all_arrays() const { return arrays_; }
  uint8_t* cell(const ArrayLayout& array, size_t index) {
    return memory + array.offset + index * array.cell_bytes;
  }
  void finish_writes();
  // The clock is that of the frames, which the caller moves on while none comes.
  uint64_t now_ns() const { return time_ns; }
  void advance_to(uint64_t now_ns) { time_ns = std::max(time_ns, now_ns); }

  std::unordered_map<uint32_t, Replicas> multicast_groups, clone_sessions;
  std::unordered_set<uint32_t> wanted_digests;
  std::vector<Notice> digests, messages;
  std::deque<Profile> profiles;
  PortSet down_ports;
  uint64_t next_idle_ns = 0;  // no entry's idle timeout ends earlier
  PipelineLosses losses;
  std::vector<uint8_t>* priorities = nullptr;  // if set, it gets that of each frame of the output

 private:
  // A packet in the switch.
  struct PacketBuffer {
    Words state;
    std::vector<uint8_t> bytes;
    uint32_t trim = 0;  // what a cut clone still has to lose of its headers

    Packet& packet() { return *reinterpret_cast<Packet*>(state.data()); }
    void reserve(size_t end);
  };
  using BufferPtr = std::unique_ptr<PacketBuffer>;

  const Word* build(const TableView& table, const Word* exact) override;
  const SweepView& aim(size_t sweep, const Word* context, size_t words, Guard guard) override;
  void clone_from_ingress(const Packet& packet) override;
  void digest(uint32_t list, const Word* values, size_t words) override;
  Word random(Word low, Word high) override;
  const Word* choose(const Direct& entry, Word hash) override;
  void log(uint32_t message, const Word* values, size_t words) override;
  void fail_assertion() override;

  BufferPtr take_buffer();
  BufferPtr admit(Bytes frame);
  BufferPtr copy(const Packet& packet);
  BufferPtr start_clone(const Packet& packet, InstanceType type);
  void finish_clone(BufferPtr clone, uint32_t session);
  void replicate(const Packet& packet, const Replicas& replicas);
  // These three take the buffer if it goes on.
  void enqueue(BufferPtr& buffer, uint16_t port);
  void run_ingress(BufferPtr& buffer);
  void run_egress(BufferPtr& buffer, Batch& output);
  void release(BufferPtr buffer);

  const std::shared_ptr<void> library_;
  const Program& program_;
  const std::shared_ptr<void> memory_;
  const std::vector<ArrayLayout> arrays_;
  const uint32_t priority_queues_;
  std::pmr::unsynchronized_pool_resource blocks_;  // side by side, so that more of them stay cached
  std::vector<TableView> views_;
  std::deque<Table> tables_;
  std::unordered_map<uint32_t, Table*> tables_by_id_;
  std::deque<Sweep> sweeps_;

  bool has_failed_ = false;
  uint16_t ingress_port_ = 0;
  std::vector<BufferPtr> egress_queue_;
  size_t next_in_queue_ = 0;
  std::vector<BufferPtr> spare_buffers_;
  std::vector<uint8_t> headers_;
  std::mt19937_64 random_;
};

}  // namespace mobius::embedded
