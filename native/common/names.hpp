// Enumerations and counters that know their names, so that Python needs no list of its own.
#pragma once

#include <array>
#include <cctype>
#include <cstdint>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// An enumerator such as kByRule is named "by_rule".
#define MOBIUS_ENUM(Name, ...)                                     \
  enum class Name : uint8_t { __VA_ARGS__ };                       \
  inline const std::vector<std::string>& names_of(Name) {          \
    static const auto names = ::mobius::split_names(#__VA_ARGS__); \
    return names;                                                  \
  }

#define MOBIUS_COUNTERS(Name, ...)                           \
  struct Name {                                              \
    static constexpr std::string_view kNames = #__VA_ARGS__; \
    uint64_t __VA_ARGS__;                                    \
  }

namespace mobius {

using Counts = std::map<std::string, uint64_t>;

inline std::vector<std::string> split_names(std::string_view list) {
  std::vector<std::string> names(1);
  for (const char letter : list) {
    std::string& name = names.back();
    if (letter == ',') {
      names.emplace_back();
    } else if (std::isupper(letter)) {
      name = name == "k" ? "" : name + '_';
      name += static_cast<char>(std::tolower(letter));
    } else if (letter != ' ') {
      name += letter;
    }
  }
  return names;
}

template <typename Enum>
const std::string& name_of(Enum value) {
  return names_of(value)[static_cast<size_t>(value)];
}

template <typename Enum>
Enum named(std::string_view name) {
  const auto& names = names_of(Enum{});
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  throw std::invalid_argument("the worker knows no " + std::string(name));
}

template <typename Counters>
void add_counts(Counts& counts, const Counters& counters) {
  static const auto names = split_names(Counters::kNames);
  std::array<uint64_t, sizeof counters / sizeof(uint64_t)> values;
  std::memcpy(values.data(), &counters, sizeof counters);
  for (size_t i = 0; i < values.size(); ++i) counts[names[i]] += values[i];
}

}  // namespace mobius
