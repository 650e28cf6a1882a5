// Listens to streams, and hands over each connection's bytes in blocks.
#pragma once

#include "stream/block.hpp"
#include "stream/block_buffer.hpp"
#include "stream/stream.hpp"

namespace mobius {

struct BlockSettings {
  uint32_t block_size = 16 << 10;
  int64_t depth = INT64_MAX;
  // Only measure: blocks have no bytes, and what the snap length took counts as if it were there.
  bool sizing = false;
};

MOBIUS_COUNTERS(BlockStats, blocks, bytes, conflicts, beyond_depth_bytes, failed_blocks);

class BlockAssembler final : public StreamListener {
 public:
  // Its connections are numbered `index + 1`, and on in steps of `workers`.
  BlockAssembler(const BlockSettings& settings, size_t most_spare, std::shared_ptr<BlockSink> sink,
                 size_t index, size_t workers)
      : settings_(settings),
        sink_(std::move(sink)),
        buffers_(settings.block_size, most_spare),
        index_(index),
        workers_(workers) {}

  void on_data(Flow& flow, int sender, int64_t offset, Bytes bytes, const Arrival&) override;
  void on_gap(Flow& flow, int sender, int64_t offset, uint64_t length) override;
  void on_repeat(Flow& flow, int sender, int64_t offset, Bytes bytes) override;
  void on_conflict(Flow& flow, int sender, int64_t offset, Bytes bytes) override;
  void on_rewind(Flow& flow, int sender) override;
  void on_pause(Flow& flow, int sender, Ending why) override;
  void on_end(Flow& flow, Ending why) override;

  // Throws what the sink threw first since the last call.
  void throw_failure();
  const BlockSettings& settings() const { return settings_; }
  const BlockStats& stats() const { return stats_; }

 private:
  struct Filling;

  Filling& filling_of(Flow& flow);
  int64_t within_depth(Flow& flow, int sender, int64_t offset, int64_t length) const;
  void append(Flow& flow, SubBlock part, const uint8_t* bytes);
  void reserve(Filling& block, uint32_t size);
  void hand_over(Flow& flow, Ending reason, bool last = false);

  const BlockSettings settings_;
  const std::shared_ptr<BlockSink> sink_;
  BlockBuffers buffers_;
  const size_t index_, workers_;
  BlockStats stats_{};
  std::exception_ptr failure_;
};

}  // namespace mobius
