#include "app/smtp/mime.hpp"

#include <map>

namespace mobius::app::smtp {
namespace {

constexpr size_t kLongestHeader = 8192, kLongestBoundary = 256, kDeepestNesting = 32;

std::string_view without_line_break(std::string_view line) {
  if (!line.ends_with('\n')) return line;
  return line.substr(0, line.size() - (line.ends_with("\r\n") ? 2 : 1));
}

// Removes a parameter's value, with the semicolon after it.
std::string take_value(std::string_view& text) {
  text = trimmed(text);
  if (!text.starts_with('"')) return std::string(trimmed(take_until(text, ';')));
  std::string value;
  size_t at = 1;
  for (; at < text.size() && text[at] != '"'; ++at) {
    if (text.substr(at, 2) == "\\\"") ++at;
    value += text[at];
  }
  text.remove_prefix(at);
  take_until(text, ';');
  return value;
}

// A long value may come in numbered pieces, and a piece whose name ends in * has percent escapes.
std::string parameter(std::string_view parameters, std::string_view wanted) {
  std::string plain;
  std::map<std::pair<size_t, std::string_view>, std::string> pieces;  // in numerical order
  while (!parameters.empty()) {
    const size_t end = std::min(parameters.find_first_of("=;"), parameters.size() - 1);
    const bool has_value = parameters[end] == '=';
    std::string_view name = trimmed(parameters.substr(0, end));
    parameters.remove_prefix(end + 1);
    if (!has_value) continue;
    std::string value = take_value(parameters);
    if (same_word(name, wanted) && plain.empty()) plain = value;
    const bool is_piece = name.find('*') != name.npos, is_escaped = name.ends_with('*');
    if (!is_piece || !same_word(take_until(name, '*'), wanted)) continue;
    const std::string_view number = take_until(name, '*');
    if (is_escaped) {
      // The first piece starts with charset'language'.
      const size_t start =
          number.empty() || number == "0" ? value.find('\'', value.find('\'') + 1) + 1 : 0;
      append_percent_decoded(std::exchange(value, {}).substr(start), false, value);
    }
    pieces.try_emplace({number.size(), number}, value);
  }
  if (!pieces.empty()) plain.clear();
  for (const auto& [number, piece] : pieces) plain += piece;
  return plain;
}

}  // namespace

void MimeReader::read(const Line& line) {
  if (line.is_start && line.text.starts_with("--") && read_boundary(line.text.substr(2))) return;
  if (!part_.is_in_head && std::exchange(part_.is_message, false)) {
    // An attached mail may claim to be in Base64 when it is not.
    const bool is_encoded =
        part_.encoding == Encoding::kBase64 && line.text.find(':') == line.text.npos;
    if (!is_encoded) part_ = {};
    if (!part_.name.empty()) open_file();
  }
  if (part_.is_in_head) return read_head(line);
  if (part_.is_past_limit) session_.lose(Loss::kParserLimit, line.text.size(), false);
  if (part_.has_file) read_content(line);
}

bool MimeReader::read_boundary(std::string_view line) {
  for (size_t depth = boundaries_.size(); depth; --depth) {
    if (!line.starts_with(boundaries_[depth - 1])) continue;
    const std::string_view rest = trimmed(line.substr(boundaries_[depth - 1].size()));
    if (!rest.empty() && rest != "--") continue;
    close_file(true);
    part_ = {};
    part_.is_in_head = rest.empty();
    boundaries_.resize(rest.empty() ? depth : depth - 1);
    return true;
  }
  return false;
}

void MimeReader::read_head(const Line& line) {
  const std::string_view text = without_line_break(line.text);
  if (line.is_start && !text.starts_with(' ') && !text.starts_with('\t')) {
    end_header();
    if (text.empty()) return end_head();
    if (!starts_with_word(text, "content-")) return;
  } else if (part_.header.empty()) {
    return;
  }
  const size_t room = kLongestHeader - part_.header.size();
  if (text.size() > room) session_.lose(Loss::kParserLimit, text.size() - room, room > 0);
  part_.header += text.substr(0, room);
}

void MimeReader::end_header() {
  const std::string header = std::exchange(part_.header, {});
  std::string_view parameters = header;
  const std::string_view name = trimmed(take_until(parameters, ':'));
  const std::string_view value = trimmed(parameters);
  if (same_word(name, "content-type")) {
    part_.is_message = starts_with_word(value, "message/rfc822");
    if (starts_with_word(value, "multipart/")) part_.boundary = parameter(parameters, "boundary");
    if (part_.name.empty()) part_.name = parameter(parameters, "name");
  } else if (same_word(name, "content-disposition")) {
    if (std::string own = parameter(parameters, "filename"); !own.empty()) part_.name = own;
  } else if (same_word(name, "content-transfer-encoding")) {
    if (starts_with_word(value, "base64")) part_.encoding = Encoding::kBase64;
    if (starts_with_word(value, "quoted-printable")) part_.encoding = Encoding::kQuotedPrintable;
  }
}

void MimeReader::end_head() {
  part_.is_in_head = false;
  if (!part_.boundary.empty()) {
    part_.is_past_limit =
        boundaries_.size() == kDeepestNesting || part_.boundary.size() > kLongestBoundary;
    if (part_.is_past_limit) return session_.lose(Loss::kParserLimit, 0);
    boundaries_.push_back(std::move(part_.boundary));
  } else if (!part_.is_message && !part_.name.empty()) {
    open_file();
  }
}

void MimeReader::open_file() {
  part_.is_past_limit = files_.size() == kMostFiles;
  if (part_.is_past_limit) return session_.lose(Loss::kParserLimit, 0);
  files_.emplace_back(session_.settings(), session_.settings().body_limits[kToServer], part_.name);
  part_.has_file = true;
}

void MimeReader::close_file(bool is_whole) {
  if (std::exchange(part_.has_file, false)) files_.back().close(is_whole && !part_.has_gap);
}

void MimeReader::read_content(const Line& line) {
  File& file = files_.back();
  const std::string_view text = without_line_break(line.text);
  if (!file.wants_more()) {
    const size_t size =
        part_.encoding == Encoding::kBase64 ? text.size() * 3 / 4 : line.text.size();
    if (session_.settings().keeps_bodies) session_.lose(Loss::kBodyLimit, size, false);
    return;
  }
  std::string decoded;
  decoded.reserve(line.text.size());
  if (part_.encoding == Encoding::kBase64) {
    // Mail readers pass over what is not Base64.
    for (Bytes rest = as_bytes(text); !rest.empty();)
      take_front(rest, part_.base64.decode(rest, decoded) + 1);
  } else if (part_.encoding == Encoding::kQuotedPrintable) {
    decode_quoted(std::exchange(part_.pending, {}).append(line.text), line.is_end(), decoded);
  } else {
    decoded.append(std::exchange(part_.pending, line.text.substr(text.size()))) += text;
  }
  file.append(as_bytes(decoded), session_);
}

void MimeReader::decode_quoted(std::string_view line, bool is_line_end, std::string& decoded) {
  std::string_view text = is_line_end ? without_line_break(line) : line;
  const size_t last_sign = text.rfind('=');
  if (last_sign != text.npos && is_line_end && trimmed(text.substr(last_sign)) == "=") {
    text = text.substr(0, last_sign);  // a soft line break
  } else {
    if (!is_line_end && last_sign != text.npos && text.size() - last_sign <= 2)
      text = text.substr(0, last_sign);
    part_.pending = line.substr(text.size());
  }
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_escape = text[at] == '=' && at + 2 < text.size() &&
                           hex_digit(text[at + 1]) >= 0 && hex_digit(text[at + 2]) >= 0;
    decoded += is_escape ? hex_digit(text[at + 1]) << 4 | hex_digit(text[at + 2]) : text[at];
    if (is_escape) at += 2;
  }
}

void MimeReader::skip() {
  part_.header.clear();
  if (!part_.has_file) return;
  part_.has_gap = true;
  part_.pending.clear();
  part_.base64 = {};
  close_file(false);
  open_file();
}

// With no boundary after it, the last line break is the file's own.
void MimeReader::finish(bool is_whole) {
  if (part_.has_file) files_.back().append(as_bytes(part_.pending), session_);
  close_file(is_whole);
}

size_t MimeReader::memory() const {
  size_t memory = sizeof *this + boundaries_.capacity() * sizeof(std::string) +
                  part_.header.capacity() + part_.name.capacity() + part_.boundary.capacity();
  for (const std::string& boundary : boundaries_) memory += boundary.capacity();
  return memory;
}

}  // namespace mobius::app::smtp
