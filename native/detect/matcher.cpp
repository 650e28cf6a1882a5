#include "detect/matcher.hpp"

#include <bit>
#include <cerrno>
#include <cstdlib>

#include "common/encodings.hpp"

namespace mobius::detect {
namespace {

constexpr uint64_t kTestWork = 64, kPcreWork = 512, kPcreLimitWork = 4 << 20;
constexpr int64_t kLongestNumber = 23;

Match at_most(Match match, bool so_far) { return so_far ? std::min(match, Match::kSoFar) : match; }

uint64_t masked(uint64_t value, uint64_t mask) {
  return mask ? (value & mask) >> std::countr_zero(mask) : value;
}

uint64_t aligned(uint64_t value, uint64_t align) { return (value + align - 1) / align * align; }

std::optional<uint64_t> apply(Operator operation, uint64_t left, uint64_t right) {
  switch (operation) {
    case Operator::kLess:
      return left < right;
    case Operator::kGreater:
      return left > right;
    case Operator::kEqual:
      return left == right;
    case Operator::kAnd:
      return left & right;
    case Operator::kXor:
      return left ^ right;
    case Operator::kAtMost:
      return left <= right;
    case Operator::kAtLeast:
      return left >= right;
    case Operator::kAdd:
      return left + right;
    case Operator::kSubtract:
      return left - right;
    case Operator::kMultiply:
      return left * right;
    case Operator::kDivide:
      return right ? std::optional(left / right) : std::nullopt;
    case Operator::kShiftLeft:
      return right < 64 ? left << right : 0;
    case Operator::kShiftRight:
      return right < 64 ? left >> right : 0;
  }
  return std::nullopt;
}

}  // namespace

uint64_t Matcher::value_of(Number number) const {
  return number.is_variable ? variables_[number.value] : number.value;
}

// Traffic chooses variables, so they are kept small enough to add up.
int64_t Matcher::distance_of(Number number) const {
  return std::clamp<int64_t>(value_of(number), -AwaitedTests::kUnbounded, AwaitedTests::kUnbounded);
}

Match Matcher::await(size_t index, int64_t until) {
  const Test& test = tests_[index];
  if (test.awaited && until > size_) {
    const bool named = test.kind == TestKind::kContent && !test.negated && index < 63;
    awaited_.tests |= named ? uint64_t{1} << index : AwaitedTests::kAnyBytes;
    awaited_.until = std::max(awaited_.until, until);
  }
  return Match::kNo;
}

Match Matcher::from(size_t index, int64_t cursor) {
  if (index == tests_.size()) return end_ = cursor, Match::kYes;
  costs_.work += kTestWork;
  if (costs_.work > work_limit_) {
    ++costs_.retry_limit_hits;
    hopeless_ = true;
    return Match::kNo;
  }
  switch (tests_[index].kind) {
    case TestKind::kContent:
      return content(index, cursor);
    case TestKind::kPcre:
      return pcre(index, cursor);
    case TestKind::kIsDataAt:
      return is_data_at(index, cursor);
    case TestKind::kSize:
    case TestKind::kNumberIn:
    case TestKind::kLookup:
      return whole_value(index, cursor);
    case TestKind::kBase64Decode:
      return base64_decode(index, cursor);
    default:
      return byte_test(index, cursor);
  }
}

Match Matcher::content(size_t index, int64_t cursor) {
  const Test& test = tests_[index];
  const Literal& literal = test.literal;
  const int64_t first = (test.relative ? cursor : 0) + distance_of(test.offset);
  const int64_t limit = test.span ? first + distance_of(*test.span) : AwaitedTests::kUnbounded;
  const int64_t stop = std::min(limit, size_);
  int64_t start = std::max<int64_t>(first, 0);
  if (index == fast_test_) start = std::max(start, pattern_end_ - literal.size());
  if (test.at_end) start = std::max(start, size_ - literal.size());
  const auto next = [&] { return literal.find(buffer_.data(), start, stop, costs_.work); };

  if (test.negated) {
    if (next() == Literal::kAbsent) return at_most(from(index + 1, cursor), limit > size_);
    return test.at_end ? await(index, AwaitedTests::kUnbounded) : Match::kNo;
  }
  Match best = Match::kNo;
  bool found = false;
  for (int64_t end; (end = next()) != Literal::kAbsent; start = end - literal.size() + 1) {
    found = true;
    best = std::max(best, at_most(from(index + 1, end), test.at_end));
    if (best != Match::kNo || hopeless_ || !test.retries) return best;
  }
  const bool fixed = !test.offset.is_variable && !(test.span && test.span->is_variable);
  hopeless_ = fixed && !test.relative && !found;
  return await(index, limit);
}

Match Matcher::pcre(size_t index, int64_t cursor) {
  const Test& test = tests_[index];
  const int64_t base = test.relative ? cursor : 0;
  const Bytes subject = buffer_.subspan(base);
  for (int64_t start = 0; start <= std::ssize(subject);) {
    const Regex::Result found = test.regex->match(subject, start);
    const bool matched = found.kind == Regex::Result::kMatch;
    const bool stopped_early = found.kind == Regex::Result::kNever;
    const int64_t stop = matched ? found.end : stopped_early ? start : subject.size();
    costs_.work += kPcreWork + 8 * std::max<int64_t>(0, stop - start);
    if (found.kind == Regex::Result::kLimit) {
      ++costs_.pcre_limit_hits;
      costs_.work += kPcreLimitWork;
      hopeless_ = true;
      return Match::kNo;
    }
    const bool open = found.kind == Regex::Result::kNotYet;
    if (!matched && test.negated) return at_most(from(index + 1, cursor), open);
    if (!matched) return open ? await(index, AwaitedTests::kUnbounded) : Match::kNo;
    const bool at_end = test.at_end && base + found.end >= size_ - 1;
    if (test.negated) return at_end ? await(index, AwaitedTests::kUnbounded) : Match::kNo;
    const Match match = at_most(from(index + 1, base + found.end), at_end);
    if (match != Match::kNo || hopeless_ || !test.retries) return match;
    start = std::max(start, found.start) + 1;
  }
  return Match::kNo;
}

Match Matcher::is_data_at(size_t index, int64_t cursor) {
  const Test& test = tests_[index];
  const int64_t position = std::min<uint64_t>(value_of(test.offset), AwaitedTests::kUnbounded);
  const int64_t needed = test.relative ? cursor + position : position + 1;
  if (test.negated) return needed > size_ ? at_most(from(index + 1, cursor), true) : Match::kNo;
  return needed > size_ ? await(index, needed) : from(index + 1, cursor);
}

Match Matcher::whole_value(size_t index, int64_t cursor) {
  const TestKind kind = tests_[index].kind;
  const TestDetails& details = *tests_[index].details;
  const bool holds = kind == TestKind::kSize ? details.values.contains(size_)
                     : kind == TestKind::kNumberIn
                         ? size_ == 8 && details.values.contains(be64(buffer_.data()))
                         : !is_growing_ && look_up(details);
  hopeless_ = !holds;
  if (!holds) return Match::kNo;
  const bool can_outgrow =
      kind == TestKind::kSize && details.values.list().back().second < UINT32_MAX;
  return at_most(from(index + 1, cursor), can_outgrow);
}

bool Matcher::look_up(const TestDetails& lookup) {
  Dataset& dataset = *lookup.dataset;
  costs_.work += size_;
  if (!dataset.fits(buffer_)) return false;
  if (lookup.command == LookupCommand::kUnset) return dataset.remove(buffer_);
  if (lookup.command == LookupCommand::kSet) {
    const Dataset::Added added = dataset.add(buffer_);
    costs_.dataset_limit_hits += added == Dataset::Added::kNoRoom;
    return added == Dataset::Added::kNew;
  }
  const std::optional<uint16_t> found = dataset.find(buffer_);
  if (lookup.command == LookupCommand::kReputation) return found && lookup.values.contains(*found);
  return found.has_value() == (lookup.command == LookupCommand::kIsset);
}

Match Matcher::base64_decode(size_t index, int64_t cursor) {
  const Test& test = tests_[index];
  const int64_t first = (test.relative ? cursor : 0) + distance_of(test.offset);
  if (first >= size_) return await(index, first + 1);
  const int64_t length = std::min(size_ - first, distance_of(test.size));
  std::string decoded;
  const int64_t read = Base64Decoder().decode(buffer_.subspan(first, length), decoded);
  costs_.work += 4 * read;
  const bool is_open = first + read == size_ && read < distance_of(test.size);
  Matcher inner(test.details->decoded, as_bytes(decoded), costs_);
  inner.variables_ = variables_;
  const Match match = decoded.empty() ? Match::kNo : inner.run(is_growing_ && is_open);
  if (match == Match::kNo) return is_open ? await(index, first + distance_of(test.size)) : match;
  return at_most(from(index + 1, cursor), match == Match::kSoFar && is_open);
}

std::optional<Matcher::Value> Matcher::read(size_t index, int64_t cursor) {
  const Test& test = tests_[index];
  const int64_t at = (test.relative ? cursor : 0) + distance_of(test.offset);
  const int64_t size = distance_of(test.size);
  if (at < 0 || size < 0 || size > (test.base ? kLongestNumber : 8)) return std::nullopt;
  if (const int64_t needed = at + std::max<int64_t>(size, test.base.has_value()); needed > size_) {
    await(index, needed);
    return std::nullopt;
  }
  if (!test.base) {
    uint64_t number = 0;
    for (int64_t i = 0; i < size; ++i) {
      number = number << 8 | buffer_[at + (test.little_endian ? size - 1 - i : i)];
    }
    return Value{masked(number, test.mask), at + size};
  }
  char text[kLongestNumber + 1] = {}, *end;
  std::memcpy(text, &buffer_[at], size ? size : std::min(kLongestNumber, size_ - at));
  errno = 0;
  const uint64_t number = std::strtoull(text, &end, *test.base);
  if (!size && at + (end - text) == size_) await(index, size_ + 1);
  if (errno || end == text) return std::nullopt;
  return Value{masked(number, test.mask), at + (end - text)};
}

Match Matcher::byte_test(size_t index, int64_t cursor) {
  const Test& test = tests_[index];
  const std::optional<Value> value = read(index, cursor);
  if (!value) return Match::kNo;
  const std::optional<uint64_t> result =
      apply(test.operation, value->number, value_of(test.operand));
  if (!result) return Match::kNo;
  if (test.kind == TestKind::kByteTest) {
    return (*result != 0) != test.negated ? from(index + 1, cursor) : Match::kNo;
  }
  const uint64_t number = aligned(*result, test.align);
  if (test.kind == TestKind::kByteExtract) {
    variables_[test.slot] = masked(number, test.result_mask);
    return from(index + 1, value->end);
  }
  const bool from_end = test.origin == Origin::kEnd;
  const int64_t origin = from_end ? size_ : test.origin == Origin::kHere ? value->end : 0;
  const int64_t jump = distance_of({static_cast<int64_t>(number + test.post_offset)});
  const int64_t target = std::max<int64_t>(0, origin + jump);
  if (from_end) await(index, AwaitedTests::kUnbounded);
  return target > size_ ? await(index, target) : at_most(from(index + 1, target), from_end);
}

}  // namespace mobius::detect
