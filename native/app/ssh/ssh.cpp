// SSH: the two ends' version lines and their offers of algorithms, up to the first new keys.
#include "app/lines.hpp"
#include "app/session.hpp"
#include "common/encodings.hpp"

namespace mobius::app::ssh {
namespace {

constexpr std::string_view kPrefix = "SSH-";
constexpr size_t kLongestVersionLine = 255, kLongestOffer = 64 << 10, kLongestPacket = 256 << 10;
// A packet's length, the length of its padding and its type.
constexpr size_t kLengthSize = 4, kPacketStartSize = 6;
constexpr uint8_t kKexInit = 20, kNewKeys = 21, kLastKexType = 49;
constexpr Stage kVersionLine = 1;

enum class Event { kInvalidBanner, kLongBanner };

struct Handshake final : Transaction {
  struct End {
    std::string proto, software, hassh, hassh_hash;
  };
  std::array<End, 2> ends;  // by the direction in which each sends

  size_t memory() const override {
    size_t memory = sizeof *this;
    for (const End& end : ends)
      memory += end.proto.capacity() + end.software.capacity() + end.hassh.capacity() +
                end.hassh_hash.capacity();
    return memory;
  }
  size_t record_count() const override { return !ends[0].proto.empty() || !ends[1].proto.empty(); }
  void write_record(Json& json, size_t, bool) const override {
    for (const Direction direction : kDirections) {
      const End& end = ends[direction];
      if (end.proto.empty() && end.hassh.empty()) continue;
      json.add_object(direction == kToServer ? "client" : "server", [&] {
        json.add_unless_empty("proto_version", end.proto);
        json.add_unless_empty("software_version", end.software);
        if (end.hassh.empty()) return;
        json.add_object("hassh", [&] {
          json.add("hash", end.hassh_hash);
          json.add("string", end.hassh);
        });
      });
    }
  }
};

// The key exchanges that an end offers, then the ciphers, MACs and compressions for what it sends.
std::optional<std::string> hassh_of(Bytes offer, Direction direction) {
  constexpr size_t kCookieSize = 16;
  Fields fields(offer);
  fields.take(kCookieSize);
  std::string text(as_text(fields.counted(4)));
  fields.counted(4);  // the host keys
  for (int kind = 0; kind < 3; ++kind) {
    const Bytes by_direction[] = {fields.counted(4), fields.counted(4)};
    text.append(1, ';') += as_text(by_direction[direction]);
  }
  return fields.is_short() ? std::nullopt : std::optional(text);
}

// Stricter than a peer would be, so that ciphertext does not pass.
bool starts_key_exchange_packet(Bytes bytes) {
  if (bytes.size() < kPacketStartSize) return false;
  const size_t length = be32(bytes.data()), padding = bytes[4];
  return length <= kLongestOffer && (kLengthSize + length) % 8 == 0 && padding >= 4 &&
         padding + 2 <= length && bytes[5] >= kKexInit && bytes[5] <= kLastKexType;
}

Recognition recognise(const Opening& opening) {
  // Both ends open alike.
  if (opening.may_turn && opening.client_port < opening.server_port) return Recognition::kNo;
  const std::string_view text = as_text(opening.bytes);
  if (text.starts_with(kPrefix)) return Recognition::kYes;
  return kPrefix.starts_with(text) ? Recognition::kNeedsMore : Recognition::kNo;
}

// Holds at most one line or one offer for each direction, and nothing after the new keys.
class HandshakeParser final : public Parser {
 public:
  explicit HandshakeParser(Session& session) : session_(session) {}

  size_t read(Direction direction, Bytes bytes) override {
    const size_t size = bytes.size();
    Side& side = sides_[direction];
    if (side.state == State::kAdrift) {
      if (as_text(bytes).starts_with("SSH-2.0-") && !has_begun_) side.state = State::kLines;
      if (starts_key_exchange_packet(bytes)) side.state = State::kPackets;
    }
    while (!bytes.empty() && side.state == State::kLines)
      side.lines.read(bytes, [&](const Line& line) { read_line(direction, line); });
    while (!bytes.empty() && side.state == State::kPackets) read_packet(direction, bytes);
    if (!bytes.empty() && side.state == State::kBroken)
      session_.lose(Loss::kUnparsed, bytes.size(), false);
    return size;
  }

  void skip(Direction direction, uint64_t length) override {
    Side& side = sides_[direction];
    if (side.state > State::kAdrift) return;
    if (side.packet.size() >= kPacketStartSize)
      side.packet_left = kLengthSize + be32(as_bytes(side.packet).data()) - side.packet.size();
    release(side.packet);
    side.lines.restart();
    const bool is_within_packet = length && length <= side.packet_left;
    side.packet_left = is_within_packet ? side.packet_left - length : 0;
    if (!is_within_packet) side.state = State::kAdrift;
    side.has_gap = true;
  }

  void close(Direction direction, bool) override {
    sides_[direction].lines.flush([&](const Line& line) { read_line(direction, line); });
  }

  size_t memory() const override {
    size_t memory = sizeof *this;
    for (const Side& side : sides_) memory += side.lines.memory() + side.packet.capacity();
    return memory;
  }

 private:
  enum class State : uint8_t { kLines, kPackets, kAdrift, kBroken, kVersion1, kEncrypted };

  struct Side {
    LineReader lines;
    std::string packet;
    size_t packet_left = 0;  // bytes that nothing reads
    State state = State::kLines;
    bool has_version = false, has_gap = false;
  };

  // A server may send other lines before its version.
  void read_line(Direction direction, const Line& line) {
    Side& side = sides_[direction];
    if (line.is_start && line.text.starts_with(kPrefix)) {
      side.has_version = true;
      read_version(direction, line.text);
    } else if (direction == kToServer && !side.has_version) {
      session_.lose(Loss::kUnparsed, line.text.size(), line.is_start);
      if (open(direction)) handshake_->flag(Event::kInvalidBanner), handshake_->touch(direction);
    }
    if (side.has_version && line.is_end() && side.state == State::kLines)
      side.state = State::kPackets;
  }

  void read_version(Direction direction, std::string_view line) {
    if (!open(direction)) return;
    const std::string_view kept = line.substr(0, kLongestVersionLine);
    std::string_view rest = kept.substr(0, kept.find_first_of(" \r\n")).substr(kPrefix.size());
    if (rest.find('-') == rest.npos) handshake_->flag(Event::kInvalidBanner);
    if (kept.size() < line.size()) {
      handshake_->flag(Event::kLongBanner);
      session_.lose(Loss::kParserLimit, line.size() - kept.size());
    }
    Handshake::End& end = handshake_->ends[direction];
    end.proto = take_until(rest, '-');
    end.software = rest;
    handshake_->advance(direction, kVersionLine);
    // 1.99 stands for both versions. The packets of version 1 are not read.
    if (!end.proto.starts_with("1.") || end.proto == "1.99") return;
    is_version_1_ = true;
    for (const Direction each : kDirections) {
      if (!sides_[each].has_version) continue;
      sides_[each].state = State::kVersion1;
      complete(each);
    }
  }

  void read_packet(Direction direction, Bytes& bytes) {
    Side& side = sides_[direction];
    if (is_version_1_) return stop(direction, State::kVersion1);
    side.packet_left -= take_front(bytes, side.packet_left).size();
    if (!fill(side.packet, kPacketStartSize, bytes)) return;
    const size_t size = kLengthSize + size_t{be32(as_bytes(side.packet).data())};
    const uint8_t type = side.packet[kPacketStartSize - 1];
    if (size < kPacketStartSize || size > kLongestPacket) {
      if (!side.has_gap) session_.lose(Loss::kUnparsed, kPacketStartSize);
      return stop(direction, side.has_gap ? State::kAdrift : State::kBroken);
    }
    const size_t kept =
        type == kKexInit || type == kNewKeys ? std::min(size, kLongestOffer) : kPacketStartSize;
    if (!fill(side.packet, kept, bytes)) return;
    if (type == kNewKeys) {
      stop(direction, State::kEncrypted);
      if (sides_[opposite(direction)].state == State::kEncrypted)
        session_.set_encrypted(Encrypted::kSsh);
      return;
    }
    if (type == kKexInit) read_offer(direction, size);
    side.packet_left = size - kept;
    release(side.packet);
  }

  void read_offer(Direction direction, size_t size) {
    const Bytes kept = as_bytes(sides_[direction].packet);
    const auto hassh = hassh_of(kept.subspan(kPacketStartSize), direction);
    if (!hassh)
      return session_.lose(kept.size() < size ? Loss::kParserLimit : Loss::kUnparsed, size);
    if (!open(direction)) return;
    handshake_->ends[direction].hassh = *hassh;
    handshake_->ends[direction].hassh_hash = to_hex(as_bytes(digest(Hash::kMd5, as_bytes(*hassh))));
    complete(direction);
  }

  // Whether the transaction still takes what this direction says.
  bool open(Direction direction) {
    if (!std::exchange(has_begun_, true)) handshake_ = &session_.begin_transaction<Handshake>();
    return handshake_ && handshake_->stage(direction) != kComplete;
  }

  void complete(Direction direction) {
    if (!handshake_) return;
    handshake_->advance(direction, kComplete);
    if (handshake_->is_complete()) handshake_ = nullptr;
  }

  void stop(Direction direction, State state) {
    sides_[direction].state = state;
    release(sides_[direction].packet);
    complete(direction);
  }

  Session& session_;
  Handshake* handshake_ = nullptr;
  std::array<Side, 2> sides_;
  bool has_begun_ = false, is_version_1_ = false;
};

template <std::string Handshake::End::* field>
void read_text(const Transaction& transaction, Direction direction, Values& values) {
  values.add_unless_empty(static_cast<const Handshake&>(transaction).ends[direction].*field);
}

std::vector<Buffer> buffers() {
  using End = Handshake::End;
  constexpr std::array kBoth{kVersionLine, kVersionLine};
  constexpr std::array kClient{kComplete, kNever}, kServer{kNever, kComplete};
  return {
      {"ssh.proto", kBoth, read_text<&End::proto>, Buffer::kCommon, "ssh_proto"},
      {"ssh.software", kBoth, read_text<&End::software>, 0, "ssh_software"},
      {"ssh.hassh", kClient, read_text<&End::hassh_hash>, Buffer::kLowerCase, "ssh-hassh"},
      {"ssh.hassh.string", kClient, read_text<&End::hassh>, 0, "ssh-hassh-string"},
      {"ssh.hassh.server", kServer, read_text<&End::hassh_hash>, Buffer::kLowerCase,
       "ssh-hassh-server"},
      {"ssh.hassh.server.string", kServer, read_text<&End::hassh>, 0, "ssh-hassh-server-string"}};
}

}  // namespace
}  // namespace mobius::app::ssh

namespace mobius::app {

const Protocol& ssh_protocol() {
  static const Protocol protocol{.name = "ssh",
                                 .on_tcp = true,
                                 .recognise = ssh::recognise,
                                 .make_parser = parser_of<ssh::HandshakeParser>,
                                 .buffers = ssh::buffers(),
                                 .events = {"invalid_banner", "long_banner"},
                                 .has_records = true,
                                 .settled_stage = kComplete};
  return protocol;
}

}  // namespace mobius::app
