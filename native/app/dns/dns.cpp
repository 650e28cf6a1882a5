// DNS over UDP and TCP. Each message is a transaction.
#include "app/dns/message.hpp"
#include "app/session.hpp"

namespace mobius::app::dns {
namespace {

constexpr uint16_t kPort = 53;
constexpr size_t kLengthSize = 2, kShortestQuestion = 5, kShortestResource = 11;

// A message of this size has room for all that its header counts.
bool has_room(const Header& header, size_t size) {
  const size_t resources = header.answers + header.authorities + header.additionals;
  return Header::kSize + kShortestQuestion * header.questions + kShortestResource * resources <=
         size;
}

// Whether a message of `size` bytes starts as an ordinary lookup, which little else does by chance.
Recognition starts_as_lookup(Bytes start, size_t size, Direction direction) {
  constexpr size_t kLongestLabel = 63, kLongestLawfulName = 255, kInternet = 1;
  if (start.size() < Header::kSize) return Recognition::kNeedsMore;
  const Header header(start.data());
  const bool is_plain_query = !header.answers && header.authorities <= 1 && header.additionals <= 2;
  if (header.questions != 1 || header.opcode() ||
      header.is_response() != (direction == kToClient) ||
      !(header.is_response() || is_plain_query) || !has_room(header, size))
    return Recognition::kNo;
  Fields fields(start.subspan(Header::kSize));
  size_t name_size = 1;
  while (const size_t length = fields.number(1)) {
    name_size += 1 + length;
    if (length > kLongestLabel || name_size > kLongestLawfulName) return Recognition::kNo;
    fields.take(length);
  }
  const uint64_t type = fields.number(2), question_class = fields.number(2);
  if (fields.is_short()) return Recognition::kNeedsMore;
  const bool fits = Header::kSize + name_size + 4 <= size;
  return type && question_class == kInternet && fits ? Recognition::kYes : Recognition::kNo;
}

// NetBIOS's name service, multicast DNS and LLMNR have DNS's format.
bool is_of_relative(uint16_t port) { return port == 137 || port == 5353 || port == 5355; }

Recognition recognise(const Opening& opening) {
  // As in Suricata, a response alone does not make a flow.
  if (opening.is_datagram && opening.direction == kToClient && !opening.midstream)
    return Recognition::kNo;
  Fields fields(opening.bytes);
  const size_t size = opening.is_datagram ? opening.bytes.size() : fields.number(kLengthSize);
  const Bytes start = fields.rest();
  if (start.size() < Header::kSize) return Recognition::kNeedsMore;
  if (opening.server_port != kPort) {
    if (is_of_relative(opening.client_port) || is_of_relative(opening.server_port))
      return Recognition::kNo;
    return starts_as_lookup(start, size, opening.direction);
  }
  const Header header(start.data());
  const bool is_in_role = header.is_response() == (opening.direction == kToClient);
  return is_in_role && has_room(header, size) ? Recognition::kYes : Recognition::kNo;
}

void read_message(Session& session, Direction direction, Bytes bytes) {
  if (bytes.empty()) return;
  if (bytes.size() < Header::kSize ||
      kShortestQuestion * Header(bytes.data()).questions > bytes.size())
    return session.lose(Loss::kUnparsed, bytes.size());
  Message& message = session.begin_transaction<Message>(Header(bytes.data()));
  message.asker = message.header.is_response() ? opposite(direction) : direction;
  const Message::Unread unread = message.read(bytes);
  if (unread.size)
    session.lose(unread.is_past_limit ? Loss::kParserLimit : Loss::kUnparsed, unread.size);
  message.advance(direction, kComplete);
  message.leave_out(opposite(direction));
}

class DatagramParser final : public Parser {
 public:
  explicit DatagramParser(Session& session) : session_(session) {}

  size_t read(Direction direction, Bytes bytes) override {
    read_message(session_, direction, bytes);
    return bytes.size();
  }
  void skip(Direction, uint64_t) override {}
  size_t memory() const override { return sizeof *this; }

 private:
  Session& session_;
};

// Holds at most one message for each direction.
class StreamParser final : public Parser {
 public:
  explicit StreamParser(Session& session) : session_(session) {}

  size_t read(Direction direction, Bytes bytes) override {
    const size_t size = bytes.size();
    Side& side = sides_[direction];
    side.spoiled -= take_front(bytes, side.spoiled).size();
    if (side.is_adrift) {
      const std::string joined = std::exchange(side.held, {}).append(as_text(bytes));
      const Bytes rest = seek_message(direction, as_bytes(joined));
      side.is_adrift ? void(side.held = as_text(rest)) : read_messages(direction, rest);
    } else {
      read_messages(direction, bytes);
    }
    return size;
  }

  void skip(Direction direction, uint64_t length) override {
    Side& side = sides_[direction];
    if (!side.is_adrift && side.held.size() >= kLengthSize)
      side.spoiled = framed_size(as_bytes(side.held)) - side.held.size();
    close(direction, false);
    side.is_adrift |= !length || length > side.spoiled;
    side.spoiled = side.is_adrift ? 0 : side.spoiled - length;
    if (side.spoiled) session_.lose(Loss::kUnparsed, side.spoiled);
  }

  // A message's question is in its first bytes, so one that is cut short is still read.
  void close(Direction direction, bool) override {
    Side& side = sides_[direction];
    if (!side.is_adrift && side.held.size() > kLengthSize)
      read_message(session_, direction, as_bytes(side.held).subspan(kLengthSize));
    release(side.held);
  }

  size_t memory() const override {
    return sizeof *this + sides_[0].held.capacity() + sides_[1].held.capacity();
  }

 private:
  struct Side {
    std::string held;
    size_t spoiled = 0;  // what is yet to come of a message that has a gap
    bool is_adrift = false, has_lost = false;
  };

  static size_t framed_size(Bytes start) { return kLengthSize + be16(start.data()); }

  void read_messages(Direction direction, Bytes bytes) {
    std::string& held = sides_[direction].held;
    while (!bytes.empty()) {
      if (held.empty() && bytes.size() >= kLengthSize && bytes.size() >= framed_size(bytes)) {
        read_message(session_, direction,
                     take_front(bytes, framed_size(bytes)).subspan(kLengthSize));
      } else if (fill(held, kLengthSize, bytes) && fill(held, framed_size(as_bytes(held)), bytes)) {
        close(direction, false);
      }
    }
  }

  // Returns the bytes from the first place where a message starts, or still may.
  Bytes seek_message(Direction direction, Bytes bytes) {
    Side& side = sides_[direction];
    Bytes rest = bytes;
    for (; rest.size() >= kLengthSize; rest = rest.subspan(1)) {
      const Recognition found =
          starts_as_lookup(rest.subspan(kLengthSize), be16(rest.data()), direction);
      side.is_adrift = found != Recognition::kYes;
      if (found != Recognition::kNo) break;
    }
    if (const size_t passed = bytes.size() - rest.size())
      session_.lose(Loss::kUnparsed, passed, !std::exchange(side.has_lost, true));
    side.has_lost &= side.is_adrift;
    return rest;
  }

  Session& session_;
  std::array<Side, 2> sides_;
};

std::unique_ptr<Parser> make_parser(Session& session) {
  if (session.is_datagrams()) return std::make_unique<DatagramParser>(session);
  return std::make_unique<StreamParser>(session);
}

void read_queries(const Message& message, Direction, Values& values) {
  if (message.header.is_response()) return;
  for (const Message::Entry& question : message.questions())
    values.add_unless_empty(message.text(question.owner));
}

void read_whole(const Message& message, Direction, Values& values) { values.add(message.bytes()); }

void read_opcode(const Message& message, Direction, Values& values) {
  values.add_number(message.header.opcode());
}

}  // namespace
}  // namespace mobius::app::dns

namespace mobius::app {

const Protocol& dns_protocol() {
  using namespace dns;
  static const Protocol protocol{
      .name = "dns",
      .on_tcp = true,
      .on_udp = true,
      .recognise = recognise,
      .make_parser = make_parser,
      .buffers =
          {{"dns.query",
            {kComplete, kNever},
            reader<Message, read_queries>,
            Buffer::kRepeats,
            "dns_query"},
           {"dns.pdu", {kComplete, kComplete}, reader<Message, read_whole>, Buffer::kHidden},
           {"dns.opcode", {kComplete, kComplete}, reader<Message, read_opcode>, Buffer::kHidden}},
      .events = {"z_flag_set", "invalid_opcode", "name_too_long", "too_many_labels"},
      .has_records = true};
  return protocol;
}

}  // namespace mobius::app
