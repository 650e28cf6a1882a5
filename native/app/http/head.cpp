#include "app/http/head.hpp"

namespace mobius::app::http {
namespace {

// Servers obey these wherever they stand, so a full head still takes a short one of each.
bool decides_framing(std::string_view name) {
  return same_word(name, "content-length") || same_word(name, "transfer-encoding") ||
         same_word(name, "content-encoding") || same_word(name, "host");
}
constexpr size_t kLongestSpareLine = 512;

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  return text;
}

std::string_view take_word(std::string_view& text, size_t end) {
  const std::string_view word = text.substr(0, end);
  text = without_leading_space(text.substr(word.size()));
  return word;
}

size_t first_space(std::string_view text) {
  return std::ranges::find_if(text, is_space) - text.begin();
}

}  // namespace

std::string_view without_line_end(std::string_view line) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

void Head::set_line(std::string_view line, bool is_request) {
  line_ = line;
  std::string_view rest = without_leading_space(line_);
  words_[0] = span_in(line_, take_word(rest, first_space(rest)));
  // Only a space ends a target, unless there is none.
  const size_t space = is_request ? rest.find(' ') : rest.npos;
  words_[1] = span_in(line_, take_word(rest, space != rest.npos ? space : first_space(rest)));
  words_[2] = span_in(line_, rest);
}

void Head::expect(size_t bytes) {
  constexpr size_t kUsualHead = 512, kUsualLine = 24;
  if (!raw_.empty()) return;
  raw_.reserve(std::min(bytes, kUsualHead));
  fields_.reserve(std::min(bytes, kUsualHead) / kUsualLine);
}

bool Head::add_field_line(std::string_view line) {
  const size_t colon = line.find(':');
  if (raw_.size() + line.size() > kLongestHead || fields_.size() >= kMostFields) {
    const std::string_view name = trimmed(line.substr(0, colon));
    if (line.size() > kLongestSpareLine || !decides_framing(name) || find(name)) return false;
  }
  raw_ += line;
  line = std::string_view(raw_).substr(raw_.size() - line.size());
  if ((line[0] == ' ' || line[0] == '\t') && !fields_.empty()) {
    extend(fields_[latest_], {}, without_line_end(line));
    return true;
  }
  const std::string_view name = trimmed(line.substr(0, colon == line.npos ? 0 : colon));
  const std::string_view value = trimmed(line.substr(colon + 1));
  const auto same = std::ranges::find_if(
      fields_, [&](const Field& field) { return same_word(cut(raw_, field.name), name); });
  latest_ = same - fields_.begin();
  if (same == fields_.end()) {
    fields_.push_back({span_in(raw_, name), span_in(raw_, value), {}});
  } else if (!same_word(name, "content-length")) {
    extend(*same, ", ", value);
  }
  return true;
}

void Head::extend(Field& field, std::string_view separator, std::string_view more) {
  if (field.joined) {
    joined_bytes_ -= field.joined->capacity();
  } else {
    field.joined = std::make_unique<std::string>(cut(raw_, field.value));
    joined_bytes_ += sizeof(std::string);
  }
  std::string& joined = *field.joined;
  joined.append(separator).append(joined.empty() ? without_leading_space(more) : more);
  while (joined.ends_with(' ') && separator.empty()) joined.pop_back();
  joined_bytes_ += joined.capacity();
}

std::optional<std::string_view> Head::find(std::string_view name) const {
  for (const Field& field : fields_) {
    if (same_word(cut(raw_, field.name), name)) return value_of(field);
  }
  return {};
}

std::optional<std::string> parameter_of(std::string_view rest, std::string_view name) {
  while (!rest.empty()) {
    const size_t end = std::min(rest.find_first_of(";="), rest.size());
    const bool is_wanted = same_word(trimmed(rest.substr(0, end)), name);
    const bool has_value = end < rest.size() && rest[end] == '=';
    rest = without_leading_space(rest.substr(std::min(end + 1, rest.size())));
    if (!has_value) continue;
    std::string value;
    const bool is_quoted = rest.starts_with('"');
    if (is_quoted) {
      size_t at = 1;
      for (; at < rest.size() && rest[at] != '"'; ++at) {
        at += rest.substr(at).starts_with("\\\"");
        value += rest[at];
      }
      rest.remove_prefix(at);
    }
    const std::string_view bare = trimmed(take_until(rest, ';'));
    if (is_wanted) return is_quoted ? value : std::string(bare);
  }
  return {};
}

}  // namespace mobius::app::http
