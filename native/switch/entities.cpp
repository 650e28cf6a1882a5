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

// FieldMatch, the kinds of match within it, Action, Param, CounterData and MeterConfig.
enum : uint32_t { kFieldId = 1, kValue = 1, kSecond = 2 };
enum : uint32_t { kParams = 4, kParamId = 2, kParamValue = 3, kBytes = 1, kPackets = 2 };
enum : uint32_t { kCir = 1, kCburst = 2, kPir = 3, kPburst = 4, kEburst = 5 };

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
  for_each_bytes(message, tag, [&](Wire each) { found = each; });
  return found;
}

uint64_t find_number(Wire message, uint32_t tag) {
  uint64_t found = 0;
  for (pbf_reader reader(message); reader.next(tag, protozero::pbf_wire_type::varint);) {
    found = reader.get_uint64();
  }
  return found;
}

std::pair<uint32_t, Wire> open_entity(Wire entity) {
  std::pair<uint32_t, Wire> found;
  for (pbf_reader reader(entity); reader.next();) {
    const uint32_t tag = reader.tag();
    if (tag <= tags::kLastEntity && reader.tag_and_type() == bytes_field(tag)) {
      found = {tag, reader.get_view()};
    } else {
      reader.skip();
    }
  }
  return found;
}

void Responses::add(uint32_t kind, const std::string& message) {
  constexpr uint32_t kEntities = 1, kEntitiesPerTurn = 1024;
  if (++count % kEntitiesPerTurn == 0) pause();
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
        meter_config = reader.get_view();
        break;
      case bytes_field(kMeterCounterData):
        colour_counters = reader.get_view();
        break;
      case number_field(kIdleTimeout):
        idle_timeout_ns = reader.get_int64();
        break;
      case number_field(kIsConst):
        is_const = reader.get_uint64();
        break;
      case bytes_field(kTimeSinceHit):
        wants_time_since_hit = true;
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
  decode_fields(layout, message.wire, tags::kMatch, match);
  match.back() = message.priority;
}

void decode_fields(const TableLayout& layout, Wire message, uint32_t tag, Match& match) {
  const size_t rest_words = layout.key_words - layout.exact_words;
  match.assign(layout.key_words + rest_words + 1, 0);
  Word* const seconds = match.data() + rest_words;
  std::bitset<kMostFields> seen;
  for_each_bytes(message, tag, [&](Wire wire) {
    const auto id_of = [](const MatchField& field) { return field.place.id; };
    decode_field(claim(layout.fields, find_number(wire, kFieldId), id_of, seen), wire, match.data(),
                 seconds);
  });
  for (size_t i = 0; i < layout.fields.size(); ++i) {
    const auto& [place, kind] = layout.fields[i];
    require(seen[i] || kind != MatchKind::kExact, kInvalidArgument, "an exact field is missing");
    // A value set searches all its fields as one that is masked.
    const bool is_masked = kind == MatchKind::kExact && layout.is_value_set;
    if (is_masked || (kind == MatchKind::kRange && !seen[i])) put_ones(seconds, place, place.width);
  }
}

void decode_action(const TableLayout& layout, std::optional<Wire> wire, bool is_default,
                   Words& record) {
  require(wire.has_value(), kInvalidArgument, "an action and its parameters are needed");
  const auto action =
      std::ranges::find(layout.actions, find_number(*wire, tags::kActionId), &ActionLayout::id);
  require(action != layout.actions.end(), kInvalidArgument, "the table has no such action");
  require(action->scope != (is_default ? Scope::kTableOnly : Scope::kDefaultOnly),
          kPermissionDenied, "the action's scope does not allow it here");
  record.assign(layout.record_words, 0);
  record.front() = action - layout.actions.begin();
  std::bitset<kMostFields> seen;
  for_each_bytes(*wire, kParams, [&](Wire param) {
    const Place& place = claim(action->parameters, find_number(param, kParamId), &Place::id, seen);
    put_value(record.data(), place, find_bytes(param, kParamValue));
  });
  require(seen.count() == action->parameters.size(), kInvalidArgument, "a parameter is missing");
}

Counter decode_counter(Wire data) {
  return {find_number(data, kPackets), find_number(data, kBytes)};
}

Meter decode_meter(std::optional<Wire> config) {
  if (!config) return {};
  const auto bucket = [&](uint32_t rate, uint32_t burst) {
    const Bucket given{find_number(*config, rate), find_number(*config, burst), 0};
    require(int64_t(given.rate | given.burst) >= 0, kInvalidArgument,
            "a rate or a burst is negative");
    return given;
  };
  const Meter meter{bucket(kCir, kCburst), bucket(kPir, kPburst), 0, true};
  require(meter.committed.rate <= meter.peak.rate, kInvalidArgument, "the CIR is above the PIR");
  require(!find_number(*config, kEburst), kInvalidArgument, "a two-rate meter has no eburst");
  return meter;
}

void require_no_colour_counters(std::optional<Wire> counters) {
  require(!counters, kUnimplemented, "meters do not count their colours");
}

void encode_fields(const TableLayout& layout, const Match& match, uint32_t tag,
                   pbf_writer& parent) {
  const Word* const seconds = match.data() + layout.key_words - layout.exact_words;
  for (const MatchField& field : layout.fields) {
    if (matches_anything(field, match.data(), seconds)) continue;
    pbf_writer message(parent, tag);
    message.add_uint32(kFieldId, field.place.id);
    pbf_writer body(message, uint32_t(field.kind));
    add_shortest(body, kValue, get_value(match.data(), field.place));
    if (field.kind == MatchKind::kLpm) {
      body.add_int32(kSecond, count_ones(get_value(seconds, field.place)));
    } else if (field.kind == MatchKind::kTernary || field.kind == MatchKind::kRange) {
      add_shortest(body, kSecond, get_value(seconds, field.place));
    }
  }
}

void encode_action(const TableLayout& layout, const Words& record, uint32_t tag,
                   pbf_writer& parent) {
  const ActionLayout& action = layout.actions[uint16_t(record.front())];
  pbf_writer message(parent, tag);
  message.add_uint32(tags::kActionId, action.id);
  for (const Place& place : action.parameters) {
    pbf_writer param(message, kParams);
    param.add_uint32(kParamId, place.id);
    add_shortest(param, kParamValue, get_value(record.data(), place));
  }
}

void encode_meter(const Meter& meter, uint32_t tag, pbf_writer& parent) {
  if (!meter.is_configured) return;
  pbf_writer config(parent, tag);
  config.add_uint64(kCir, meter.committed.rate);
  config.add_uint64(kCburst, meter.committed.burst);
  config.add_uint64(kPir, meter.peak.rate);
  config.add_uint64(kPburst, meter.peak.burst);
}

void encode_counter(const Counter& counter, uint32_t tag, pbf_writer& parent) {
  pbf_writer data(parent, tag);
  data.add_uint64(kBytes, counter.bytes);
  data.add_uint64(kPackets, counter.packets);
}

}  // namespace mobius::embedded
