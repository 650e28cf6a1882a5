// A rule as the engine runs it. controller/mobius/rules/model.py says what each field means.
#pragma once

#include <algorithm>
#include <bitset>
#include <memory>
#include <optional>
#include <vector>

#include "common/names.hpp"
#include "detect/dataset.hpp"
#include "detect/literal.hpp"
#include "detect/transforms.hpp"

namespace mobius::detect {

using Wide = unsigned __int128;

// Sorted, disjoint, inclusive ranges. Rules that name one variable share them.
class Ranges {
 public:
  using List = std::vector<std::pair<Wide, Wide>>;

  explicit Ranges(List list = {}) : list_(std::make_shared<const List>(std::move(list))) {}
  const List& list() const { return *list_; }
  bool contains(Wide value) const {
    const auto found = std::partition_point(
        list_->begin(), list_->end(), [&](const auto& range) { return range.second < value; });
    return found != list_->end() && found->first <= value;
  }

 private:
  std::shared_ptr<const List> list_;
};

struct Addresses {
  Ranges v4, v6;
};

struct Scope {
  Ranges protocols;
  Addresses sources, destinations;
  Ranges source_ports, destination_ports, payload_lengths;
  bool needs_ports = false;
  std::optional<std::bitset<256>> tcp_flags;
  std::optional<bool> to_server;
  bool established = false;
};

// A constant, or the slot of a variable.
struct Number {
  int64_t value = 0;
  bool is_variable = false;
};

constexpr size_t kVariables = 32;

MOBIUS_ENUM(TestKind, kContent, kPcre, kIsDataAt, kByteTest, kByteJump, kByteExtract, kSize,
            kNumberIn, kLookup, kBase64Decode)
MOBIUS_ENUM(LookupCommand, kIsset, kIsnotset, kSet, kUnset, kReputation)
MOBIUS_ENUM(Origin, kHere, kStart, kEnd)

enum class Operator {
  kLess,
  kGreater,
  kEqual,
  kAnd,
  kXor,
  kAtMost,
  kAtLeast,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kShiftLeft,
  kShiftRight
};

struct TestDetails;

struct Test {
  TestKind kind = TestKind::kContent;
  bool negated = false, relative = false;
  bool retries = false;  // a later occurrence could satisfy the tests that follow
  bool awaited = true;   // bytes to come can satisfy it without bringing a new pattern
  Number offset;         // also a content's skip, and the position of isdataat

  Literal literal;
  std::optional<Number> span;
  bool at_end = false;  // for a pcre, that it can see the end
  std::shared_ptr<Regex> regex;

  Number size, operand;
  bool little_endian = false;
  std::optional<int> base;
  uint64_t mask = 0, result_mask = 0;
  Operator operation = Operator::kEqual;
  Origin origin = Origin::kHere;
  int64_t align = 1, post_offset = 0;
  size_t slot = 0;
  std::shared_ptr<const TestDetails> details;
};

using Tests = std::vector<Test>;

// What only the rarer kinds of test have.
struct TestDetails {
  Ranges values;  // sizes, numbers or reputations that pass
  std::shared_ptr<Dataset> dataset;
  LookupCommand command = LookupCommand::kIsset;
  Tests decoded;  // what base64_decode's result must pass
};

constexpr size_t kLongestFastPattern = 32;

// The tests of one buffer that a parser fills.
struct BufferTests {
  std::string buffer;
  Transforms transforms;
  Tests tests;
  std::optional<Literal> fast_pattern;  // a rule has at most one
};

MOBIUS_ENUM(Buffer, kIpv4Hdr, kIpv6Hdr, kTcpHdr, kUdpHdr, kIcmpv4Hdr, kIcmpv6Hdr, kIpSrc, kIpDst)
MOBIUS_ENUM(Field, kSeq, kAck, kWindow, kMss, kItype, kIcode, kIcmpId, kIcmpSeq, kTtl, kTos, kId,
            kFragoffset, kFragbits, kIpopts, kSameip, kEstablished, kInStream, kDefragmented,
            kFlowAge, kClientSize, kServerSize, kEitherSize)

struct FieldTest {
  Field field;
  Ranges values;
  uint32_t mask;
};

MOBIUS_ENUM(FlowbitCommand, kSet, kUnset, kToggle, kIsset, kIsnotset)

struct Flowbit {
  FlowbitCommand command;
  std::vector<uint32_t> names;  // each has one number for the life of the process

  bool is_test() const { return command >= FlowbitCommand::kIsset; }
};

MOBIUS_ENUM(FlowintCommand, kSet, kAdd, kSubtract, kIsset, kNotset, kEqual, kUnequal, kLess,
            kAtMost, kGreater, kAtLeast)

struct Flowint {
  FlowintCommand command;
  uint32_t name;
  Number operand;  // a variable is another flowint's name

  bool is_test() const { return command >= FlowintCommand::kIsset; }
};

// In the order in which a packet's matches are acted on.
MOBIUS_ENUM(Action, kPass, kDrop, kReject, kAlert)
MOBIUS_ENUM(Track, kBySrc, kByDst, kByBoth, kByRule, kByFlow, kByEither)
MOBIUS_ENUM(ThresholdKind, kLimit, kThreshold, kBoth, kDetectionFilter)

struct HostBit {
  FlowbitCommand command;
  Track track;
  uint32_t seconds;
  uint64_t name;  // a hash, which is the same in all processes

  bool is_test() const { return command >= FlowbitCommand::kIsset; }
};

struct Threshold {
  ThresholdKind kind;
  Track track;
  uint64_t count, seconds;
};

struct RateFilter {
  Track track;
  uint64_t count, seconds, timeout;
  Action new_action;
};

struct Suppression {
  Track track;
  Addresses addresses;
};

struct FastPattern {
  size_t test;
  Literal literal;
  int64_t tail;
  std::optional<int64_t> depth;
};

// How a rule lies in a stream.
struct Extent {
  bool anchored = false;        // it counts from the start of its buffer
  bool excludes = false;        // earlier bytes can keep it from matching
  std::optional<int64_t> lead;  // a match starts at most this far before its pattern ends
  int64_t reach = 0;            // and is awaited this far after
};

// What a rule's alerts say of it.
struct Signature {
  uint32_t gid = 1, sid = 0, rev = 0, severity = 3;
  std::string message, category;
  std::string metadata;  // "name value,name value", which is taken apart only for an alert
  std::optional<bool> targets_destination;

  uint64_t key() const { return uint64_t{gid} << 32 | sid; }
};

// The ends of a packet that a `reject` tells.
struct Rejected {
  bool source = false, destination = false;
};

struct Rule {
  Signature signature;
  Action action = Action::kAlert;
  Rejected rejects;
  bool silent = false;
  std::vector<Scope> scopes;
  std::vector<FieldTest> field_tests;
  Tests tests;
  std::vector<std::pair<Buffer, Tests>> header_tests;
  std::vector<BufferTests> parsed;      // with any of these, it is a rule on transactions
  uint32_t app_protocols = UINT32_MAX;  // a bit for each app::ProtocolId
  std::vector<Flowbit> flowbits;
  std::vector<Flowint> flowints;
  std::vector<HostBit> host_bits;
  std::optional<Threshold> threshold;
  std::optional<RateFilter> rate_filter;
  std::vector<Suppression> suppressions;
  bool on_stream = false, on_segments = false;
  bool addresses_only = false, once_per_direction = false;
  bool once_per_protocol = false, bypasses = false;
  bool is_traced = false;   // its alerts show the buffers that it read
  bool has_trigger = true;  // if not, it is tried on every packet once its flowbits allow
  std::optional<FastPattern> fast_pattern;
  Extent extent;

  bool is_for(uint8_t app_protocol) const { return app_protocols >> app_protocol & 1; }
  // Only inline does a drop do anything, unless it is by address.
  bool acts(bool is_inline) const {
    return action == Action::kPass || bypasses ||
           (action != Action::kAlert && (is_inline || addresses_only));
  }
  // These two say whether what it does to a flow depends on the matches of other flows.
  bool acts_by_count(bool is_inline) const {
    return rate_filter ||
           (acts(is_inline) && threshold && threshold->kind != ThresholdKind::kLimit);
  }
  bool acts_on_host_bits(bool is_inline) const {
    return std::ranges::any_of(host_bits, &HostBit::is_test) &&
           (rate_filter || acts(is_inline) || !std::ranges::all_of(flowbits, &Flowbit::is_test) ||
            !std::ranges::all_of(flowints, &Flowint::is_test));
  }
};

// A rule's position in the order of evaluation.
using RuleId = uint32_t;

}  // namespace mobius::detect
