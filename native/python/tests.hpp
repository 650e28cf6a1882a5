// Reads the tests of mobius.rules.model, by their fields' names.
#pragma once

#include <unordered_map>

#include "detect/rule.hpp"
#include "python/bindings.hpp"

namespace mobius::detect {

using nb::handle;

inline bool flag(handle object, const char* name) { return nb::cast<bool>(object.attr(name)); }
inline uint64_t count(handle object, const char* name) {
  return nb::cast<uint64_t>(object.attr(name));
}
inline int64_t integer(handle object, const char* name) {
  return nb::cast<int64_t>(object.attr(name));
}

inline std::optional<int64_t> maybe(handle object, const char* name) {
  return object.attr(name).is_none() ? std::nullopt : std::optional(integer(object, name));
}

template <typename Enum>
Enum choice(handle object, const char* name) {
  return named<Enum>(text(object.attr(name)));
}

class TestReader {
 public:
  // `dataset_of` gives the native Dataset for one that a rule names.
  explicit TestReader(handle dataset_of) : dataset_of_(dataset_of) {}

  // `retries` says of each test whether a later occurrence could help those after it.
  Tests read_tests(handle tests, handle retries);
  Transforms read_transforms(handle from);
  // Rules that name one variable share its ranges.
  Ranges ranges(handle from);
  bool has_changing_datasets() const { return has_changing_datasets_; }

 private:
  Test read_test(handle from);
  std::shared_ptr<const TestDetails> read_details(handle from, Test& test);

  const handle dataset_of_;
  // The rules outlive the reader, so an object's address names it.
  std::unordered_map<PyObject*, Ranges> ranges_;
  bool has_changing_datasets_ = false;
};

}  // namespace mobius::detect
