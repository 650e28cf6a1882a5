// The first line and the header fields of a request or a response.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/text.hpp"

namespace mobius::app::http {

constexpr size_t kLongestLine = 32 << 10, kLongestHead = 128 << 10, kMostFields = 1024;

class Head {
 public:
  // A request's method, target and protocol; a response's protocol, status and reason.
  void set_line(std::string_view line, bool is_request);
  // Makes room for a head that ends within so many bytes, or soon after.
  void expect(size_t bytes);
  // `line` has its line end. False if there was no room for it.
  bool add_field_line(std::string_view line);
  void add_blank_line(std::string_view line) { raw_ += line; }

  const std::string& line() const { return line_; }
  std::string_view word(size_t index) const { return cut(line_, words_[index]); }
  // The field lines as they were sent.
  const std::string& raw() const { return raw_; }
  // Fields of one name are joined with commas, and folded lines are unfolded.
  std::optional<std::string_view> find(std::string_view name) const;
  void for_each_field(auto&& visit) const {
    for (const Field& field : fields_) visit(cut(raw_, field.name), value_of(field));
  }
  size_t memory() const {
    return line_.capacity() + raw_.capacity() + fields_.capacity() * sizeof(Field) + joined_bytes_;
  }

 private:
  struct Span {
    uint32_t at = 0, size = 0;
  };
  struct Field {
    Span name, value;
    std::unique_ptr<std::string> joined;  // the value, once it has several parts
  };

  static std::string_view cut(std::string_view text, Span span) {
    return text.substr(span.at, span.size);
  }
  static Span span_in(std::string_view text, std::string_view part) {
    return {uint32_t(part.data() - text.data()), uint32_t(part.size())};
  }
  std::string_view value_of(const Field& field) const {
    return field.joined ? *field.joined : cut(raw_, field.value);
  }
  void extend(Field& field, std::string_view separator, std::string_view more);

  std::string line_, raw_;
  std::array<Span, 3> words_;
  std::vector<Field> fields_;
  size_t latest_ = 0, joined_bytes_ = 0;
};

// Without a final LF or CRLF.
std::string_view without_line_end(std::string_view line);
// The value of `name=...` among parameters that semicolons divide, without its quotes.
std::optional<std::string> parameter_of(std::string_view value, std::string_view name);

}  // namespace mobius::app::http
