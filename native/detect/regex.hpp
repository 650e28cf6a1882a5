// A rule's pcre.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "common/bytes.hpp"

struct pcre2_real_code_8;

namespace mobius::detect {

class Regex {
 public:
  struct Result {
    enum { kMatch, kNever, kNotYet, kLimit } kind;  // kNotYet: more bytes could bring a match
    int64_t start = 0, end = 0;
  };

  // Throws std::invalid_argument with PCRE2's message.
  Regex(const std::string& pattern, const std::string& flags);

  Result match(Bytes subject, size_t from);
  // The first group, or the whole match if the expression has no group.
  std::optional<std::string_view> capture(std::string_view subject);

 private:
  std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
  bool anchored_ = false;
  std::once_flag first_use_;
};

}  // namespace mobius::detect
