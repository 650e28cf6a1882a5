// P4Runtime's table and counter messages, to and from their wire form.
#pragma once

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
  kOutOfRange = 11,
};

using enum Code;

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

namespace tags {
enum Entity : uint32_t {
  kTableEntry = 2,
  kCounterEntry = 7,
  kDirectCounterEntry = 8,
  kRegisterEntry = 11
};
enum DirectCounterEntry : uint32_t { kCountedEntry = 1, kDirectData = 2 };
}  // namespace tags

// ReadResponses that are small enough for gRPC.
struct Responses {
  void add(uint32_t kind, const std::string& message);

  std::vector<std::string> serialized;
};

struct TableEntryMessage {
  explicit TableEntryMessage(Wire wire);

  Wire wire;
  uint32_t table_id = 0;
  int32_t priority = 0;
  bool has_match = false, is_default = false;
  bool has_foreign_part = false;  // for a meter or an idle timeout, which no table here has
  std::optional<Wire> action, counter_data;
  std::string metadata;
};

// A byte string into a place whose bits are clear. It must fit.
void put_value(Word* words, const Place& place, std::optional<Wire> wire);
// A place's bytes, most significant first, with leading zeros. Such strings compare as numbers.
std::string get_value(const Word* words, const Place& place);
void add_shortest(protozero::pbf_writer& message, uint32_t tag, const std::string& bytes);

// The decoders throw a Refusal for whatever the specification forbids.
void decode_match(const TableLayout& layout, const TableEntryMessage& message, Match& match);
void decode_action(const TableLayout& layout, Wire action, bool is_default, Words& record);
Counter decode_counter(Wire data);

void encode_match(const TableLayout& layout, const Match& match, protozero::pbf_writer& entry);
void encode_action(const TableLayout& layout, const Words& record, protozero::pbf_writer& entry);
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
