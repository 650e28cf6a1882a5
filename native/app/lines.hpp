// What protocols of text lines share.
#pragma once

#include "app/fields.hpp"
#include "app/protocol.hpp"
#include "common/text.hpp"

namespace mobius::app {

// A line with its line break, or a piece of a longer one.
struct Line {
  std::string_view text;
  bool is_start;

  bool is_end() const { return text.ends_with('\n'); }
};

// Cuts a stream into lines, and long lines into pieces, at places that do not depend on segments.
class LineReader {
 public:
  static constexpr size_t kLongestPiece = 4096;

  // Takes bytes up to the end of one line or piece, and gives that to `use` if it has ended.
  void read(Bytes& bytes, auto&& use) {
    const size_t room = kLongestPiece - held_.size();
    const size_t end = as_text(bytes).substr(0, room).find('\n');
    const std::string_view text = as_text(take_front(bytes, end == held_.npos ? room : end + 1));
    const bool has_ended = end != held_.npos || text.size() == room;
    if (has_ended && held_.empty()) return give(text, use);
    held_ += text;
    if (has_ended) flush(use);
  }
  // Gives `use` what there is of an unfinished line.
  void flush(auto&& use) {
    if (!held_.empty()) give(std::exchange(held_, {}), use);
  }
  // What follows a gap is taken for the start of a line.
  void restart() { *this = {}; }

  bool is_between_lines() const { return is_start_ && held_.empty(); }
  size_t memory() const { return held_.capacity(); }

 private:
  void give(std::string_view text, auto&& use) {
    use(Line{text, std::exchange(is_start_, text.ends_with('\n'))});
  }

  std::string held_;
  bool is_start_ = true;
};

// Whether a stream opens with one of these words, in either case.
inline Recognition opens_with(Bytes bytes, std::initializer_list<std::string_view> words) {
  Recognition best = Recognition::kNo;
  for (const std::string_view word : words) {
    if (starts_with_word(as_text(bytes), word)) return Recognition::kYes;
    if (starts_with_word(word, as_text(bytes))) best = Recognition::kNeedsMore;
  }
  return best;
}

// The code on the last line of an SMTP or FTP reply, and 0 for any other line.
inline int reply_code(const Line& line) {
  const std::string_view text = line.text;
  if (!line.is_start || text.size() < 4 || !is_space(text[3])) return 0;
  if (!std::ranges::all_of(text.substr(0, 3), is_digit)) return 0;
  return (text[0] - '0') * 100 + (text[1] - '0') * 10 + (text[2] - '0');
}

// A client's request to go on in TLS. Only the start of a handshake shows that it does.
struct TlsRequest {
  bool is_made = false, is_refused = false;

  bool is_followed_by(Bytes next_line) const {
    constexpr uint8_t kHandshakeRecord = 22, kLongSsl2Record = 0x80;
    return is_made && !is_refused &&
           (next_line[0] == kHandshakeRecord || next_line[0] == kLongSsl2Record);
  }
};

}  // namespace mobius::app
