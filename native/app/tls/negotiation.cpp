#include "app/tls/negotiation.hpp"

namespace mobius::app::tls {
namespace {

constexpr size_t kMostCertificates = 64;
constexpr size_t kShortestHello = 34;  // a version and the random bytes

size_t hash_of_name(const Hello& hello) {
  return std::hash<std::string_view>()(as_text(hello.server_name()));
}

}  // namespace

void Negotiation::on_record(Direction direction, uint8_t type) {
  State::End& end = state_.ends[direction];
  if (end.has_finished) return;
  if (type == kChangeCipherSpec || type == kApplicationData) complete(direction);
  // In TLS 1.3 this record is only there for middleboxes.
  if (type == kChangeCipherSpec) end.is_sealed = !state_.is_tls13;
  // What a client encrypts before the server's hello is early data.
  if (!state_.ends[kToServer].has_hello || !state_.ends[kToClient].has_hello) return;
  end.has_finished = type == kApplicationData
                         ? state_.is_tls13 || end.is_sealed || end.has_gap
                         : type == kHandshake && end.is_sealed && !state_.is_tls13;
  state_.is_encrypted = end.has_finished && state_.ends[opposite(direction)].has_finished;
  if (state_.is_encrypted) session_.set_encrypted(Encrypted::kTls);
}

void Negotiation::on_message(Direction direction, uint8_t type, Bytes body) {
  if (type == hello_type(direction) && body.size() < kShortestHello)
    return session_.lose(Loss::kUnparsed, kMessageHeaderSize + body.size());
  if (type == hello_type(direction))
    return direction == kToServer ? on_client_hello(body) : on_server_hello(body);
  if (type == kCertificate) return on_chain(direction, body);
  if (!is_readable(direction)) return;
  if (type == (direction == kToServer ? kClientKeyExchange : kServerKeyExchange)) {
    handshake_->ends[direction].has_exchanged_keys = true;
    handshake_->advance(direction, kChainStages[direction]);
  }
  if (type == (direction == kToServer ? kClientKeyExchange : kServerHelloDone)) complete(direction);
}

void Negotiation::on_client_hello(Bytes body) {
  // Until the server has accepted one, as after a request to retry, another hello is of the same
  // handshake, unless it names another server.
  if (state_.ends[kToServer].has_hello && !state_.ends[kToClient].has_hello &&
      hash_of_name(Hello(body, kToServer)) == state_.server_name_hash)
    return;
  // A sensor may see the server's hello first.
  const bool is_late = is_readable(kToServer) && handshake_->stage(kToServer) == kNotBegun;
  if (!is_late) restart();
  const Hello* const hello = keep_hello(kToServer, body);
  state_.ends[kToServer].has_hello = hello->is_whole();
  state_.server_name_hash = hash_of_name(*hello);
  if (hello->server_name_count() > 1) handshake_->flag(Event::kMultipleSniExtensions);
  if (state_.is_tls13) complete(kToServer);
}

void Negotiation::on_server_hello(Bytes body) {
  std::optional<Hello> unlogged;
  const Hello* hello = keep_hello(kToClient, body);
  if (!hello) hello = &unlogged.emplace(body, kToClient);
  state_.is_tls13 = hello->version() > kTls12;
  state_.ends[kToClient].has_hello = hello->is_whole() && !hello->asks_for_retry();
  if (!state_.is_tls13) return;
  if (handshake_ && handshake_->stage(kToServer) != kNotBegun) handshake_->leave_out(kToServer);
  complete(kToClient);
}

const Hello* Negotiation::keep_hello(Direction direction, Bytes body) {
  if (!open(direction) || handshake_->stage(direction) != kNotBegun) return nullptr;
  Handshake::End& end = handshake_->ends[direction];
  end.version = end.hello.emplace(body, direction).version();
  if (!end.hello->is_whole()) session_.lose(Loss::kUnparsed, body.size());
  handshake_->advance(direction, kHelloStages[direction]);
  return &*end.hello;
}

void Negotiation::on_ssl2_hello(Direction direction, uint16_t version) {
  if (!open(direction)) return;
  handshake_->ends[direction].version = version;
  handshake_->advance(direction, kHelloStages[direction]);
  state_.ends[direction].has_hello = direction == kToServer;
}

void Negotiation::on_chain(Direction direction, Bytes body) {
  if (!open(direction) || !handshake_->ends[direction].chain.empty()) return;
  Fields fields(body);
  fields.take(3);
  const Bytes list = fields.rest();
  size_t size = 0, count = 0;
  for (; !fields.empty() && count < kMostCertificates; ++count) {
    fields.counted(3);
    if (!fields.is_short()) size = list.size() - fields.rest().size();
  }
  const bool is_broken = fields.is_short() && body.size() < kLongestMessage;
  if (size < list.size())
    session_.lose(is_broken ? Loss::kUnparsed : Loss::kParserLimit, list.size() - size);
  handshake_->ends[direction].chain = as_text(list.first(size));
  if (direction == kToClient) handshake_->clock_seconds = session_.clock_ns() / kSecond;
  handshake_->advance(direction, kChainStages[direction]);
}

Handshake* Negotiation::open(Direction direction) {
  if (!std::exchange(state_.has_begun, true)) {
    handshake_ = &session_.begin_transaction<Handshake>();
    handshake_->earlier_protocol = session_.earlier_protocol();
  }
  return is_readable(direction) ? handshake_ : nullptr;
}

void Negotiation::complete(Direction direction) {
  if (!handshake_) return;
  handshake_->advance(direction, kComplete);
  if (handshake_->is_complete()) handshake_ = nullptr;
}

void Negotiation::restart() {
  if (handshake_ && handshake_->stage(kToClient) == kNotBegun) handshake_->leave_out(kToClient);
  for (const Direction direction : kDirections) complete(direction);
  state_ = {};
  session_.set_encrypted(Encrypted::kNone);
}

}  // namespace mobius::app::tls
