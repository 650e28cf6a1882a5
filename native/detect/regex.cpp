#include "detect/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace mobius::detect {
namespace {

constexpr uint32_t kMatchLimit = 100'000, kHeapLimitKb = 8192;
constexpr size_t kStackBytes = 1 << 20;

struct MatchMemory {
  pcre2_match_data* data = pcre2_match_data_create(2, nullptr);
  pcre2_match_context* context = pcre2_match_context_create(nullptr);
  pcre2_jit_stack* stack = pcre2_jit_stack_create(kStackBytes / 32, kStackBytes, nullptr);

  MatchMemory() {
    if (!data || !context) throw std::bad_alloc();
    pcre2_set_match_limit(context, kMatchLimit);
    pcre2_set_heap_limit(context, kHeapLimitKb);
    pcre2_jit_stack_assign(context, nullptr, stack);
  }
  ~MatchMemory() {
    pcre2_jit_stack_free(stack);
    pcre2_match_context_free(context);
    pcre2_match_data_free(data);
  }
};

MatchMemory& own_scratch() {
  thread_local MatchMemory scratch;
  return scratch;
}

uint32_t options_of(const std::string& flags) {
  constexpr std::pair<char, uint32_t> kOptions[] = {
      {'i', PCRE2_CASELESS}, {'m', PCRE2_MULTILINE}, {'s', PCRE2_DOTALL},
      {'x', PCRE2_EXTENDED}, {'A', PCRE2_ANCHORED},  {'E', PCRE2_DOLLAR_ENDONLY},
      {'G', PCRE2_UNGREEDY}};
  uint32_t options = PCRE2_NEVER_UTF;
  for (const auto& [flag, option] : kOptions) {
    if (flags.find(flag) != flags.npos) options |= option;
  }
  return options;
}

}  // namespace

Regex::Regex(const std::string& pattern, const std::string& flags)
    : code_(nullptr, pcre2_code_free) {
  int error;
  size_t position;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                            options_of(flags), &error, &position, nullptr));
  if (!code_) {
    PCRE2_UCHAR message[256];
    pcre2_get_error_message(error, message, sizeof message);
    throw std::invalid_argument(reinterpret_cast<char*>(message) +
                                (" at character " + std::to_string(position)));
  }
  uint32_t options;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_ALLOPTIONS, &options);
  anchored_ = options & PCRE2_ANCHORED;
}

Regex::Result Regex::match(Bytes subject, size_t from) {
  MatchMemory& scratch = own_scratch();
  // Most expressions are never reached, so machine code is made on first use.
  std::call_once(first_use_, [&] {
    pcre2_jit_compile(code_.get(), anchored_ ? PCRE2_JIT_PARTIAL_SOFT : PCRE2_JIT_COMPLETE);
  });
  const int found = pcre2_match(code_.get(), subject.data(), subject.size(), from,
                                anchored_ ? PCRE2_PARTIAL_SOFT : 0, scratch.data, scratch.context);
  if (found >= 0) {
    const size_t* bounds = pcre2_get_ovector_pointer(scratch.data);
    return {Result::kMatch, static_cast<int64_t>(bounds[0]), static_cast<int64_t>(bounds[1])};
  }
  if (found != PCRE2_ERROR_NOMATCH && found != PCRE2_ERROR_PARTIAL) return {Result::kLimit};
  const bool final = anchored_ && found == PCRE2_ERROR_NOMATCH && from < subject.size();
  return {final ? Result::kNever : Result::kNotYet};
}

std::optional<std::string_view> Regex::capture(std::string_view subject) {
  if (match(as_bytes(subject), 0).kind != Result::kMatch) return {};
  uint32_t groups;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_CAPTURECOUNT, &groups);
  const size_t* const bounds = pcre2_get_ovector_pointer(own_scratch().data) + (groups ? 2 : 0);
  if (bounds[0] > bounds[1] || bounds[1] > subject.size()) return {};
  return subject.substr(bounds[0], bounds[1] - bounds[0]);
}

}  // namespace mobius::detect
