// One flow's application layer: finds its protocol, runs the parser, and keeps the transactions.
#pragma once

#include "app/announcements.hpp"
#include "app/settings.hpp"
#include "common/losses.hpp"
#include "flow/flow.hpp"

namespace mobius::app {

// What all sessions of a worker share.
struct Environment {
  Losses& losses;
  Settings settings = {};
  Announcements announcements = {};
};

class Session final : public FlowAttachment {
 public:
  Session(Flow& flow, Environment& environment) : flow_(flow), environment_(environment) {}

  // For parsers.

  // A parser keeps the count of its open transactions bounded.
  template <typename Own>
  Own& begin_transaction(auto&&... arguments) {
    auto made = std::make_shared<Own>(std::forward<decltype(arguments)>(arguments)...);
    made->protocol = protocol_of(flow_.protocols.current);
    made->id = flow_.protocols.transactions++;
    transactions_.push_back(made);
    return *made;
  }
  // What follows, in both directions, is another protocol, as after STARTTLS. The parser is closed
  // when its read() returns. `unread` is what it holds of the other direction's next bytes.
  void hand_over(Bytes unread = {});
  // Both ends have finished a handshake, and the rest is ciphertext. kNone takes that back.
  void set_encrypted(Encrypted kind) { flow_.encrypted = kind; }
  // The end that sends in `listener`'s direction will accept a connection on this port.
  void announce(Direction listener, uint16_t port, Announcement announcement);
  // Counts bytes that rules will not see in a buffer. `is_first` starts a new piece of them.
  void lose(Loss reason, uint64_t bytes, bool is_first = true) {
    environment_.losses.add(reason, bytes, is_first);
    flow_.losses |= 1 << static_cast<int>(reason);
  }
  bool is_datagrams() const { return flow_.key.protocol != kTcp; }
  // Where in its stream the bytes that are being read begin.
  int64_t offset() const { return offset_; }
  ProtocolId earlier_protocol() const { return flow_.protocols.earlier; }
  uint64_t clock_ns() const { return flow_.last_seen_ns; }
  const Settings& settings() const { return environment_.settings; }

  // For the worker. `sender` is an end of the flow's key, and `offset` a place in its stream.

  void read(int sender, int64_t offset, Bytes bytes);
  void skip(int sender, uint64_t length);
  // A stream starts earlier than it seemed to, and will come again.
  void rewind(int sender);
  void close(int sender) { parser_ ? parser_->close(direction_of(sender), true) : void(); }
  // Completes every transaction.
  void finish();

  Direction direction_of(int sender) const { return Direction(sender != flow_.client); }
  int sender_of(Direction direction) const { return flow_.client ^ direction; }
  // Oldest first. The caller removes those that are complete.
  std::vector<std::shared_ptr<Transaction>>& transactions() { return transactions_; }
  // Nothing more will be parsed.
  bool is_over() const { return !parser_ && !openings_ && flow_.protocols.current != kUndecided; }
  size_t memory() const override;

 private:
  // The first bytes, which wait until one side's are recognised.
  struct Openings {
    struct Side {
      std::string bytes;
      int64_t offset = 0;
      bool is_unknown = false;  // no protocol opens like this
      bool is_cut = false;      // bytes that followed these are gone
    };
    std::array<Side, 2> sides;
    int first_speaker = 0;
    bool may_have_proxy_header = true;
  };

  void wait_for_recognition(int sender, int64_t offset, Bytes bytes);
  Recognition recognise(int sender, Bytes bytes);
  void adopt(const Protocol& protocol, std::unique_ptr<Parser> parser);
  void parse(int sender, int64_t offset, Bytes bytes);
  void give_up();

  Flow& flow_;
  Environment& environment_;
  std::unique_ptr<Parser> parser_;
  std::unique_ptr<Openings> openings_;
  std::vector<std::shared_ptr<Transaction>> transactions_;
  std::optional<std::string> handed_over_;
  int64_t offset_ = 0;
  bool is_new_ = true;
};

// Null while the flow has none.
inline Session* session_of(const FlowRecord& flow) { return static_cast<Session*>(flow.app.get()); }

}  // namespace mobius::app
