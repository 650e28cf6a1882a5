// Keeps blocks until someone takes them.
#pragma once

#include <mutex>

#include "stream/block.hpp"

namespace mobius {

// A block that owns what its spans point to.
class StoredBlock : public Block {
 public:
  explicit StoredBlock(const Block& block)
      : Block(block),
        parts_(parts.begin(), parts.end()),
        conflicts_(conflicts.begin(), conflicts.end()),
        bytes_(bytes.begin(), bytes.end()) {
    parts = parts_;
    conflicts = conflicts_;
    bytes = bytes_;
  }
  StoredBlock(const StoredBlock&) = delete;

 private:
  const std::vector<SubBlock> parts_;
  const std::vector<Conflict> conflicts_;
  const std::vector<uint8_t> bytes_;
};

using BlockPointer = std::shared_ptr<const StoredBlock>;

// Any thread may call it.
class BlockQueue final : public BlockSink {
 public:
  void take(const Block& block) override {
    auto stored = std::make_shared<const StoredBlock>(block);
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(stored));
  }
  std::vector<BlockPointer> take_blocks() {
    const std::lock_guard lock(mutex_);
    return std::exchange(waiting_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<BlockPointer> waiting_;
};

}  // namespace mobius
