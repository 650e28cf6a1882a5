#include "blocks.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <queue>

#include "include/lookup.hpp"

namespace mobius::embedded {
namespace {

using Row = Store::value_type;

constexpr size_t kMostBuckets = 1 << 16;
constexpr uint32_t kHighest = ~uint32_t{0};

// Twice the word at which a record or a node begins, plus one for a node. 0 is a miss.
using Target = uint32_t;

struct Interval {
  uint32_t start;
  Target target;
};

// A closed range of one digit. Where several overlap, the highest rank wins.
struct Claim {
  uint32_t low, high, rank;
  Target target;
};

// Cuts overlapping claims into disjoint intervals that cover every digit.
std::vector<Interval> flatten(std::vector<Claim> claims, Target unclaimed) {
  claims.push_back({0, kHighest, 0, unclaimed});
  std::ranges::sort(claims, {}, &Claim::low);
  const auto weaker = [](const Claim* a, const Claim* b) { return a->rank < b->rank; };
  std::priority_queue<const Claim*, std::vector<const Claim*>, decltype(weaker)> open;
  std::vector<Interval> intervals;
  auto next = claims.begin();
  for (uint32_t at = 0;;) {
    while (next != claims.end() && next->low == at) open.push(&*next++);
    while (open.top()->high < at) open.pop();
    const Claim& best = *open.top();
    if (intervals.empty() || intervals.back().target != best.target) {
      intervals.push_back({at, best.target});
    }
    if (next != claims.end() && next->low <= best.high) {
      at = next->low;
    } else if (best.high == kHighest) {
      return intervals;
    } else {
      at = best.high + 1;
    }
  }
}

void add_buckets(const std::vector<Interval>& intervals, std::vector<uint32_t>& node) {
  const uint32_t base = intervals[1].start, span = intervals.back().start - base;
  const size_t buckets = std::min(std::bit_ceil(intervals.size()), kMostBuckets);
  const uint32_t shift = std::max(0, int(std::bit_width(span)) - std::countr_zero(buckets));
  node.insert(node.end(), {shift, span >> shift, 0});
  uint32_t at = 0;
  for (uint32_t bucket = 1; bucket <= span >> shift; ++bucket) {
    while (at + 1 < intervals.size() && intervals[at + 1].start <= base + (bucket << shift)) ++at;
    node.push_back(at);
  }
  node.push_back(intervals.size() - 1);
}

class Builder {
 public:
  explicit Builder(const TableLayout& layout)
      : layout_(layout), rest_words_(layout.key_words - layout.exact_words) {}

  Block build(Rows rows, std::pmr::memory_resource& memory) {
    if (layout_.prioritised) {
      std::ranges::sort(
          rows, {}, [](const Row* row) { return std::pair(~row->first.back(), row->second.age); });
    }
    switch (layout_.index) {
      case Index::kNone:
        add_record(*rows.front());
        break;
      case Index::kPrefixes:
        root_ = add_node(prefix_intervals(rows, 2 * rest_words_ - 1, 0)) / 2;
        break;
      case Index::kRange:
        add_ranges(rows);
        break;
      case Index::kPacked:
        add_list(rows);
        words_.end()[-1 - layout_.record_words] |= kLastNode;
        break;
      case Index::kList:
        words_.push_back(rows.size());
        add_list(rows);
        break;
    }
    const size_t bytes = (words_.size() - kFirst) * sizeof(Word);
    auto* block = static_cast<Word*>(memory.allocate(bytes, alignof(Word)));
    std::memcpy(block, &words_[kFirst], bytes);
    return {block + root_ - kFirst, [&memory, block, bytes](const Word*) {
              memory.deallocate(block, bytes, alignof(Word));
            }};
  }

 private:
  static constexpr size_t kFirst = 1;  // so that no target is 0

  Word value(const Row& row, size_t word) const { return row.first[layout_.exact_words + word]; }
  Word mask_or_high(const Row& row, size_t word) const {
    return row.first[layout_.key_words + word];
  }

  Target add_record(Row& row) {
    const Target target = 2 * words_.size();
    words_.insert(words_.end(), row.second.record.begin(), row.second.record.end());
    return target;
  }

  // Equal records are stored once, and their neighbouring intervals then merge.
  Target share_record(Row& row) {
    Target& target = records_[row.second.record];
    return target = target ? target : add_record(row);
  }

  void add_list(const Rows& rows) {
    for (Row* row : rows) {
      for (size_t w = 0; w < rest_words_; ++w) {
        words_.insert(words_.end(), {value(*row, w), mask_or_high(*row, w)});
      }
      add_record(*row);
    }
  }

  void add_ranges(const Rows& rows) {
    std::vector<Claim> claims;
    for (Row* row : rows) {
      const uint32_t low = value(*row, 0), high = mask_or_high(*row, 0);
      claims.push_back({low, high, uint32_t(rows.size() - claims.size()), share_record(*row)});
    }
    root_ = add_node(flatten(std::move(claims), 0)) / 2;
  }

  // Prefixes that go on past this digit get a node of their own, which falls back on the others.
  std::vector<Interval> prefix_intervals(const Rows& rows, size_t digit, Target shorter) {
    std::vector<Claim> claims;
    std::map<uint32_t, Rows> longer;
    for (Row* row : rows) {
      const auto mask = [&](size_t n) -> uint32_t {
        return mask_or_high(*row, n / 2) >> n % 2 * 32;
      };
      const uint32_t low = value(*row, digit / 2) >> digit % 2 * 32;
      if (digit > 0 && mask(digit - 1)) {
        longer[low].push_back(row);
      } else {
        const uint32_t rank = 1 + std::popcount(mask(digit));
        claims.push_back({low, low | ~mask(digit), rank, share_record(*row)});
      }
    }
    const auto intervals = flatten(claims, shorter);
    if (longer.empty()) return intervals;
    for (const auto& [key, deeper] : longer) {
      const Target around =
          std::ranges::upper_bound(intervals, key, {}, &Interval::start)[-1].target;
      claims.push_back({key, key, kHighest, add_node(prefix_intervals(deeper, digit - 1, around))});
    }
    return flatten(std::move(claims), shorter);
  }

  // A node is written after all that it leads to, so its targets point backward.
  Target add_node(const std::vector<Interval>& intervals) {
    const uint32_t at = words_.size();
    std::vector<uint32_t> node;
    for (const Interval& interval : intervals) node.push_back(interval.start);
    node.front() = intervals.size();
    for (const auto& [_, to] : intervals) node.push_back(to ? 2 * (at - to / 2) + to % 2 : 0);
    if (intervals.size() > kMostIntervalsWithoutBuckets) add_buckets(intervals, node);
    words_.resize(at + (std::max(node.size(), 1 + kStartsAtOnce) + 1) / 2);
    std::memcpy(&words_[at], node.data(), node.size() * sizeof node[0]);
    return 2 * at + 1;
  }

  const TableLayout& layout_;
  const size_t rest_words_;
  Words words_ = Words(kFirst);
  std::map<Words, Target> records_;
  size_t root_ = kFirst;
};

}  // namespace

Block build_block(const TableLayout& layout, Rows rows, std::pmr::memory_resource& memory) {
  return Builder(layout).build(std::move(rows), memory);
}

}  // namespace mobius::embedded
