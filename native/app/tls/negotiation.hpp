// Follows the messages of both ends: fills the transaction, and tells when they have both finished.
#pragma once

#include "app/session.hpp"
#include "app/tls/handshake.hpp"

namespace mobius::app::tls {

// Of a longer handshake message, only the start is read.
constexpr size_t kLongestMessage = 128 << 10;

enum RecordType : uint8_t {
  kChangeCipherSpec = 20,
  kAlert,
  kHandshake,
  kApplicationData,
  kHeartbeat,
};

class Negotiation {
 public:
  explicit Negotiation(Session& session) : session_(session) {}

  // Whether on_message() reads the body of a message of this type.
  static bool needs_body(uint8_t type) {
    return type == kClientHello || type == kServerHello || type == kCertificate;
  }

  void on_record(Direction direction, uint8_t type);
  void on_message(Direction direction, uint8_t type, Bytes body);
  void on_ssl2_hello(Direction direction, uint16_t version);
  void on_gap(Direction direction) { state_.ends[direction].has_gap = true; }

  // This end's handshake records are known not to be ciphertext.
  bool is_in_clear(Direction direction) const {
    const State::End& end = state_.ends[direction];
    return !end.is_sealed && (!end.has_gap || is_readable(direction));
  }
  // This end may yet send something that rules read.
  bool is_readable(Direction direction) const {
    return handshake_ && handshake_->stage(direction) != kComplete;
  }
  bool is_under_way() const { return state_.has_begun && !state_.is_encrypted; }

 private:
  struct State {
    struct End {
      bool has_hello = false, is_sealed = false, has_gap = false, has_finished = false;
    };
    std::array<End, 2> ends;
    bool has_begun = false, is_tls13 = false, is_encrypted = false;
    size_t server_name_hash = 0;
  };

  void on_client_hello(Bytes body);
  void on_server_hello(Bytes body);
  void on_chain(Direction direction, Bytes body);
  const Hello* keep_hello(Direction direction, Bytes body);
  // The transaction, if it still takes this direction's messages.
  Handshake* open(Direction direction);
  void complete(Direction direction);
  void restart();

  Session& session_;
  Handshake* handshake_ = nullptr;
  State state_;
};

}  // namespace mobius::app::tls
