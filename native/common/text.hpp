// ASCII text, as protocols have it. No locale plays a part.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace mobius {

inline char lower(char letter) { return letter >= 'A' && letter <= 'Z' ? letter | 0x20 : letter; }
inline char upper(char letter) { return letter >= 'a' && letter <= 'z' ? letter ^ 0x20 : letter; }
inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
inline bool is_space(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

// -1 if it is not one.
inline int hex_digit(char letter) {
  if (is_digit(letter)) return letter - '0';
  return lower(letter) >= 'a' && lower(letter) <= 'f' ? lower(letter) - 'a' + 10 : -1;
}

inline std::string lowered(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = lower(letter);
  return result;
}

// These three ignore case.
inline bool same_word(std::string_view one, std::string_view other) {
  return std::ranges::equal(one, other, {}, lower, lower);
}
inline bool starts_with_word(std::string_view text, std::string_view word) {
  return same_word(text.substr(0, word.size()), word);
}
inline size_t find_word(std::string_view text, std::string_view word) {
  const auto found = std::search(text.begin(), text.end(), word.begin(), word.end(),
                                 [](char a, char b) { return lower(a) == lower(b); });
  return found == text.end() ? text.npos : found - text.begin();
}

inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

// Removes and returns what comes before the next separator, which is removed too.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

}  // namespace mobius
