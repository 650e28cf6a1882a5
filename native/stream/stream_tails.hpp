// What a flow keeps of its streams when its buffers go: where each goes on, and its last bytes.
#pragma once

#include "stream/stream.hpp"

namespace mobius {

class StreamTails final : public FlowAttachment {
 public:
  // A content no longer than this is found although the buffers went between its parts.
  static constexpr int64_t kBytes = 128;

  StreamTails(const Streams& streams, bool keeps_bytes) {
    std::array<Bytes, 2> last;
    for (const int side : {0, 1}) {
      const Stream& stream = streams.sides[side];
      const StreamBuffer& recent = stream.recent;
      const int64_t from = std::max(recent.begin(), recent.end() - kBytes);
      if (keeps_bytes) last[side] = recent.from(from);
      const auto starts = recent.starts_from(from);
      tails_[side] = {stream.order.next_offset() - stream.start,
                      stream.order.next_sequence(),
                      uint8_t(last[side].size()),
                      uint8_t(starts.empty() ? UINT8_MAX : starts.back().offset - from),
                      stream.order.started(),
                      stream.lost_begin != stream.lost_end};
    }
    if (!size()) return;
    bytes_ = std::make_unique<uint8_t[]>(size());
    copy_bytes(last[1], copy_bytes(last[0], bytes_.get()));
  }

  void restore(Streams& streams) const {
    Bytes rest(bytes_.get(), size());
    for (const int side : {0, 1}) {
      const Tail& tail = tails_[side];
      if (!tail.started) continue;
      Stream& stream = streams.sides[side];
      stream.order.start(tail.next_sequence, tail.delivered);
      stream.lost_end = tail.had_gap ? tail.delivered - tail.length : 0;
      stream.recent.restart(tail.delivered - tail.length);
      const size_t before = std::min(tail.last_start, tail.length);
      stream.recent.append(rest.first(before), false, 0);
      if (before < tail.length)
        stream.recent.append(rest.first(tail.length).subspan(before), true, 0);
      rest = rest.subspan(tail.length);
    }
  }

  bool has_delivered(int side, uint32_t sequence) const {
    const Tail& tail = tails_[side];
    return tail.started && !tail.had_gap && tail.next_sequence - sequence <= tail.delivered;
  }

  size_t size() const { return tails_[0].length + tails_[1].length; }
  size_t memory() const override { return sizeof *this + size() + 32; }

 private:
  struct Tail {
    int64_t delivered;
    uint32_t next_sequence;
    uint8_t length, last_start;  // of its bytes, and of the last segment among them
    bool started, had_gap;
  };

  std::array<Tail, 2> tails_;
  std::unique_ptr<uint8_t[]> bytes_;
};

}  // namespace mobius
