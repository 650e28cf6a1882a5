// How a program's tables and arrays are laid out, and their P4Runtime IDs.
// mobius/embedded/layout.py sends these members in this order, each list after its length.
#pragma once

#include <span>
#include <vector>

#include "include/abi.hpp"

namespace mobius::embedded {

using Words = std::vector<Word>;

// The numbers of FieldMatch's members.
enum class MatchKind : Word { kExact = 2, kTernary = 3, kLpm = 4, kRange = 6, kOptional = 7 };
enum class Scope : Word { kAnywhere, kTableOnly, kDefaultOnly };
enum class Index : Word { kNone, kPrefixes, kRange, kPacked, kList };

// Bits of a key or a record.
struct Place {
  Word id, position, width;
};

struct MatchField {
  Place place;
  MatchKind kind;
};

struct ActionLayout {
  Word id;
  Scope scope;
  Word does_nothing;
  std::vector<Place> parameters;
};

struct TableLayout {
  Word id, hidden, capacity, const_entries, const_default, counted, metered, ages, prioritised;
  Word profile;       // one more than its number, if the table is indirect
  Word is_value_set;  // of the parser; such a table is hidden, and its entries have no action
  Index index;
  Word small_keys, exact_words, key_words, record_words;
  std::vector<MatchField> fields;
  std::vector<ActionLayout> actions;
  Words default_record;

  bool has_resources() const { return counted || metered || ages || profile; }
};

struct ProfileLayout {
  Word id, table, size, has_selector, max_group_size, sized_by_members, max_weight;
};

// Tables of one shape that are applied in a row, to slices of one value a byte apart.
struct SweepLayout {
  Word descending;  // the first table has the window's last slice
  Words tables;
};

// Registers, or indexed counters or meters, as a piece of the switch's memory.
struct ArrayLayout {
  Word kind;  // the number of its member of Entity
  Word id, offset, size, width, cell_bytes, is_signed;
};

struct Layout {
  Word memory_bytes;
  std::vector<TableLayout> tables;
  std::vector<SweepLayout> sweeps;
  std::vector<ArrayLayout> arrays;
  std::vector<ProfileLayout> profiles;
};

Layout read_layout(std::span<const Word> numbers);

}  // namespace mobius::embedded
