// The memory in which blocks are filled.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

namespace mobius {

struct BlockBuffer {
  std::unique_ptr<uint8_t[]> bytes;
  uint32_t capacity = 0;
};

// Keeps some spare buffers. The allocator would give their pages back to the system as connections
// end, and faulting them in again costs more than filling them.
class BlockBuffers {
 public:
  BlockBuffers(uint32_t largest, size_t most_spare) : largest_(largest), most_spare_(most_spare) {}

  // Capacities go up by fours, so that few bytes are copied as a block grows.
  uint32_t capacity_for(uint32_t size) const {
    return std::min<uint64_t>(uint64_t{kSmallest} << 2 * rank_of(size), largest_);
  }

  BlockBuffer take(uint32_t size) {
    const uint32_t capacity = capacity_for(size);
    auto& spares = spares_[rank_of(capacity)];
    if (spares.empty()) return {std::unique_ptr<uint8_t[]>(new uint8_t[capacity]), capacity};
    BlockBuffer buffer{std::move(spares.back()), capacity};
    spares.pop_back();
    spare_bytes_ -= capacity;
    return buffer;
  }

  void give_back(BlockBuffer buffer) {
    if (!buffer.bytes || spare_bytes_ + buffer.capacity > most_spare_) return;
    spare_bytes_ += buffer.capacity;
    spares_[rank_of(buffer.capacity)].push_back(std::move(buffer.bytes));
  }

 private:
  static constexpr uint32_t kSmallest = 128;
  static size_t rank_of(uint32_t size) { return (std::bit_width((size - 1) / kSmallest) + 1) / 2; }

  uint32_t largest_;
  size_t most_spare_, spare_bytes_ = 0;
  std::array<std::vector<std::unique_ptr<uint8_t[]>>, 14> spares_;  // by rank
};

}  // namespace mobius
