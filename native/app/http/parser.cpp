#include "app/http/parser.hpp"

#include <charconv>

#include "app/http/start_line.hpp"

namespace mobius::app::http {
namespace {

// Of requests that wait for their responses.
constexpr size_t kMostUnanswered = 128, kMostUnansweredBytes = 1 << 20;
constexpr size_t kMostEarlyBytes = 16 << 10, kMostLeadingSpace = 64;

// Servers differ in what they allow around the digits, so the first digits count.
std::optional<uint64_t> first_number(std::string_view text, int base) {
  const auto first = std::ranges::find_if(
      text, [&](char letter) { return base == 16 ? !is_space(letter) : is_digit(letter); });
  uint64_t number = 0;
  if (std::from_chars(first, text.end(), number, base).ec != std::errc{}) return {};
  return number;
}

bool is_interim(int status) { return status >= 100 && status < 200 && status != 101; }

}  // namespace

size_t HttpParser::read(Direction direction, Bytes bytes) {
  Side& side = sides_[direction];
  const int64_t offset = session_.offset();
  size_t at = 0;
  while (at < bytes.size() && !has_handed_over_) {
    if (side.exchange) side.exchange->touch(direction);
    const Bytes rest = bytes.subspan(at);
    at += side.state < State::kSized ? read_line(direction, as_text(rest), offset + at)
                                     : read_bytes(direction, rest);
  }
  return at;
}

size_t HttpParser::read_line(Direction direction, std::string_view text, int64_t offset) {
  Side& side = sides_[direction];
  if (side.line.empty()) side.line_offset = offset;
  if (side.state == State::kStart && direction == kToServer) {
    const bool is_text = is_space(text[0]) || lower(text[0]) != text[0];
    if (awaits_tunnel_ && side.line.empty() && !is_text) return side.state = State::kEarly, 0;
  } else if (side.state == State::kStart && !side.exchange && is_answer_without_head(text)) {
    begin_response();
    side.exchange->advance(direction, kHeadRead);
    side.state = State::kUntilClose;
    add_to_body(direction, as_bytes(std::exchange(side.line, {})));
    return 0;
  }
  if (side.state == State::kFields) side.exchange->heads[direction].expect(text.size());
  const size_t end = text.find('\n');
  const std::string_view piece = text.substr(0, end == text.npos ? end : end + 1);
  if (side.line.empty() && end != text.npos && piece.size() <= kLongestLine) {
    on_line(direction, piece);
    return piece.size();
  }
  const size_t room = kLongestLine - side.line.size();
  side.line += piece.substr(0, room);
  if (piece.size() > room) {
    // What is not in a head has no lines, and goes on in pieces.
    if (side.state == State::kUnframed || side.state == State::kSeeking) {
      on_line(direction, std::exchange(side.line, {}));
      return room;
    }
    session_.lose(Loss::kParserLimit, piece.size() - room, !std::exchange(side.is_line_cut, true));
  }
  if (end == text.npos) return piece.size();
  if (std::exchange(side.is_line_cut, false)) {
    side.line += "\r\n";
    using enum Anomaly;
    if (side.exchange)
      side.exchange->flag(direction ? kResponseFieldTooLong : kRequestFieldTooLong);
  }
  on_line(direction, std::exchange(side.line, {}));
  return piece.size();
}

// As in HTTP/0.9.
bool HttpParser::is_answer_without_head(std::string_view text) const {
  const Side& side = sides_[kToClient];
  if (side.has_spoken) return false;
  std::string opening;
  size_t read = 0;
  for (const std::string_view part : {std::string_view(side.line), text}) {
    for (size_t at = 0; at < part.size() && opening.size() < 4; ++at) {
      if (++read > kMostLeadingSpace) return false;
      if (part[at] == '\n' && opening.empty()) return false;
      if (!opening.empty() || !is_space(part[at])) opening += part[at];
    }
  }
  return !starts_with_word("http", opening);
}

size_t HttpParser::read_bytes(Direction direction, Bytes bytes) {
  Side& side = sides_[direction];
  switch (side.state) {
    case State::kSized:
    case State::kChunk:
      bytes = bytes.first(std::min<uint64_t>(bytes.size(), side.left));
      add_to_body(direction, bytes);
      if ((side.left -= bytes.size())) break;
      side.state == State::kChunk ? void(side.state = State::kChunkEnd)
                                  : end_message(direction, true);
      break;
    case State::kUntilClose:
      add_to_body(direction, bytes);
      break;
    case State::kEarly:
      if (side.line.size() + bytes.size() > kMostEarlyBytes) {
        lose(direction, Loss::kParserLimit, std::exchange(side.line, {}).size());
        side.state = State::kSeeking;
        return 0;
      }
      side.line += as_text(bytes);
      break;
    case State::kUnreadable:
      lose(direction, Loss::kUnparsed, bytes.size());
      break;
    default:
      break;
  }
  return bytes.size();
}

void HttpParser::on_line(Direction direction, std::string_view line) {
  Side& side = sides_[direction];
  const bool is_in_chunks = side.state == State::kChunkSize || side.state == State::kChunkEnd;
  if (is_in_chunks && direction == kToClient) side.exchange->response_length += line.size();
  switch (side.state) {
    case State::kFields:
    case State::kTrailers:
      return on_field_line(direction, line);
    case State::kChunkSize:
      return on_chunk_size(direction, line);
    case State::kChunkEnd:
      side.state = State::kChunkSize;
      return;
    case State::kUnframed:
      if (!is_request_line(line)) return add_to_body(direction, as_bytes(line));
      end_message(direction, true);
      [[fallthrough]];
    default:
      return on_start_line(direction, line);
  }
}

void HttpParser::on_start_line(Direction direction, std::string_view line) {
  Side& side = sides_[direction];
  std::string_view text = without_line_end(line);
  if (trimmed(text).empty()) return;
  // The connection's first request has been recognised, perhaps by its response.
  const bool fits = side.state == State::kStart &&
                    (direction == kToClient ? starts_with_word(trimmed(text), "http")
                                            : !side.has_spoken || is_request_line(text));
  if (!fits) {
    const size_t start = find_start_line(text, direction);
    if (start) lose(direction, Loss::kUnparsed, std::min(start, line.size()));
    if (start == text.npos) return;
    text.remove_prefix(start);
    side.line_offset += start;
  }
  side.is_losing = false;
  if (direction == kToServer) return begin_request(text);
  if (!side.exchange) begin_response();
  side.exchange->heads[kToClient].set_line(text, false);
  if (!is_interim(side.exchange->status_number())) side.exchange->advance(kToClient, kLineRead);
  side.state = State::kFields;
}

void HttpParser::begin_request(std::string_view line) {
  Side& side = sides_[kToServer];
  if (line == "PRI * HTTP/2.0") {
    end_message(kToClient, false);
    for (Side& each : sides_) each.state = State::kUnreadable;
    return;
  }
  size_t bytes = 0;
  for (const Exchange* waiting : unanswered_) bytes += waiting->heads[kToServer].memory();
  if (unanswered_.size() == kMostUnanswered || bytes > kMostUnansweredBytes) {
    session_.lose(Loss::kParserLimit, 0, !forgotten_++);
    unanswered_[0]->leave_out(kToClient);
    unanswered_.erase(unanswered_.begin());
  }
  Exchange& exchange = session_.begin_transaction<Exchange>();
  unanswered_.push_back(side.exchange = &exchange);
  exchange.offsets[kToServer] = side.line_offset;
  exchange.heads[kToServer].set_line(line, true);
  exchange.advance(kToServer, kLineRead);
  side.has_spoken = true;
  side.state = State::kFields;
}

void HttpParser::begin_response() {
  Side& side = sides_[kToClient];
  if (forgotten_ || unanswered_.empty()) {
    side.exchange = &session_.begin_transaction<Exchange>();
    side.exchange->leave_out(kToServer);
    forgotten_ ? void(--forgotten_) : side.exchange->flag(Anomaly::kUnableToMatchResponseToRequest);
  } else {
    side.exchange = unanswered_[0];
    unanswered_.erase(unanswered_.begin());
  }
  side.exchange->offsets[kToClient] = side.line_offset;
  side.has_spoken = true;
  // A request of HTTP/0.9 is one line.
  Side& request = sides_[kToServer];
  const Head& head = side.exchange->heads[kToServer];
  if (request.exchange == side.exchange && head.word(2).empty() && head.raw().empty())
    end_message(kToServer, true);
}

void HttpParser::on_field_line(Direction direction, std::string_view line) {
  Side& side = sides_[direction];
  Head& head = side.exchange->heads[direction];
  if (!without_line_end(line).empty()) {
    if (!head.add_field_line(line)) lose(direction, Loss::kParserLimit, line.size());
    side.has_trailers = side.state == State::kTrailers;
    return;
  }
  if (side.state == State::kFields || side.has_trailers)
    head.add_blank_line(line.substr(line.size() - std::min<size_t>(line.size(), 2)));
  if (side.state == State::kTrailers) return end_message(direction, true);
  if (direction == kToClient) return end_response_head();
  awaits_tunnel_ = side.exchange->method() == "CONNECT";
  begin_body(direction);
}

void HttpParser::end_response_head() {
  Side &request = sides_[kToServer], &side = sides_[kToClient];
  Exchange& exchange = *side.exchange;
  const int status = exchange.status_number();
  if (is_interim(status)) {
    exchange.heads[kToClient] = {};
    side.state = State::kStart;
    return;
  }
  // A client that was refused may keep its body to itself.
  if (request.exchange == &exchange && request.state != State::kFields && !request.has_body &&
      status >= 300 && exchange.heads[kToServer].find("expect")) {
    request.state = State::kUnframed;
  }
  const bool is_connect = exchange.method() == "CONNECT";
  // What states a length is a body to Suricata, and rules are written for that.
  const Head& head = exchange.heads[kToClient];
  const bool states_body = head.find("transfer-encoding") ||
                           first_number(head.find("content-length").value_or(""), 10) > 0u;
  if ((status == 101 && !states_body) || (is_connect && status / 100 == 2))
    return switch_protocols();
  if (is_connect) {
    awaits_tunnel_ = false;
    if (request.state == State::kEarly) request.state = State::kSeeking;
  }
  const bool has_no_body = exchange.method() == "HEAD" || status == 204 || status == 304;
  has_no_body ? end_message(kToClient, true) : begin_body(kToClient);
}

void HttpParser::switch_protocols() {
  Side& request = sides_[kToServer];
  const Exchange& exchange = *sides_[kToClient].exchange;
  const std::string_view upgrade = exchange.heads[kToClient].find("upgrade").value_or("");
  has_handed_over_ = exchange.status_number() != 101 || starts_with_word(upgrade, "tls");
  const State next = same_word(upgrade, "h2c") ? State::kUnreadable : State::kOpaque;
  const std::string unread = std::exchange(request.line, {});
  if (has_handed_over_) session_.hand_over(as_bytes(unread));
  for (const Direction direction : kDirections) {
    end_message(direction, true);
    sides_[direction].state = next;
  }
}

void HttpParser::begin_body(Direction direction) {
  Side& side = sides_[direction];
  Exchange& exchange = *side.exchange;
  const Head& head = exchange.heads[direction];
  exchange.advance(direction, kHeadRead);
  if (const auto codings = head.find("transfer-encoding")) {
    if (find_word(*codings, "chunked") != codings->npos)
      return void(side.state = State::kChunkSize);
    if (direction == kToServer) exchange.flag(Anomaly::kInvalidTransferEncodingValueInRequest);
  }
  if (const auto stated = head.find("content-length")) {
    if (const auto length = first_number(*stated, 10)) {
      side.state = State::kSized;
      if (!(side.left = *length)) end_message(direction, true);
      return;
    }
    exchange.flag(direction == kToServer ? Anomaly::kInvalidContentLengthFieldInRequest
                                         : Anomaly::kInvalidContentLengthFieldInResponse);
  }
  side.state = direction == kToClient ? State::kUntilClose : State::kUnframed;
  if (direction == kToServer && exchange.method() != "POST" && exchange.method() != "PUT")
    end_message(direction, true);
}

void HttpParser::on_chunk_size(Direction direction, std::string_view line) {
  Side& side = sides_[direction];
  if (trimmed(line).empty()) return;
  const std::optional<uint64_t> size = first_number(line, 16);
  if (!size) {
    // It is not in chunks after all.
    side.state = direction == kToClient ? State::kUntilClose : State::kUnframed;
    if (direction == kToClient) side.exchange->response_length -= line.size();
    return add_to_body(direction, as_bytes(line));
  }
  side.state = *size ? State::kChunk : State::kTrailers;
  side.left = *size;
}

void HttpParser::add_to_body(Direction direction, Bytes bytes) {
  Side& side = sides_[direction];
  if (direction == kToClient) side.exchange->response_length += bytes.size();
  side.has_body = true;
  if (!session_.settings().keeps_bodies || bytes.empty()) return;
  if (!side.body) side.body = std::make_unique<Body>(*side.exchange, direction, session_);
  side.body->add(bytes);
}

void HttpParser::end_message(Direction direction, bool is_whole) {
  Side& side = sides_[direction];
  if (side.body) side.body->finish(is_whole);
  side.body.reset();
  side.has_body = false;
  side.state = State::kStart;
  Exchange* const exchange = std::exchange(side.exchange, nullptr);
  if (!exchange) return;
  exchange->revised[direction] = std::exchange(side.has_trailers, false);
  exchange->advance(direction, kComplete);
  // The response is whole, so its request has said all that the server will take.
  Side& request = sides_[kToServer];
  if (request.exchange == exchange && request.state == State::kUnframed) {
    if (recognise({as_bytes(request.line), kToServer, false, 0, 0}) != Recognition::kYes)
      add_to_body(kToServer, as_bytes(std::exchange(request.line, {})));
    end_message(kToServer, true);
  }
}

void HttpParser::lose(Direction direction, Loss reason, uint64_t bytes) {
  session_.lose(reason, bytes, !std::exchange(sides_[direction].is_losing, true));
}

void HttpParser::skip(Direction direction, uint64_t length) {
  Side& side = sides_[direction];
  if (side.state >= State::kOpaque) return;
  const bool is_counted = side.state == State::kSized || side.state == State::kChunk;
  if (length && (side.state == State::kUntilClose || (is_counted && length <= side.left))) {
    if (direction == kToClient) side.exchange->response_length += length;
    if (!side.body && session_.settings().keeps_bodies)
      side.body = std::make_unique<Body>(*side.exchange, direction, session_);
    if (side.body) side.body->skip(length);
    if (!is_counted || (side.left -= length)) return;
    return side.state == State::kChunk ? void(side.state = State::kChunkEnd)
                                       : end_message(direction, false);
  }
  // The gap took the start of a response, and its request will get no other.
  if (direction == kToClient && length && !side.exchange && !unanswered_.empty() && !forgotten_) {
    unanswered_[0]->leave_out(kToClient);
    unanswered_.erase(unanswered_.begin());
  }
  side.line.clear();
  side.is_line_cut = false;
  end_message(direction, false);
  side.state = State::kSeeking;
  side.has_spoken = true;
}

void HttpParser::close(Direction direction, bool is_orderly) {
  Side& side = sides_[direction];
  if (!side.line.empty() && side.state < State::kSized)
    on_line(direction, std::exchange(side.line, {}));
  if (side.state >= State::kOpaque) return;
  end_message(direction,
              side.state == State::kUnframed || (is_orderly && side.state == State::kUntilClose));
}

size_t HttpParser::memory() const {
  size_t memory = sizeof *this + unanswered_.capacity() * sizeof unanswered_[0];
  for (const Side& side : sides_)
    memory += side.line.capacity() + (side.body ? side.body->memory() : 0);
  return memory;
}

}  // namespace mobius::app::http
