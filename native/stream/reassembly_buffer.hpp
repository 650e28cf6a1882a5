// Puts one direction of a stream in order. The first bytes to arrive for a position win.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "common/bytes.hpp"

namespace mobius {

struct NoTag {};

// Offsets do not wrap. Results go to a sink,
// which must not call back into the buffer:
//
//   void data(int64_t offset, Bytes bytes, const Tag& tag);  the next bytes, in order
//   void gap(int64_t offset, uint64_t length);               the next bytes are given up
//   void conflict(int64_t offset, Bytes bytes);              they differ from bytes still held
//   void stale(int64_t offset, Bytes bytes);                 they lie before next_offset()
//
// A stale segment is a retransmission, came after its gap was given up, or lies before the start
// (its offset is negative). Only a sink that keeps what it was given can tell if it conflicts.
template <typename Tag = NoTag>
class ReassemblyBuffer {
 public:
  bool started() const { return started_; }

  // `sequence` is that of the byte at `offset`, which is expected next.
  void start(uint32_t sequence, int64_t offset = 0) {
    *this = {};
    origin_ = sequence - offset;
    next_ = offset;
    started_ = true;
  }

  int64_t next_offset() const { return next_; }
  uint32_t sequence_of(int64_t offset) const { return origin_ + static_cast<uint32_t>(offset); }
  uint32_t next_sequence() const { return sequence_of(next_); }
  // Of the offsets that share a sequence number, the one nearest to next_offset().
  int64_t offset_of(uint32_t sequence) const {
    return next_ + static_cast<int32_t>(sequence - next_sequence());
  }

  // The discontinuity number (DCN): how many gaps lie before and between the held segments.
  size_t gaps() const { return held_ ? held_->runs : 0; }
  size_t held_segments() const { return held_ ? held_->segments.size() : 0; }
  size_t held_bytes() const { return held_ ? held_->bytes : 0; }
  // The heap memory in use, overhead included.
  size_t memory() const {
    return held_ ? sizeof(Held) + held_segments() * kSegmentOverhead + held_->bytes : 0;
  }
  // Where the first gap ends and where the last held segment does; next_offset() if there is none.
  int64_t first_held_offset() const { return held_ ? held_->segments.begin()->first : next_; }
  int64_t end_offset() const { return held_ ? end_of(*held_->segments.rbegin()) : next_; }

  // Bytes in order reach the sink without a copy. Others are held, with their tag, until their
  // turn. `missing` further bytes were cut by the snap length, and become a gap without a wait.
  template <typename Sink>
  void insert(uint32_t sequence, Bytes bytes, const Tag& tag, Sink&& sink, uint32_t missing = 0) {
    if (!started_) start(sequence);
    const int64_t offset = offset_of(sequence);
    if (!bytes.empty()) place({offset, bytes.data(), std::ssize(bytes)}, tag, sink);
    if (missing) place({offset + std::ssize(bytes), nullptr, missing}, tag, sink);
  }

  // Gives up the first gap, and delivers what waited behind it. False if there is no gap.
  template <typename Sink>
  bool skip_gap(Sink&& sink) {
    if (!held_) return false;
    deliver({next_, nullptr, first_held_offset() - next_}, Tag{}, sink);
    drain(sink);
    return true;
  }

  // Gives up every gap before `offset`, also one that no held segment follows.
  template <typename Sink>
  void skip_to(int64_t offset, Sink&& sink) {
    while (held_ && first_held_offset() <= offset) skip_gap(sink);
    if (next_ < offset) deliver({next_, nullptr, offset - next_}, Tag{}, sink);
  }

  // Expects bytes from an earlier offset. What was delivered since must be inserted again.
  void rewind(int64_t offset) { next_ = std::min(next_, offset); }

 private:
  struct Piece {
    int64_t offset;
    const uint8_t* data;  // null for bytes that were not captured
    int64_t length;

    int64_t end() const { return offset + length; }
    Bytes bytes() const { return {data, static_cast<size_t>(length)}; }
    // Removes and returns what lies before `limit`.
    Piece take_until(int64_t limit) {
      const Piece front{offset, data, std::min(length, limit - offset)};
      *this = {front.end(), data ? data + front.length : nullptr, length - front.length};
      return front;
    }
  };

  struct Segment {
    std::unique_ptr<uint8_t[]> data;
    int64_t length;
    [[no_unique_address]] Tag tag;
  };

  // A tree, not the paper's list, so that endless holes cannot make insertion linear.
  using Segments = std::map<int64_t, Segment>;
  using Position = typename Segments::iterator;
  static constexpr size_t kSegmentOverhead = sizeof(typename Segments::value_type) + 80;

  struct Held {
    Segments segments;  // disjoint, never empty, all after next_
    size_t runs = 0;    // of adjoining segments
    size_t bytes = 0;
  };

  static int64_t end_of(const typename Segments::value_type& held) {
    return held.first + held.second.length;
  }
  static size_t stored(const Segment& segment) { return segment.data ? segment.length : 0; }

  template <typename Sink>
  void place(Piece piece, const Tag& tag, Sink& sink) {
    if (piece.offset < next_) {
      const Piece old = piece.take_until(next_);
      if (old.data) sink.stale(old.offset, old.bytes());
    }
    if (!piece.length) return;
    if (!held_) {
      if (piece.offset == next_) return deliver(piece, tag, sink);
      held_ = std::make_unique<Held>();
    }
    Segments& segments = held_->segments;
    for (Position after = first_ending_after(piece.offset); piece.length;) {
      if (after != segments.end() && after->first <= piece.offset) {
        compare(piece.take_until(end_of(*after)), after, sink);
        ++after;
        continue;
      }
      const Piece fresh = piece.take_until(after == segments.end() ? piece.end() : after->first);
      if (fresh.offset == next_) {
        deliver(fresh, tag, sink);
      } else {
        hold(fresh, tag, after);
      }
    }
    drain(sink);
  }

  // Tries the tail first: segments behind a gap mostly arrive in order.
  Position first_ending_after(int64_t offset) {
    Segments& segments = held_->segments;
    if (segments.empty() || end_of(*segments.rbegin()) <= offset) return segments.end();
    const Position after = segments.upper_bound(offset);
    const bool inside = after != segments.begin() && end_of(*std::prev(after)) > offset;
    return inside ? std::prev(after) : after;
  }

  template <typename Sink>
  static void compare(Piece piece, Position held, Sink& sink) {
    const uint8_t* first = held->second.data.get();
    if (!piece.data || !first) return;
    if (std::memcmp(piece.data, first + (piece.offset - held->first), piece.length)) {
      sink.conflict(piece.offset, piece.bytes());
    }
  }

  void hold(Piece piece, const Tag& tag, Position after) {
    Segments& segments = held_->segments;
    Segment segment{nullptr, piece.length, tag};
    if (piece.data) {
      segment.data.reset(new uint8_t[piece.length]);
      std::memcpy(segment.data.get(), piece.data, piece.length);
    }
    const bool joins_left = after != segments.begin() && end_of(*std::prev(after)) == piece.offset;
    const bool joins_right = after != segments.end() && after->first == piece.end();
    held_->runs += 1 - joins_left - joins_right;
    held_->bytes += stored(segment);
    segments.emplace_hint(after, piece.offset, std::move(segment));
  }

  template <typename Sink>
  void deliver(Piece piece, const Tag& tag, Sink& sink) {
    next_ = piece.end();
    if (piece.data) {
      sink.data(piece.offset, piece.bytes(), tag);
    } else {
      sink.gap(piece.offset, piece.length);
    }
  }

  template <typename Sink>
  void drain(Sink& sink) {
    Segments& segments = held_->segments;
    if (segments.begin()->first != next_) return;
    --held_->runs;
    while (!segments.empty() && segments.begin()->first == next_) {
      const auto node = segments.extract(segments.begin());
      const Segment& segment = node.mapped();
      held_->bytes -= stored(segment);
      deliver({next_, segment.data.get(), segment.length}, segment.tag, sink);
    }
    if (segments.empty()) held_.reset();
  }

  std::unique_ptr<Held> held_;
  int64_t next_ = 0;
  uint32_t origin_ = 0;
  bool started_ = false;
};

}  // namespace mobius
