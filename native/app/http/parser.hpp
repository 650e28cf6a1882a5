// HTTP/1: finds where each message and its body begin and end, and pairs responses with requests.
#pragma once

#include "app/http/body.hpp"

namespace mobius::app::http {

class HttpParser final : public Parser {
 public:
  explicit HttpParser(Session& session) : session_(session) {}

  size_t read(Direction direction, Bytes bytes) override;
  void skip(Direction direction, uint64_t length) override;
  void close(Direction direction, bool is_orderly) override;
  size_t memory() const override;

 private:
  enum class State : uint8_t {
    kStart,
    kFields,
    kChunkSize,
    kChunkEnd,
    kTrailers,
    kUnframed,  // a request that may have a body although it states none: all until the next
                // request
    kSeeking,   // for the start of a message, after a gap or something that is not HTTP
    // In these, bytes do not come in lines.
    kSized,
    kChunk,
    kUntilClose,
    kEarly,   // not HTTP, before the answer to CONNECT
    kOpaque,  // such as WebSocket
    kUnreadable,
  };
  struct Side {
    State state = State::kStart;
    bool is_line_cut = false, has_spoken = false, is_losing = false;
    bool has_body = false, has_trailers = false;
    std::string line;  // the part of it that came in earlier segments
    int64_t line_offset = 0;
    uint64_t left = 0;  // of a body or a chunk
    Exchange* exchange = nullptr;
    std::unique_ptr<Body> body;
  };

  // These return how many bytes they took.
  size_t read_line(Direction direction, std::string_view text, int64_t offset);
  size_t read_bytes(Direction direction, Bytes bytes);

  void on_line(Direction direction, std::string_view line);
  void on_start_line(Direction direction, std::string_view line);
  void on_field_line(Direction direction, std::string_view line);
  void on_chunk_size(Direction direction, std::string_view line);
  void begin_request(std::string_view line);
  void begin_response();
  void end_response_head();
  void begin_body(Direction direction);
  void add_to_body(Direction direction, Bytes bytes);
  void end_message(Direction direction, bool is_whole);
  void switch_protocols();
  void lose(Direction direction, Loss reason, uint64_t bytes);
  bool is_answer_without_head(std::string_view text) const;

  Session& session_;
  std::array<Side, 2> sides_;
  std::vector<Exchange*> unanswered_;  // oldest first
  uint32_t forgotten_ = 0;             // requests before those, whose responses are yet to come
  bool awaits_tunnel_ = false, has_handed_over_ = false;
};

}  // namespace mobius::app::http
