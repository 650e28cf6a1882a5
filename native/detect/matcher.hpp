// Runs a rule's tests on one buffer, and says what further bytes could change.
#pragma once

#include <array>

#include "detect/rule.hpp"

namespace mobius::detect {

enum class Match {
  kNo,
  kSoFar,  // only as long as no more bytes follow, as with a negated content
  kYes,
};

// What the tests that failed at the buffer's end are waiting for.
struct AwaitedTests {
  static constexpr uint64_t kAnyBytes = uint64_t{1} << 63;
  static constexpr int64_t kUnbounded = int64_t{1} << 40;

  uint64_t tests = 0;  // a bit for each content, by its position, or kAnyBytes
  int64_t until = 0;   // bytes from this offset on cannot help
};

// `work` is, roughly, bytes read.
MOBIUS_COUNTERS(MatchCosts, work, pcre_limit_hits, retry_limit_hits, dataset_limit_hits);

class Matcher {
 public:
  static constexpr size_t kNoPattern = SIZE_MAX;

  // The content of test `fast_test` counts only where it ends at `pattern_end` or later.
  Matcher(const Tests& tests, Bytes buffer, MatchCosts& costs, size_t fast_test = kNoPattern,
          int64_t pattern_end = 0)
      : tests_(tests),
        buffer_(buffer),
        size_(buffer.size()),
        fast_test_(fast_test),
        pattern_end_(pattern_end),
        costs_(costs),
        work_limit_(costs.work + kWorkLimit) {}

  // A buffer that `is_growing` is not looked up in datasets, which hold whole values.
  Match run(bool is_growing = false) { return is_growing_ = is_growing, from(0, 0); }
  // Where the cursor stood after the last test, if all passed.
  int64_t end() const { return end_; }
  AwaitedTests awaited() const { return awaited_; }

 private:
  static constexpr uint64_t kWorkLimit = 16 << 20;

  struct Value {
    uint64_t number;
    int64_t end;
  };

  Match from(size_t index, int64_t cursor);
  Match content(size_t index, int64_t cursor);
  Match pcre(size_t index, int64_t cursor);
  Match is_data_at(size_t index, int64_t cursor);
  Match byte_test(size_t index, int64_t cursor);
  Match whole_value(size_t index, int64_t cursor);
  bool look_up(const TestDetails& lookup);
  Match base64_decode(size_t index, int64_t cursor);
  std::optional<Value> read(size_t index, int64_t cursor);
  Match await(size_t index, int64_t until);
  uint64_t value_of(Number number) const;
  int64_t distance_of(Number number) const;

  const Tests& tests_;
  const Bytes buffer_;
  const int64_t size_;
  const size_t fast_test_;
  const int64_t pattern_end_;
  MatchCosts& costs_;
  const uint64_t work_limit_;
  int64_t end_ = 0;
  bool is_growing_ = false;
  bool hopeless_ = false;  // no other occurrence of an earlier test can help
  AwaitedTests awaited_;
  std::array<uint64_t, kVariables> variables_;  // the reader lets none be read before it is set
};

}  // namespace mobius::detect
