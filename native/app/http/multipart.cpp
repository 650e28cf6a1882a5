#include "app/http/multipart.hpp"

namespace mobius::app::http {
namespace {

constexpr size_t kLongestPartLine = 8 << 10;

}  // namespace

void Multipart::add(Bytes bytes) {
  waiting_ += as_text(bytes);
  std::string_view rest = waiting_;
  while (const size_t used = place_ == Place::kInPart ? read_part(rest) : read_line(rest))
    rest.remove_prefix(used);
  waiting_ = std::string(rest);
}

size_t Multipart::read_part(std::string_view text) {
  const size_t found = text.find(delimiter_);
  // What may be the start of a delimiter waits, with the CR before it.
  const size_t end =
      found != text.npos ? found : text.size() - std::min(text.size(), delimiter_.size());
  std::string_view content = text.substr(0, end);
  if (found != text.npos && content.ends_with('\r')) content.remove_suffix(1);
  if (is_file_) files_.back().append(as_bytes(content), session_);
  if (found == text.npos) return end;
  if (std::exchange(is_file_, false)) files_.back().close(true);
  place_ = Place::kAfterDelimiter;
  return found + delimiter_.size();
}

size_t Multipart::read_line(std::string_view text) {
  const size_t end = text.substr(0, kLongestPartLine).find('\n');
  if (end == text.npos && text.size() < kLongestPartLine) return 0;
  const std::string_view line = text.substr(0, end == text.npos ? kLongestPartLine : end + 1);
  if (place_ == Place::kAfterDelimiter) {
    place_ = line.starts_with("--") ? Place::kInPart : Place::kInHead;
  } else if (without_line_end(line).empty()) {
    begin_part();
  } else if (!head_.add_field_line(line) || end == text.npos) {
    session_.lose(Loss::kParserLimit, line.size());
  }
  return line.size();
}

void Multipart::begin_part() {
  place_ = Place::kInPart;
  const auto name = parameter_of(head_.find("content-disposition").value_or(""), "filename");
  head_ = {};
  if (!name) return;
  is_file_ = files_.size() < kMostFiles;
  if (!is_file_) return session_.lose(Loss::kParserLimit, 0);
  const Settings& settings = session_.settings();
  // The body as a whole counts what is past the limit.
  files_.emplace_back(settings, settings.body_limits[kToServer], *name).count_no_loss();
}

void Multipart::finish() {
  if (!std::exchange(is_file_, false)) return;
  files_.back().append(as_bytes(waiting_), session_);
  files_.back().close(false);
}

}  // namespace mobius::app::http
