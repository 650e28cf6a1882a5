// Puts IPv4 and IPv6 fragments together. The first bytes to arrive for a position win.
#pragma once

#include <vector>

#include "common/losses.hpp"
#include "common/lru_table.hpp"
#include "flow/flow_key.hpp"
#include "stream/reassembly_buffer.hpp"

namespace mobius {

MOBIUS_COUNTERS(FragmentStats, fragments, fragment_conflicts, datagrams, incomplete_datagrams);

class Defragmenter {
 public:
  static constexpr size_t kMemoryCap = 32 << 20;
  static constexpr uint64_t kTimeout = 60 * kSecond;

  // The same for all fragments of a datagram.
  static FlowKey key_of(const Packet& fragment);

  Defragmenter(Losses& losses, size_t memory_cap) : losses_(losses), memory_cap_(memory_cap) {}

  // If the fragment completes its datagram, replaces it with that and returns true. The datagram's
  // bytes last until the next one is completed.
  bool add(Packet& fragment, uint64_t clock_ns, const TunnelPorts& ports);
  // Gives up the datagrams that have waited too long.
  void advance(uint64_t clock_ns);

  const FragmentStats& stats() const { return stats_; }
  size_t memory() const { return memory_; }

 private:
  struct Datagram {
    ReassemblyBuffer<> buffer;
    std::vector<uint8_t> bytes;  // the first fragment's IP header, then the payload so far
    size_t header_length = 0;
    int64_t length = -1;  // of the payload, once the last fragment is seen
    size_t memory = 0;
    Losses::Amount received;
  };
  using Table = LruTable<FlowKey, Datagram>;
  struct Collector;

  void complete(Datagram& datagram, Packet& packet, const TunnelPorts& ports);
  void give_up_oldest();

  Losses& losses_;
  const size_t memory_cap_;
  FragmentStats stats_{};
  Table datagrams_;
  size_t memory_ = 0;
  std::vector<uint8_t> whole_;
};

}  // namespace mobius
