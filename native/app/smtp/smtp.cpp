// SMTP: each mail is a transaction, whose files are its attachments.
#include <charconv>

#include "app/smtp/mime.hpp"

namespace mobius::app::smtp {
namespace {

constexpr size_t kMostRecipients = 100, kLongestAddress = 512;
constexpr int kReady = 220, kStartInput = 354, kFirstFailure = 400;
constexpr Stage kUnderWay = 1;

Recognition recognise(const Opening& opening) {
  const uint16_t port = opening.server_port;
  const bool is_usual_port = port == 25 || port == 465 || port == 587;
  if (opening.direction == kToClient)
    return is_usual_port ? opens_with(opening.bytes, {"220 ", "220-"}) : Recognition::kNo;
  const Recognition greeting = opens_with(opening.bytes, {"EHLO", "HELO", "MAIL FROM:"});
  return is_usual_port ? std::max(greeting, opens_with(opening.bytes, {"QUIT"})) : greeting;
}

// Only an alert has its record.
struct Mail final : FileCarrier {
  std::string helo, sender;
  std::vector<std::string> recipients;

  size_t memory() const override {
    size_t memory = sizeof *this + FileCarrier::memory() + helo.capacity() + sender.capacity() +
                    recipients.capacity() * sizeof(std::string);
    for (const std::string& recipient : recipients) memory += recipient.capacity();
    return memory;
  }
  void write_record(Json& json, size_t, bool) const override {
    json.add_unless_empty("helo", helo);
    json.add_unless_empty("mail_from", sender);
    json.add_unless_empty("rcpt_to", recipients);
  }
};

std::string_view first_word(std::string_view text) {
  text = trimmed(text);
  return take_until(text, ' ').substr(0, kLongestAddress);
}

// The client's lines say where a mail starts and ends. Replies only correct that, so one-sided
// traffic is read too.
class CommandParser final : public Parser {
 public:
  explicit CommandParser(Session& session) : session_(session) {}

  size_t read(Direction direction, Bytes bytes) override {
    const size_t size = bytes.size();
    LineReader& lines = lines_[direction];
    while (!bytes.empty()) {
      if (direction == kToClient) {
        lines.read(bytes, [&](const Line& line) { read_reply(reply_code(line)); });
      } else if (chunk_left_) {
        read_chunk(take_front(bytes, chunk_left_));
      } else if (state_ != State::kCommands) {
        lines.read(bytes, [&](const Line& line) { read_data(line); });
      } else if (lines.is_between_lines() && tls_.is_followed_by(bytes)) {
        session_.hand_over();
        break;
      } else {
        lines.read(bytes, [&](const Line& line) { read_command(line); });
      }
    }
    return size - bytes.size();
  }

  void skip(Direction direction, uint64_t length) override {
    lines_[direction].restart();
    if (direction == kToClient) return;
    chunk_lines_.restart();
    if (mime_) mime_->skip();
    is_in_broken_line_ = true;
    // The gap may hold the end of the data, and then the server's reply must tell.
    const bool is_within_chunk = length && length < chunk_left_;
    if (state_ != State::kCommands) state_ = State::kDataAfterGap;
    chunk_left_ = is_within_chunk ? chunk_left_ - length : 0;
  }

  void close(Direction direction, bool) override {
    if (direction != kToServer) return;
    if (state_ != State::kCommands)
      lines_[direction].flush([&](const Line& line) { read_data(line); });
    end_mail(false);
  }

  size_t memory() const override {
    return sizeof *this + lines_[0].memory() + lines_[1].memory() + chunk_lines_.memory() +
           helo_.capacity() + (mime_ ? mime_->memory() : 0);
  }

 private:
  enum class State { kCommands, kBeforeData, kData, kDataAfterGap };

  void read_command(const Line& line) {
    if (!line.is_start) return;
    is_in_broken_line_ = false;
    const std::string_view text = trimmed(line.text);
    const auto is = [&](std::string_view verb) { return starts_with_word(text, verb); };
    if (is("EHLO") || is("HELO")) {
      helo_ = first_word(text.substr(4));
    } else if (is("MAIL FROM:")) {
      end_mail(false);
      mail().sender = first_word(text.substr(10));
    } else if (is("RCPT TO:")) {
      if (mail().recipients.size() < kMostRecipients)
        mail().recipients.emplace_back(first_word(text.substr(8)));
    } else if (same_word(text, "DATA")) {
      state_ = State::kBeforeData;
    } else if (is("BDAT ")) {
      const std::string_view count = first_word(text.substr(4));
      std::from_chars(count.data(), count.data() + count.size(), chunk_left_);
      is_last_chunk_ = find_word(text, "LAST") != text.npos;
      if (!chunk_left_) read_chunk({});
    } else if (is("RSET") || is("QUIT")) {
      end_mail(false);
    }
    tls_ = {.is_made = is("STARTTLS")};
  }

  void read_reply(int code) {
    if (!code) return;
    // With pipelining, the last reply before the client goes on is the one to its last command.
    tls_.is_refused = code != kReady;
    if (code == kStartInput) {
      if (state_ == State::kCommands && lines_[kToServer].is_between_lines())
        state_ = State::kBeforeData;
    } else if (state_ == State::kBeforeData && code >= kFirstFailure) {
      state_ = State::kCommands;
    } else if (state_ == State::kDataAfterGap) {
      end_mail(false);
    }
  }

  void read_data(Line line) {
    if (state_ == State::kBeforeData) state_ = State::kData;
    if (line.is_start && line.text.starts_with('.')) {
      if (line.text == ".\r\n" || line.text == ".\n") return end_mail(true);
      line.text.remove_prefix(1);
    }
    read_mail_line(line);
  }

  void read_chunk(Bytes bytes) {
    const auto use = [&](const Line& line) { read_mail_line(line); };
    chunk_left_ -= bytes.size();
    while (!bytes.empty()) chunk_lines_.read(bytes, use);
    if (chunk_left_ || !is_last_chunk_) return;
    chunk_lines_.flush(use);
    end_mail(true);
  }

  // Base64 can be decoded only from the start of a line.
  void read_mail_line(const Line& line) {
    if (!mime_) mime_ = std::make_unique<MimeReader>(session_, mail().files[kToServer]);
    if (std::exchange(is_in_broken_line_, false))
      return session_.lose(Loss::kUnparsed, line.text.size());
    mime_->read(line);
    mail_->touch(kToServer);
  }

  Mail& mail() {
    if (mail_) return *mail_;
    mail_ = &session_.begin_transaction<Mail>();
    mail_->helo = helo_;
    mail_->advance(kToServer, kUnderWay);
    mail_->leave_out(kToClient);
    return *mail_;
  }

  void end_mail(bool is_whole) {
    if (mime_) std::exchange(mime_, {})->finish(is_whole);
    if (mail_) std::exchange(mail_, nullptr)->advance(kToServer, kComplete);
    chunk_lines_.restart();
    state_ = State::kCommands;
  }

  Session& session_;
  std::array<LineReader, 2> lines_;
  LineReader chunk_lines_;
  std::string helo_;
  Mail* mail_ = nullptr;
  std::unique_ptr<MimeReader> mime_;
  uint64_t chunk_left_ = 0;
  State state_ = State::kCommands;
  TlsRequest tls_;
  bool is_last_chunk_ = false, is_in_broken_line_ = false;
};

}  // namespace
}  // namespace mobius::app::smtp

namespace mobius::app {

const Protocol& smtp_protocol() {
  static const Protocol protocol{.name = "smtp",
                                 .on_tcp = true,
                                 .recognise = smtp::recognise,
                                 .make_parser = parser_of<smtp::CommandParser>,
                                 .buffers = with_file_buffers({smtp::kUnderWay, kNever}, {})};
  return protocol;
}

}  // namespace mobius::app
