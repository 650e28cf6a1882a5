// QUIC: follows each connection of a flow through its Initial packets, up to the two hellos.
#include "app/quic/crypto_stream.hpp"
#include "app/quic/opening_packet.hpp"
#include "app/quic/packet.hpp"

namespace mobius::app::quic {
namespace {

constexpr uint16_t kPort = 443;
constexpr size_t kShortestFirstDatagram = 1200, kMostConnections = 4, kMostCoalesced = 8;

Recognition recognise(const Opening& opening) {
  Bytes datagram = opening.bytes;
  const bool is_reversed = opening.client_port == kPort && opening.server_port != kPort;
  if (opening.direction != kToServer || is_reversed || datagram.empty() ||
      !has_long_header(datagram))
    return Recognition::kNo;
  const auto packet = LongPacket::take(datagram);
  if (!packet || packet->type == LongPacket::Type::kUnknown) return Recognition::kNo;
  const bool is_first =
      packet->type == LongPacket::Type::kInitial && opening.bytes.size() >= kShortestFirstDatagram;
  return is_first || opening.server_port == kPort ? Recognition::kYes : Recognition::kNo;
}

// A client that is told to retry starts another.
class Connection {
 public:
  struct End {
    CryptoStream stream;
    bool has_hello = false, has_finished = false;
  };

  explicit Connection(Bytes first_id) : first_id_(as_text(first_id)) {}

  std::optional<std::string> decrypt(const LongPacket& packet, Direction direction) {
    // A server may answer in another version than the client's.
    Keys& keys = keys_[direction];
    if (std::exchange(keys.version, packet.version) != packet.version)
      keys.keys.emplace(packet.version, as_bytes(first_id_), direction);
    return keys.keys->decrypt(packet);
  }
  bool began_with(Bytes id) const { return as_text(id) == first_id_; }
  bool has_hellos() const { return ends[0].has_hello && ends[1].has_hello; }
  bool is_established() const { return ends[0].has_finished && ends[1].has_finished; }
  size_t memory() const {
    return first_id_.capacity() + ends[0].stream.memory() + ends[1].stream.memory();
  }

  std::array<End, 2> ends;  // by the direction in which each sends

 private:
  struct Keys {
    uint32_t version = 0;
    std::optional<InitialKeys> keys;
  };

  std::string first_id_;
  std::array<Keys, 2> keys_;
};

// Holds at most one hello for each direction of its few newest connections.
class PacketParser final : public Parser {
 public:
  explicit PacketParser(Session& session) : session_(session) {}

  size_t read(Direction direction, Bytes datagram) override {
    const size_t size = datagram.size();
    for (size_t count = 0; !datagram.empty() && has_long_header(datagram); ++count) {
      if (count == kMostCoalesced) {
        session_.lose(Loss::kParserLimit, datagram.size());
        return size;
      }
      const bool is_first = !count;
      const auto packet = LongPacket::take(datagram);
      // Anything may pad a datagram.
      if (!packet || (!is_first && packet->type == LongPacket::Type::kUnknown)) {
        if (is_first && !has_hello(direction)) session_.lose(Loss::kUnparsed, size);
        return size;
      }
      read_long(direction, *packet);
    }
    // Zeros are padding, unless an end greases the bit that is otherwise always set.
    if (!datagram.empty() && (datagram.size() == size || datagram[0] & 0x40)) on_short(direction);
    return size;
  }

  void skip(Direction, uint64_t) override { is_resumed_ = true; }

  void close(Direction direction, bool) override {
    for (Connection& connection : connections_)
      abandon(connection.ends[direction], Loss::kUnparsed);
  }

  size_t memory() const override {
    size_t memory = sizeof *this + connections_.capacity() * sizeof(Connection);
    for (const Connection& connection : connections_) memory += connection.memory();
    return memory;
  }

 private:
  bool has_hello(Direction direction) const {
    return connections_.empty() ? is_resumed_ : connections_.back().ends[direction].has_hello;
  }

  OpeningPacket& log(Direction direction, const LongPacket& packet) {
    auto& transaction = session_.begin_transaction<OpeningPacket>(direction, packet.version);
    transaction.advance(direction, kComplete);
    transaction.leave_out(opposite(direction));
    return transaction;
  }

  void read_long(Direction direction, const LongPacket& packet) {
    if (is_google_version(packet.version)) {
      OpeningPacket& transaction = log(direction, packet);
      if (direction == kToServer) transaction.read_google_hello(packet.payload);
    } else if (packet.type == LongPacket::Type::kInitial) {
      read_initial(direction, packet);
    } else if (!has_hello(direction)) {
      log(direction, packet);
    }
  }

  void read_initial(Direction direction, const LongPacket& packet) {
    bool is_tried_as_first = false;
    for (size_t count = connections_.size(); count; --count) {
      Connection& connection = connections_[count - 1];
      // Once it is established, its first ID can only start another connection.
      if (direction == kToServer && connection.began_with(packet.destination_id)) {
        if (connection.is_established()) continue;
        is_tried_as_first = true;
      }
      if (const auto frames = connection.decrypt(packet, direction))
        return read_frames(connection, direction, packet, as_bytes(*frames));
    }
    if (direction == kToServer && !is_tried_as_first && begin_connection(packet)) return;
    if (has_hello(direction)) return;
    log(direction, packet).flag(Event::kFailedDecrypt);
    session_.lose(Loss::kUnparsed, packet.payload.size());
  }

  bool begin_connection(const LongPacket& packet) {
    Connection connection(packet.destination_id);
    const auto frames = connection.decrypt(packet, kToServer);
    if (!frames) return false;
    CryptoStream& stream = connection.ends[kToServer].stream;
    stream.add_frames(as_bytes(*frames), session_);
    // A late acknowledgment has no hello in it.
    if (!stream.size() && has_hello(kToServer)) return true;
    if (connections_.size() == kMostConnections) {
      for (Connection::End& end : connections_.front().ends) abandon(end, Loss::kParserLimit);
      connections_.erase(connections_.begin());
    }
    session_.set_encrypted(Encrypted::kNone);
    read_frames(connections_.emplace_back(std::move(connection)), kToServer, packet, {});
    return true;
  }

  void read_frames(Connection& connection, Direction direction, const LongPacket& packet,
                   Bytes frames) {
    Connection::End& end = connection.ends[direction];
    if (end.has_hello) return;
    OpeningPacket& transaction = log(direction, packet);
    end.stream.add_frames(frames, session_);
    const std::optional<Bytes> message = end.stream.message();
    if (!message) return;
    const Bytes body = message->subspan(tls::kMessageHeaderSize);
    const bool is_hello = message->front() == tls::hello_type(direction);
    const bool is_whole = is_hello && transaction.read_hello(body).is_whole();
    if (!is_whole && message->size() < CryptoStream::kLongestHello)
      session_.lose(Loss::kUnparsed, message->size());
    end.has_hello = is_hello;
    end.stream.clear();
  }

  // An end has the keys for a short header only after the other's hello.
  void on_short(Direction direction) {
    if (connections_.empty() || !connections_.back().has_hellos()) return;
    Connection& connection = connections_.back();
    connection.ends[direction].has_finished = true;
    if (connection.is_established()) session_.set_encrypted(Encrypted::kQuic);
  }

  void abandon(Connection::End& end, Loss reason) {
    if (end.stream.size()) session_.lose(reason, end.stream.size());
    end.stream.clear();
  }

  Session& session_;
  std::vector<Connection> connections_;  // oldest first
  bool is_resumed_ = false;              // an earlier parser of this flow saw the hellos
};

}  // namespace
}  // namespace mobius::app::quic

namespace mobius::app {

const Protocol& quic_protocol() {
  static const Protocol protocol{.name = "quic",
                                 .on_udp = true,
                                 .recognise = quic::recognise,
                                 .make_parser = parser_of<quic::PacketParser>,
                                 .buffers = quic::OpeningPacket::buffers(),
                                 .events = {"failed_decrypt"},
                                 .has_records = true};
  return protocol;
}

}  // namespace mobius::app
