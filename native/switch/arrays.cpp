#include "arrays.hpp"

#include <cstring>

namespace mobius::embedded {
namespace {

using protozero::pbf_writer;

// CounterEntry, MeterEntry and RegisterEntry; Index; P4Data.
enum : uint32_t { kArrayId = 1, kIndex = 2, kCellData = 3, kColourCounters = 4 };
enum : uint32_t { kIndexValue = 1, kBitstring = 1 };

constexpr size_t kMostCellsRead = 1 << 22;

// The arrays that an entry names: one, or all of its kind.
std::vector<const ArrayLayout*> find_arrays(const Pipeline& pipeline, uint32_t kind, Wire entry) {
  if (kind == tags::kMeterEntry) require_no_colour_counters(find_bytes(entry, kColourCounters));
  const Word id = find_number(entry, kArrayId);
  std::vector<const ArrayLayout*> arrays;
  for (const ArrayLayout& array : pipeline.all_arrays()) {
    if (array.kind == kind && (!id || id == array.id)) arrays.push_back(&array);
  }
  require(!id || !arrays.empty(), kNotFound, "no array of its kind has this ID");
  return arrays;
}

// As [first, end).
std::pair<size_t, size_t> find_cells(const ArrayLayout& array, Wire entry) {
  const auto given = find_bytes(entry, kIndex);
  if (!given) return {0, array.size};
  const Word index = find_number(*given, kIndexValue);
  require(int64_t(index) >= 0, kInvalidArgument, "an index is negative");
  require(index < array.size, kOutOfRange, "an index is past the end of the array");
  return {index, index + 1};
}

// A register's cell has its value's words from the top, and last the bits that are left.
template <typename Visit>
void for_each_limb(const ArrayLayout& array, Visit visit) {
  for (size_t at = 0, high = array.width; high; at += sizeof(Word)) {
    const size_t width = std::min<size_t>(high, 64);
    high -= width;
    visit(at, high, ~Word{0} >> (64 - width));
  }
}

void drop_repeated_sign(std::string& bytes) {
  size_t first = 0;
  while (first + 1 < bytes.size() && int8_t(bytes[first]) == int8_t(bytes[first + 1]) >> 7) ++first;
  bytes.erase(0, first);
}

// From a signed byte string of any length, to the unsigned one with the same low bits.
std::string wrap_signed(std::string bytes, size_t width) {
  const size_t size = (width + 7) / 8, top_bits = width - 8 * (size - 1);
  drop_repeated_sign(bytes);
  require(!bytes.empty() && bytes.size() <= size, kOutOfRange, "a value is empty or too wide");
  bytes.insert(0, size - bytes.size(), int8_t(bytes[0]) >> 7);
  require(int8_t(bytes[0]) >> (top_bits - 1) == int8_t(bytes[0]) >> 7, kOutOfRange,
          "a value is too wide");
  bytes[0] &= (1 << top_bits) - 1;
  return bytes;
}

void decode_register(const ArrayLayout& array, std::optional<Wire> data, uint8_t* cell) {
  const auto given = find_bytes(data.value_or(Wire{}), kBitstring);
  require(given.has_value(), kInvalidArgument, "a register takes a bitstring");
  const std::string bytes =
      array.is_signed ? wrap_signed(given->to_string(), array.width) : given->to_string();
  Words value(array.width / 64 + 2);
  put_value(value.data(), {0, 0, array.width}, Wire(bytes));
  for_each_limb(array, [&](size_t at, size_t low, Word mask) {
    const Word above = value[low / 64 + 1] << 1 << (63 - low % 64);
    const Word limb = (value[low / 64] >> low % 64 | above) & mask;
    std::memcpy(cell + at, &limb, std::min(sizeof limb, array.cell_bytes));
  });
}

void encode_register(const ArrayLayout& array, const uint8_t* cell, pbf_writer& entry) {
  Words value(array.width / 64 + 2);
  for_each_limb(array, [&](size_t at, size_t low, Word) {
    Word limb = 0;
    std::memcpy(&limb, cell + at, std::min(sizeof limb, array.cell_bytes));
    value[low / 64] |= limb << low % 64;
    value[low / 64 + 1] |= limb >> 1 >> (63 - low % 64);
  });
  std::string bytes = get_value(value.data(), {0, 0, array.width});
  pbf_writer data(entry, kCellData);
  if (!array.is_signed) return add_shortest(data, kBitstring, bytes);
  const int spare_bits = -array.width % 8;
  bytes[0] = int8_t(uint8_t(bytes[0]) << spare_bits) >> spare_bits;
  drop_repeated_sign(bytes);
  data.add_bytes(kBitstring, bytes);
}

}  // namespace

void write_array(Pipeline& pipeline, uint32_t kind, Wire entry) {
  require(find_number(entry, kArrayId), kInvalidArgument, "a write needs its array's ID");
  const ArrayLayout& array = *find_arrays(pipeline, kind, entry).front();
  auto [index, end] = find_cells(array, entry);
  const auto data = find_bytes(entry, kCellData);
  std::vector<uint8_t> value(array.cell_bytes);
  const auto set = [&](const auto& given) { std::memcpy(value.data(), &given, sizeof given); };
  if (kind == tags::kRegisterEntry) {
    decode_register(array, data, value.data());
  } else if (kind == tags::kMeterEntry) {
    set(decode_meter(data));
  } else {
    if (!data) return;
    set(decode_counter(*data));
  }
  for (; index < end; ++index) {
    uint8_t* const cell = pipeline.cell(array, index);
    // Clearing what is clear would commit pages that were never used.
    if (std::memcmp(cell, value.data(), value.size())) std::ranges::copy(value, cell);
  }
}

void read_array(Pipeline& pipeline, uint32_t kind, Wire entry, Responses& responses) {
  const auto arrays = find_arrays(pipeline, kind, entry);
  size_t cells = 0;
  for (const ArrayLayout* array : arrays) {
    const auto [first, end] = find_cells(*array, entry);
    cells += end - first;
  }
  require(cells <= kMostCellsRead, kResourceExhausted, "a read takes up to 4,194,304 cells");
  std::string bytes;
  for (const ArrayLayout* array : arrays) {
    for (auto [index, end] = find_cells(*array, entry); index < end; ++index) {
      bytes.clear();
      pbf_writer message(bytes);
      message.add_uint32(kArrayId, array->id);
      pbf_writer(message, kIndex).add_uint64(kIndexValue, index);
      const uint8_t* const cell = pipeline.cell(*array, index);
      if (kind == tags::kRegisterEntry) {
        encode_register(*array, cell, message);
      } else if (kind == tags::kMeterEntry) {
        encode_meter(*reinterpret_cast<const Meter*>(cell), kCellData, message);
      } else {
        encode_counter(*reinterpret_cast<const Counter*>(cell), kCellData, message);
      }
      responses.add(kind, bytes);
    }
  }
}

}  // namespace mobius::embedded
