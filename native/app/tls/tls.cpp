// TLS: cuts each stream into records, and the handshake's records into messages.
#include "app/tls/negotiation.hpp"

namespace mobius::app::tls {
namespace {

constexpr size_t kRecordHeaderSize = 5, kLongestRecord = (16 << 10) + 2048;
constexpr size_t kHelloStartSize = kMessageHeaderSize + 2;
constexpr uint8_t kMajorVersion = kSsl3 >> 8, kSsl2Mark = 0x80, kSsl2ServerHello = 4;

// Servers take a hello in a record of any minor version.
bool is_record_header(const uint8_t* at, bool may_have_hello) {
  return at[0] >= kChangeCipherSpec && at[0] <= kHeartbeat && at[1] == kMajorVersion &&
         (be16(at + 1) <= kTls13 || (may_have_hello && at[0] == kHandshake)) &&
         be16(at + 3) <= kLongestRecord;
}

// Old clients open in the format of SSL 2 even to offer a later version.
bool is_ssl2_hello(const uint8_t* at, Direction direction) {
  constexpr size_t kShortest = 9;
  if (!(at[0] & kSsl2Mark) || (be16(at) & 0x7fff) < kShortest) return false;
  if (direction == kToClient) return at[2] == kSsl2ServerHello && at[3] <= 1 && at[4] <= 1;
  const uint16_t version = be16(at + 3);
  return at[2] == kClientHello && (version == kSsl2 || (version >= kSsl3 && version <= kTls12));
}

Recognition recognise(const Opening& opening) {
  const Bytes bytes = opening.bytes;
  const Direction direction = opening.direction;
  const bool may_be_ssl2 = direction == kToServer && !bytes.empty() && bytes[0] == kSsl2Mark;
  if (!may_be_ssl2 && !bytes.empty() && (bytes[0] < kAlert || bytes[0] > kApplicationData))
    return Recognition::kNo;
  if (bytes.size() <= kRecordHeaderSize) return Recognition::kNeedsMore;
  const auto answer = [](bool is_tls) { return is_tls ? Recognition::kYes : Recognition::kNo; };
  if (may_be_ssl2) return answer(is_ssl2_hello(bytes.data(), direction));
  const bool is_handshake = bytes[0] == kHandshake;
  const uint8_t first = bytes[kRecordHeaderSize];
  if (!is_record_header(bytes.data(), first == kClientHello)) return Recognition::kNo;
  if (is_handshake && (first == kClientHello || first == kServerHello))
    return answer(!opening.may_turn || first == hello_type(direction));
  if (opening.may_turn) return answer(opening.server_port <= opening.client_port);
  return answer(is_handshake || direction == kToClient);
}

// Holds at most one message for each direction, and nothing once the handshake is over.
class RecordParser final : public Parser {
 public:
  explicit RecordParser(Session& session) : session_(session), negotiation_(session) {}

  size_t read(Direction direction, Bytes bytes) override {
    const size_t size = bytes.size();
    Side& side = sides_[direction];
    while (!bytes.empty() && !is_ssl2_) {
      if (!side.record_left) {
        read_record_header(direction, bytes);
        continue;
      }
      const Bytes part = take_front(bytes, side.record_left);
      side.record_left -= part.size();
      if (side.content == Content::kMessages) read_messages(direction, part);
      if (side.content == Content::kMaybeHello) look_for_hello(direction, part);
    }
    return size;
  }

  void skip(Direction direction, uint64_t length) override {
    Side& side = sides_[direction];
    negotiation_.on_gap(direction);
    const size_t message_left =
        side.message.size() < kMessageHeaderSize
            ? side.message_left
            : kMessageHeaderSize + body_size(as_bytes(side.message)) - side.message.size();
    close(direction, false);
    if (!length || length > side.record_left) {
      side = {.message = {}, .is_first = false, .has_gap = true};
      return;
    }
    side.record_left -= length;
    if (side.content == Content::kMessages && length <= message_left) {
      side.message_left = message_left - length;
    } else {
      side.content = Content::kOther;
      side.message_left = 0;
    }
  }

  // A hello that is cut short may still have its name, and a chain its first certificate.
  void close(Direction direction, bool) override {
    Side& side = sides_[direction];
    if (side.message.size() >= kHelloStartSize) give_message(direction, as_bytes(side.message));
    release(side.message);
  }

  size_t memory() const override {
    return sizeof *this + sides_[0].message.capacity() + sides_[1].message.capacity();
  }

 private:
  enum class Content : uint8_t { kOther, kMessages, kMaybeHello };

  struct Side {
    std::string message;
    uint32_t record_left = 0, message_left = 0;  // the second counts bytes that nothing reads
    std::array<uint8_t, kRecordHeaderSize> header = {};
    uint8_t header_size = 0;
    Content content = Content::kOther;
    bool is_first = true, has_gap = false, has_lost = false;
  };

  void read_record_header(Direction direction, Bytes& bytes) {
    Side& side = sides_[direction];
    const Bytes part = take_front(bytes, kRecordHeaderSize - side.header_size);
    copy_bytes(part, side.header.data() + side.header_size);
    side.header_size += part.size();
    if (side.header_size < kRecordHeaderSize) return;
    const uint8_t* const header = side.header.data();
    if (std::exchange(side.is_first, false) && is_ssl2_hello(header, direction)) {
      is_ssl2_ = direction == kToClient;
      negotiation_.on_ssl2_hello(direction, is_ssl2_ ? kSsl2 : be16(header + 3));
      side.record_left = (be16(header) & 0x7fff) + 2 - kRecordHeaderSize;
      side.header_size = 0;
      return;
    }
    if (!is_record_header(header, !side.has_gap && !side.has_lost))
      return seek_record(direction, bytes);
    side.header_size = 0;
    side.has_lost = false;
    side.record_left = be16(header + 3);
    if (header[0] == kChangeCipherSpec) {
      close(direction, false);
      side.message_left = 0;
    }
    negotiation_.on_record(direction, header[0]);
    side.content = header[0] != kHandshake ? Content::kOther
                   : negotiation_.is_in_clear(direction) || side.message.size() >= kHelloStartSize
                       ? Content::kMessages
                       : Content::kMaybeHello;
  }

  // Drops what cannot start a record.
  void seek_record(Direction direction, Bytes& bytes) {
    Side& side = sides_[direction];
    size_t dropped = 1;
    if (side.has_gap && !negotiation_.is_under_way()) {
      // Of ciphertext, the switch passes on only a few segments. A new handshake would start one.
      dropped = std::exchange(side.header_size, 0) + std::exchange(bytes, {}).size();
    } else if (as_text(Bytes(side.header).subspan(2)).find(kMajorVersion) !=
                   std::string_view::npos ||
               bytes.empty() || bytes[0] == kMajorVersion) {
      std::shift_left(side.header.begin(), side.header.end(), 1);
      --side.header_size;
    } else {
      const size_t version_at = std::min(as_text(bytes).find(kMajorVersion), bytes.size());
      dropped = std::exchange(side.header_size, 0) + take_front(bytes, version_at - 1).size();
    }
    if (!side.has_gap || negotiation_.is_readable(direction))
      session_.lose(Loss::kUnparsed, dropped, !std::exchange(side.has_lost, true));
  }

  void read_messages(Direction direction, Bytes bytes) {
    Side& side = sides_[direction];
    while (side.message_left -= take_front(bytes, side.message_left).size(), !bytes.empty()) {
      const bool is_in_place = side.message.empty() && bytes.size() >= kMessageHeaderSize &&
                               bytes.size() >= kMessageHeaderSize + body_size(bytes);
      if (is_in_place) {
        give_message(direction, take_front(bytes, kMessageHeaderSize + body_size(bytes)));
        continue;
      }
      if (!fill(side.message, kMessageHeaderSize, bytes)) return;
      const size_t size = body_size(as_bytes(side.message));
      const bool is_read = Negotiation::needs_body(side.message[0]);
      const size_t kept = is_read ? std::min(size, kLongestMessage) : 0;
      if (!fill(side.message, kMessageHeaderSize + kept, bytes)) return;
      if (is_read && kept < size) session_.lose(Loss::kParserLimit, size - kept);
      side.message_left = size - std::min(size, side.message.size() - kMessageHeaderSize);
      give_message(direction, as_bytes(side.message));
      release(side.message);
    }
  }

  void give_message(Direction direction, Bytes message) {
    negotiation_.on_message(direction, message[0], message.subspan(kMessageHeaderSize));
  }

  // A handshake record that may be ciphertext is read only if it starts as a hello does.
  void look_for_hello(Direction direction, Bytes bytes) {
    Side& side = sides_[direction];
    if (!fill(side.message, kHelloStartSize, bytes)) return;
    const Bytes start = as_bytes(side.message);
    const uint16_t version = be16(&start[kMessageHeaderSize]);
    const bool is_hello = start[0] == hello_type(direction) && !start[1] &&
                          body_size(start) > kHelloStartSize && version >= kSsl3 &&
                          version <= kTls13;
    side.content = is_hello ? Content::kMessages : Content::kOther;
    side.message_left = 0;
    is_hello ? read_messages(direction, bytes) : side.message.clear();
  }

  Session& session_;
  Negotiation negotiation_;
  std::array<Side, 2> sides_;
  bool is_ssl2_ = false;  // the server chose it, and nothing after its hello is read
};

}  // namespace
}  // namespace mobius::app::tls

namespace mobius::app {

const Protocol& tls_protocol() {
  static const Protocol protocol{.name = "tls",
                                 .on_tcp = true,
                                 .recognise = tls::recognise,
                                 .make_parser = parser_of<tls::RecordParser>,
                                 .buffers = tls::buffers(),
                                 .events = {"multiple_sni_extensions"},
                                 .has_records = true,
                                 .settled_stage = tls::kFirstFlight};
  return protocol;
}

}  // namespace mobius::app
