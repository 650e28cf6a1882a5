// What a parser makes of an exchange, such as a request with its response.
#pragma once

#include <array>
#include <memory>

#include "common/json.hpp"

namespace mobius::app {

struct Protocol;

enum Direction : uint8_t { kToServer, kToClient };
constexpr Direction kDirections[] = {kToServer, kToClient};
constexpr Direction opposite(Direction direction) { return Direction(!direction); }

// How far one direction of a transaction has got. A protocol numbers its own stages, from 1.
using Stage = uint8_t;
constexpr Stage kNotBegun = 0, kComplete = 254, kNever = 255;

// What rules remember of a transaction.
struct Attachment {
  virtual ~Attachment() = default;
  virtual size_t memory() const = 0;
};

// Once both directions are complete it is inspected a last time, logged and freed, so its parser
// must forget it. A direction that has nothing in it is completed like any other.
class Transaction {
 public:
  virtual ~Transaction() = default;

  Stage stage(Direction direction) const { return stages_[direction]; }
  bool is_complete() const { return stages_ == std::array{kComplete, kComplete}; }
  // A parser calls one of these two whenever it has read bytes of that direction, or ends it.
  void advance(Direction direction, Stage stage) {
    if (stages_[direction] == kComplete) return;
    stages_[direction] = std::max(stages_[direction], stage);
    changed[direction] = true;
  }
  void touch(Direction direction) { advance(direction, kNotBegun); }
  // For a message that is a transaction by itself. Rules do not inspect the other direction.
  void leave_out(Direction direction) { stages_[direction] = kComplete; }
  // Notes something odd, by its place in the protocol's `events`.
  void flag(auto event) { events |= uint32_t{1} << static_cast<int>(event); }

  // With all that it owns.
  virtual size_t memory() const = 0;
  // Rules have seen this direction as it is now, so closed files can let their bytes go.
  virtual void on_inspected(Direction) {}

  // Its EVE records. The caller has opened the object that is named for the protocol.
  virtual size_t record_count() const { return 1; }
  virtual void write_record(Json& json, size_t index, bool is_extended) const = 0;
  // Which end a record has as its source.
  virtual Direction record_direction() const { return kToServer; }
  // The same object in an alert.
  virtual bool is_in_alerts() const { return true; }
  virtual void write_in_alert(Json& json) const { write_record(json, 0, true); }

  // A parser may set these: where its message starts in each stream, if that is not the segment in
  // which it was first touched; and that buffers which rules have read have changed.
  std::array<int64_t, 2> offsets{-1, -1};
  std::array<bool, 2> revised{};

  // The session sets and uses these.
  const Protocol* protocol = nullptr;
  uint64_t id = 0;
  uint32_t events = 0;
  std::array<bool, 2> changed{};  // since rules last saw it
  std::unique_ptr<Attachment> detection;

 private:
  std::array<Stage, 2> stages_{};
};

}  // namespace mobius::app
