// FTP's control connection. It has no transactions: it announces the data connections.
#include <charconv>

#include "app/ftp/transfer.hpp"
#include "app/lines.hpp"
#include "app/session.hpp"

namespace mobius::app::ftp {
namespace {

constexpr uint16_t kPort = 21, kPop3Port = 110;
constexpr int kPassive = 227, kExtendedPassive = 229, kSecurityAccepted = 234;

Recognition recognise(const Opening& opening) {
  if (opening.direction == kToClient)
    return opening.server_port == kPort ? opens_with(opening.bytes, {"220 ", "220-"})
                                        : opens_with(opening.bytes, {"220 ("});
  if (opening.server_port == kPop3Port) return Recognition::kNo;
  return opens_with(opening.bytes, {"USER ", "PASS ", "PORT ", "FEAT", "AUTH TLS", "AUTH SSL"});
}

template <typename Number>
std::optional<Number> take_number(std::string_view& text, char separator) {
  const std::string_view digits = trimmed(take_until(text, separator));
  Number number;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc())
    return {};
  return number;
}

// From h1,h2,h3,h4,p1,p2.
std::optional<uint16_t> port_in_numbers(std::string_view text) {
  for (int field = 0; field < 4; ++field) take_until(text, ',');
  const auto high = take_number<uint8_t>(text, ','), low = take_number<uint8_t>(text, ',');
  return high && low ? std::optional<uint16_t>(*high << 8 | *low) : std::nullopt;
}

// From |family|address|port|, with any delimiter.
std::optional<uint16_t> port_in_fields(std::string_view text) {
  if (text.empty()) return {};
  const char delimiter = text[0];
  for (int field = 0; field < 3; ++field) take_until(text, delimiter);
  return take_number<uint16_t>(text, delimiter);
}

// Holds at most one line for each direction, and one file name.
class ControlParser final : public Parser {
 public:
  explicit ControlParser(Session& session) : session_(session) {}

  size_t read(Direction direction, Bytes bytes) override {
    const size_t size = bytes.size();
    LineReader& lines = lines_[direction];
    while (!bytes.empty()) {
      if (direction == kToServer && lines.is_between_lines() && tls_.is_followed_by(bytes)) {
        session_.hand_over();
        break;
      }
      lines.read(bytes, [&](const Line& line) {
        direction == kToServer ? read_command(line) : read_reply(line);
      });
    }
    return size - bytes.size();
  }

  void skip(Direction direction, uint64_t) override { lines_[direction].restart(); }

  size_t memory() const override {
    return sizeof *this + lines_[0].memory() + lines_[1].memory() +
           (request_ ? request_->file_name.capacity() : 0);
  }

 private:
  struct Listener {
    Direction direction;
    uint16_t port;
  };

  void read_command(const Line& line) {
    if (!line.is_start) return session_.lose(Loss::kParserLimit, line.text.size());
    std::string_view argument = trimmed(line.text);
    const std::string verb = lowered(take_until(argument, ' '));
    tls_ = {.is_made = verb == "auth"};
    if (verb == "port" || verb == "eprt") {
      request_.reset();
      listen(kToServer, verb == "port" ? port_in_numbers(argument) : port_in_fields(argument));
    } else if (verb == "pasv" || verb == "epsv") {
      request_.reset();
      listener_.reset();
    } else if (verb == "retr" || verb == "stor" || verb == "appe" || verb == "stou") {
      request_ = {verb == "retr" ? Command::kRetrieve : Command::kStore, std::string(argument)};
      announce();
    }
  }

  void read_reply(const Line& line) {
    const int code = reply_code(line);
    if (code) tls_.is_refused = code != kSecurityAccepted;
    std::string_view text = line.text;
    if (code == kPassive) listen(kToClient, port_in_numbers(text));
    if (code != kExtendedPassive) return;
    take_until(text, '(');
    listen(kToClient, port_in_fields(text));
  }

  void listen(Direction direction, std::optional<uint16_t> port) {
    listener_ = port ? std::optional(Listener{direction, *port}) : std::nullopt;
    announce();
  }

  // A client may ask for a file before it has heard which port the server chose.
  void announce() {
    if (!listener_ || !request_) return;
    session_.announce(listener_->direction, listener_->port, announcement_of(*request_));
    request_.reset();
  }

  Session& session_;
  std::array<LineReader, 2> lines_;
  std::optional<Listener> listener_;
  std::optional<Request> request_;
  TlsRequest tls_;
};

}  // namespace
}  // namespace mobius::app::ftp

namespace mobius::app {

const Protocol& ftp_protocol() {
  static const Protocol protocol{.name = "ftp",
                                 .on_tcp = true,
                                 .recognise = ftp::recognise,
                                 .make_parser = parser_of<ftp::ControlParser>};
  return protocol;
}

}  // namespace mobius::app
