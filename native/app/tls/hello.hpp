// A ClientHello or a ServerHello, of TLS or of QUIC, and its fingerprints.
#pragma once

#include <optional>

#include "app/fields.hpp"
#include "app/protocol.hpp"

namespace mobius::app::tls {

constexpr uint16_t kSsl2 = 0x0002, kSsl3 = 0x0300, kTls12 = 0x0303, kTls13 = 0x0304;
constexpr size_t kMessageHeaderSize = 4;

enum MessageType : uint8_t {
  kClientHello = 1,
  kServerHello = 2,
  kCertificate = 11,
  kServerKeyExchange = 12,
  kServerHelloDone = 14,
  kClientKeyExchange = 16,
};

constexpr MessageType hello_type(Direction direction) {
  return direction == kToServer ? kClientHello : kServerHello;
}

// What a handshake message's header announces.
inline size_t body_size(Bytes message) { return be32(message.data()) & 0xffffff; }

enum Extension : uint16_t {
  kServerName = 0,
  kSupportedGroups = 10,
  kPointFormats = 11,
  kSignatureAlgorithms = 13,
  kAlpn = 16,
  kSessionTicket = 35,
  kSupportedVersions = 43,
};

// The IETF's drafts of TLS 1.3, and Facebook's.
constexpr bool is_draft(uint16_t version) { return version >> 8 == 0x7f || version >> 8 == 0xfb; }

void for_each_number(Bytes list, auto&& use) {
  for (Fields fields(list); fields.rest().size() >= 2;)
    use(static_cast<uint16_t>(fields.number(2)));
}

class Hello {
 public:
  // From what follows the message's header. One that is cut short has its first fields.
  Hello(Bytes body, Direction direction);
  Hello(const Hello&) = delete;

  void for_each_extension(auto&& use) const {
    for (Fields fields(extensions_); fields.rest().size() >= 4;) {
      const uint16_t type = fields.number(2);
      use(type, fields.take_up_to(fields.number(2)));
    }
  }
  // The first of its type.
  std::optional<Bytes> extension(Extension type) const;

  bool has_extensions() const { return extensions_.size() >= 4; }
  bool is_whole() const { return is_whole_; }
  uint16_t legacy_version() const { return legacy_version_; }
  // The one that a client prefers, or that a server has chosen.
  uint16_t version() const;
  Bytes random() const { return random_; }
  Bytes session_id() const { return session_id_; }
  Bytes server_name() const { return server_name_; }
  size_t server_name_count() const { return server_name_count_; }
  bool asks_for_retry() const;

  // JA3S, for a server's.
  const std::string& ja3() const;
  const std::string& ja3_hash() const;
  // `transport` is t for TCP or q for QUIC.
  const std::string& ja4(char transport) const;
  void write_ja3(Json& json) const;

  size_t memory() const {
    return body_.capacity() + ja3_.capacity() + ja3_hash_.capacity() + ja4_.capacity();
  }

 private:
  // What follows the count at the start of an extension.
  Bytes list_in(Extension type, size_t count_width) const;

  const std::string body_;
  const bool is_client_;
  bool is_whole_;
  uint16_t legacy_version_;
  Bytes random_, session_id_, ciphers_, extensions_, server_name_;
  size_t server_name_count_ = 0;
  mutable std::string ja3_, ja3_hash_, ja4_;
};

// The buffers of the fingerprints, for transactions that have `const Hello* hello(Direction)`.
template <typename Own, char transport>
std::vector<Buffer> with_fingerprints(std::array<Stage, 2> stages, std::vector<Buffer> buffers) {
  using Read = void(const Transaction&, Direction, Values&);
  Read* const string = [](const Transaction& own, Direction direction, Values& values) {
    if (const Hello* hello = static_cast<const Own&>(own).hello(direction))
      values.add(hello->ja3());
  };
  Read* const hash = [](const Transaction& own, Direction direction, Values& values) {
    if (const Hello* hello = static_cast<const Own&>(own).hello(direction))
      values.add(hello->ja3_hash());
  };
  Read* const ja4 = [](const Transaction& own, Direction direction, Values& values) {
    if (const Hello* hello = static_cast<const Own&>(own).hello(direction))
      values.add(hello->ja4(transport));
  };
  const std::array client{stages[kToServer], kNever}, server{kNever, stages[kToClient]};
  buffers.insert(buffers.end(), {{"ja3.hash", client, hash, Buffer::kLowerCase, "ja3_hash"},
                                 {"ja3.string", client, string, 0, "ja3_string"},
                                 {"ja3s.hash", server, hash, Buffer::kLowerCase},
                                 {"ja3s.string", server, string},
                                 {"ja4.hash", client, ja4}});
  return buffers;
}

}  // namespace mobius::app::tls
