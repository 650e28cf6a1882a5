// P4Runtime's table entries, counters and meters, to and from their wire form.
#pragma once

#include <functional>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "table.hpp"

namespace mobius::embedded {

using Wire = protozero::data_view;

// google.rpc.Code
enum class Code {
  kOk = 0,
  kInvalidArgument = 3,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kOutOfRange = 11,
  kUnimplemented = 12,
};

using enum Code;

enum UpdateType : uint64_t { kInsert = 1, kModify = 2, kDelete = 3 };

struct Refusal {
  Code code;
  const char* message;
};

// Protobuf passes unknown fields on, and protozero throws for some that are obsolete.
constexpr Refusal kUndecodable{Code::kInvalidArgument, "the message cannot be decoded"};

inline void require(bool condition, Code code, const char* message) {
  if (!condition) throw Refusal{code, message};
}

// A field's number with its wire type, so that a field of another type is skipped as unknown.
constexpr uint32_t number_field(uint32_t tag) {
  return protozero::tag_and_type(tag, protozero::pbf_wire_type::varint);
}
constexpr uint32_t bytes_field(uint32_t tag) {
  return protozero::tag_and_type(tag, protozero::pbf_wire_type::length_delimited);
}

// The last value of a field, as protobuf has it.
std::optional<Wire> find_bytes(Wire message, uint32_t tag);
uint64_t find_number(Wire message, uint32_t tag);

template <typename Visit>
void for_each_bytes(Wire message, uint32_t tag, Visit visit) {
  for (protozero::pbf_reader reader(message);
       reader.next(tag, protozero::pbf_wire_type::length_delimited);) {
    visit(reader.get_view());
  }
}

// The number of an Entity's member, or 0 if it has none, and that member.
std::pair<uint32_t, Wire> open_entity(Wire entity);

namespace tags {
enum Entity : uint32_t {
  kTableEntry = 2,
  kProfileMember = 3,
  kProfileGroup = 4,
  kMeterEntry = 5,
  kDirectMeterEntry = 6,
  kCounterEntry = 7,
  kDirectCounterEntry = 8,
  kValueSetEntry = 10,
  kRegisterEntry = 11,
  kLastEntity = 12,
};
enum DirectEntry : uint32_t { kOwner = 1, kDirectData = 2, kDirectColourCounters = 3 };
enum ValueSetEntry : uint32_t { kValueSetId = 1, kValueSetMembers = 2, kMemberMatch = 1 };
enum TableAction : uint32_t { kDirectAction = 1, kActionId = 1 };
}  // namespace tags

// ReadResponses that are small enough for gRPC.
struct Responses {
  void add(uint32_t kind, const std::string& message);

  std::function<void()> pause;  // called now and then, to let packets through
  std::vector<std::string> serialized{};
  size_t count = 0;
};

struct TableEntryMessage {
  explicit TableEntryMessage(Wire wire);

  Wire wire;
  uint32_t table_id = 0;
  int32_t priority = 0;
  int64_t idle_timeout_ns = 0;
  bool has_match = false, is_default = false, is_const = false, wants_time_since_hit = false;
  std::optional<Wire> action, counter_data, meter_config, colour_counters;
  std::string metadata;
};

// A byte string into a place whose bits are clear. It must fit.
void put_value(Word* words, const Place& place, std::optional<Wire> wire);
// A place's bytes, most significant first, with leading zeros. Such strings compare as numbers.
std::string get_value(const Word* words, const Place& place);
void add_shortest(protozero::pbf_writer& message, uint32_t tag, const std::string& bytes);

// The decoders throw a Refusal for whatever the specification forbids.
void decode_match(const TableLayout& layout, const TableEntryMessage& message, Match& match);
void decode_fields(const TableLayout& layout, Wire message, uint32_t tag, Match& match);
void decode_action(const TableLayout& layout, std::optional<Wire> action, bool is_default,
                   Words& record);
Counter decode_counter(Wire data);
Meter decode_meter(std::optional<Wire> config);
void require_no_colour_counters(std::optional<Wire> counters);

void encode_fields(const TableLayout& layout, const Match& match, uint32_t tag,
                   protozero::pbf_writer& parent);
void encode_action(const TableLayout& layout, const Words& record, uint32_t tag,
                   protozero::pbf_writer& parent);
void encode_meter(const Meter& meter, uint32_t tag, protozero::pbf_writer& parent);
void encode_counter(const Counter& counter, uint32_t tag, protozero::pbf_writer& parent);

namespace tags {
enum TableEntry : uint32_t {
  kTableId = 1,
  kMatch = 2,
  kAction = 3,
  kPriority = 4,
  kControllerMetadata = 5,
  kMeterConfig = 6,
  kCounterData = 7,
  kIsDefault = 8,
  kIdleTimeout = 9,
  kTimeSinceHit = 10,
  kMetadata = 11,
  kMeterCounterData = 12,
  kIsConst = 13,
};
}  // namespace tags

}  // namespace mobius::embedded
