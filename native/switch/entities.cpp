#include "entities.hpp"

#include <algorithm>
#include <bit>
#include <bitset>

#include "include/bits.hpp"

namespace mobius::embedded {
namespace {

using protozero::pbf_reader;
using protozero::pbf_writer;

constexpr size_t kMostFields = 256;  // of a key or an action; the translator refuses more

// FieldMatch, the kinds of match within it, TableAction, Action, Param and CounterData.
enum : uint32_t { kFieldId = 1, kValue = 1, kSecond = 2, kDirectAction = 1, kActionId = 1 };
enum : uint32_t { kParams = 4, kParamId = 2, kParamValue = 3, kBytes = 1, kPackets = 2 };

void put_byte(Word* words, size_t position, Word byte) {
  words[position / 64] |= byte << position % 64;
  if (position % 64 > 56 && byte >> (64 - position % 64)) {
    words[position / 64 + 1] |= byte >> (64 - position % 64);
  }
}

// Sets the top `count` bits of a place.
void put_ones(Word* words, const Place& place, size_t count) {
  const size_t end = place.position + place.width;
  for (size_t at = end - count; at < end; at = (at | 63) + 1) {
    words[at / 64] |= ~Word{0} >> (64 - std::min<size_t>(end - at, 64)) << at % 64;
  }
}

Word bits_in_word(const Place& place, size_t word) {
  const auto from = [&](size_t bit) {
    return shift_left(~Word{0}, bit - std::min(bit, 64 * word));
  };
  return from(place.position) & ~from(place.position + place.width);
}

size_t count_ones(const std::string& bytes) {
  size_t count = 0;
  for (const uint8_t byte : bytes) count += std::popcount(byte);
  return count;
}

bool matches_anything(const MatchField& field, const Word* values, const Word* seconds) {
  if (field.kind == MatchKind::kExact) return false;
  const size_t ones = count_ones(get_value(seconds, field.place));
  if (field.kind != MatchKind::kRange) return ones == 0;
  return ones == field.place.width && !count_ones(get_value(values, field.place));
}

void decode_field(const MatchField& field, Wire wire, Word* values, Word* seconds) {
  const Place& place = field.place;
  const auto body = find_bytes(wire, uint32_t(field.kind));
  require(body.has_value(), kInvalidArgument, "a field has the wrong kind of match");
  put_value(values, place, find_bytes(*body, kValue));
  if (field.kind == MatchKind::kOptional) {
    put_ones(seconds, place, place.width);
  } else if (field.kind == MatchKind::kLpm) {
    const Word length = find_number(*body, kSecond);
    require(length > 0 && length <= place.width, kInvalidArgument,
            "a prefix length must be from 1 to the field's width");
    put_ones(seconds, place, length);
  } else if (field.kind != MatchKind::kExact) {
    put_value(seconds, place, find_bytes(*body, kSecond));
    require(!matches_anything(field, values, seconds), kInvalidArgument,
            "a field that matches anything must be left out");
  }
  if (field.kind == MatchKind::kRange) {
    require(get_value(values, place) <= get_value(seconds, place), kInvalidArgument,
            "a range ends before it starts");
  } else if (field.kind != MatchKind::kExact) {
    for (size_t w = place.position / 64; w * 64 < place.position + place.width; ++w) {
      require(!(values[w] & ~seconds[w] & bits_in_word(place, w)), kInvalidArgument,
              "a value has bits outside its mask");
    }
  }
}

// Finds the item that has an ID, which may be named only once.
template <typename Items, typename Id>
const auto& claim(const Items& items, Word id, Id id_of, std::bitset<kMostFields>& seen) {
  const auto item = std::ranges::find(items, id, id_of);
  require(item != items.end(), kInvalidArgument, "no field or parameter has this ID");
  require(!seen[item - items.begin()], kInvalidArgument, "a field or parameter is given twice");
  seen[item - items.begin()] = true;
  return *item;
}

}  // namespace

void put_value(Word* words, const Place& place, std::optional<Wire> wire) {
  require(wire && !wire->empty(), kOutOfRange, "a value is empty");
  for (size_t i = 0; i < wire->size(); ++i) {
    const uint8_t byte = wire->data()[wire->size() - 1 - i];
    if (!byte) continue;
    require(8 * i + std::bit_width(byte) <= place.width, kOutOfRange, "a value is too wide");
    put_byte(words, place.position + 8 * i, byte);
  }
}

std::string get_value(const Word* words, const Place& place) {
  std::string bytes((place.width + 7) / 8, 0);
  for (size_t i = 0; i < bytes.size(); ++i) {
    const size_t at = place.position + 8 * i, width = std::min<size_t>(place.width - 8 * i, 8);
    Word byte = words[at / 64] >> at % 64;
    if (at % 64 + width > 64) byte |= words[at / 64 + 1] << (64 - at % 64);
    bytes[bytes.size() - 1 - i] = char(byte & ((1 << width) - 1));
  }
  return bytes;
}

void add_shortest(pbf_writer& message, uint32_t tag, const std::string& bytes) {
  message.add_bytes(tag, bytes.substr(std::min(bytes.find_first_not_of('\0'), bytes.size() - 1)));
}

std::optional<Wire> find_bytes(Wire message, uint32_t tag) {
  std::optional<Wire> found;
  for (pbf_reader reader(message); reader.next(tag, protozero::pbf_wire_type::length_delimited);) {
    found = reader.get_view();
  }
  return found;
}

uint64_t find_number(Wire message, uint32_t tag) {
  uint64_t found = 0;
  for (pbf_reader reader(message); reader.next(tag, protozero::pbf_wire_type::varint);) {
    found = reader.get_uint64();
  }
  return found;
}

void Responses::add(uint32_t kind, const std::string& message) {
  constexpr uint32_t kEntities = 1;
  if (serialized.empty() || serialized.back().size() > 1 << 20) serialized.emplace_back();
  pbf_writer response(serialized.back());
  pbf_writer(response, kEntities).add_message(kind, message);
}

TableEntryMessage::TableEntryMessage(Wire bytes) : wire(bytes) {
  using namespace tags;
  for (pbf_reader reader(wire); reader.next();) {
    switch (reader.tag_and_type()) {
      case number_field(kTableId):
        table_id = reader.get_uint32();
        break;
      case bytes_field(kMatch):
        has_match = true;
        reader.skip();
        break;
      case bytes_field(kAction):
        action = reader.get_view();
        break;
      case number_field(kPriority):
        priority = reader.get_int32();
        break;
      case bytes_field(kCounterData):
        counter_data = reader.get_view();
        break;
      case number_field(kIsDefault):
        is_default = reader.get_uint64();
        break;
      case number_field(kControllerMetadata):
        pbf_writer(metadata).add_uint64(kControllerMetadata, reader.get_uint64());
        break;
      case bytes_field(kMetadata):
        pbf_writer(metadata).add_bytes(kMetadata, reader.get_view());
        break;
      case bytes_field(kMeterConfig):
      case bytes_field(kMeterCounterData):
      case number_field(kIdleTimeout):
      case bytes_field(kTimeSinceHit):
      case number_field(kIsConst):
        has_foreign_part = true;
        [[fallthrough]];
      default:
        reader.skip();
    }
  }
}

void decode_match(const TableLayout& layout, const TableEntryMessage& message, Match& match) {
  require(layout.prioritised ? message.priority > 0 : message.priority == 0, kInvalidArgument,
          "an entry has a priority if, and only if, its table has ternary, range or optional keys");
  require(!layout.fields.empty(), kInvalidArgument, "a table with no key has only a default entry");
  const size_t rest_words = layout.key_words - layout.exact_words;
  match.assign(layout.key_words + rest_words + 1, 0);
  match.back() = message.priority;
  Word* const seconds = match.data() + rest_words;
  std::bitset<kMostFields> seen;
  for (pbf_reader reader(message.wire);
       reader.next(tags::kMatch, protozero::pbf_wire_type::length_delimited);) {
    const Wire wire = reader.get_view();
    const auto id_of = [](const MatchField& field) { return field.place.id; };
    decode_field(claim(layout.fields, find_number(wire, kFieldId), id_of, seen), wire, match.data(),
                 seconds);
  }
  for (size_t i = 0; i < layout.fields.size(); ++i) {
    if (seen[i]) continue;
    const MatchField& field = layout.fields[i];
    require(field.kind != MatchKind::kExact, kInvalidArgument, "an exact field is missing");
    if (field.kind == MatchKind::kRange) put_ones(seconds, field.place, field.place.width);
  }
}

void decode_action(const TableLayout& layout, Wire table_action, bool is_default, Words& record) {
  const auto wire = find_bytes(table_action, kDirectAction);
  require(wire.has_value(), kInvalidArgument, "the table takes an action and its parameters");
  const auto action =
      std::ranges::find(layout.actions, find_number(*wire, kActionId), &ActionLayout::id);
  require(action != layout.actions.end(), kInvalidArgument, "the table has no such action");
  require(action->scope != (is_default ? Scope::kTableOnly : Scope::kDefaultOnly),
          kPermissionDenied, "the action's scope does not allow it here");
  record.assign(layout.record_words, 0);
  record.front() = action - layout.actions.begin();
  std::bitset<kMostFields> seen;
  for (pbf_reader reader(*wire);
       reader.next(kParams, protozero::pbf_wire_type::length_delimited);) {
    const Wire param = reader.get_view();
    const Place& place = claim(action->parameters, find_number(param, kParamId), &Place::id, seen);
    put_value(record.data(), place, find_bytes(param, kParamValue));
  }
  require(seen.count() == action->parameters.size(), kInvalidArgument, "a parameter is missing");
}

Counter decode_counter(Wire data) {
  return {find_number(data, kPackets), find_number(data, kBytes)};
}

void encode_match(const TableLayout& layout, const Match& match, pbf_writer& entry) {
  const Word* const seconds = match.data() + layout.key_words - layout.exact_words;
  for (const MatchField& field : layout.fields) {
    if (matches_anything(field, match.data(), seconds)) continue;
    pbf_writer message(entry, tags::kMatch);
    message.add_uint32(kFieldId, field.place.id);
    pbf_writer body(message, uint32_t(field.kind));
    add_shortest(body, kValue, get_value(match.data(), field.place));
    if (field.kind == MatchKind::kLpm) {
      body.add_int32(kSecond, count_ones(get_value(seconds, field.place)));
    } else if (field.kind == MatchKind::kTernary || field.kind == MatchKind::kRange) {
      add_shortest(body, kSecond, get_value(seconds, field.place));
    }
  }
  entry.add_int32(tags::kPriority, match.back());
}

void encode_action(const TableLayout& layout, const Words& record, pbf_writer& entry) {
  const ActionLayout& action = layout.actions[uint16_t(record.front())];
  pbf_writer table_action(entry, tags::kAction);
  pbf_writer message(table_action, kDirectAction);
  message.add_uint32(kActionId, action.id);
  for (const Place& place : action.parameters) {
    pbf_writer param(message, kParams);
    param.add_uint32(kParamId, place.id);
    add_shortest(param, kParamValue, get_value(record.data(), place));
  }
}

void encode_counter(const Counter& counter, uint32_t tag, pbf_writer& parent) {
  pbf_writer data(parent, tag);
  data.add_uint64(kBytes, counter.bytes);
  data.add_uint64(kPackets, counter.packets);
}

}  // namespace mobius::embedded
