// A set of values that rules look up, and may add to: `dataset`, `datarep` and lists of hashes.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/bytes.hpp"

namespace mobius::detect {

// Any thread may call it.
class Dataset {
 public:
  // What traffic may add. Values past this are not remembered, and the caller counts that.
  static constexpr size_t kMostAddedBytes = 64 << 20;

  enum class Added { kKnown, kNew, kNoRoom };

  // `width` is that of every value, or 0. With `pads`, an IPv4 address is taken for one of 16
  // bytes.
  Dataset(size_t width, bool pads) : width_(width), pads_(pads) {}

  // One that never changes is read with no lock, so it is loaded before any rule uses it.
  void allow_changes() { changes_ = true; }
  void load(std::string value, uint16_t reputation) {
    const std::lock_guard lock(mutex_);
    values_[std::move(value)] = reputation;
  }

  bool fits(Bytes value) const {
    return !width_ || value.size() == width_ || (pads_ && value.size() == 4);
  }
  std::optional<uint16_t> find(Bytes value) const {
    const auto lock = changes_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
    const auto found = values_.find(key_of(value));
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }
  Added add(Bytes value) {
    const std::lock_guard lock(mutex_);
    if (values_.contains(key_of(value))) return Added::kKnown;
    if (added_bytes_ + kEntryBytes + value.size() > kMostAddedBytes) return Added::kNoRoom;
    added_bytes_ += kEntryBytes + value.size();
    values_[key_of(value)] = 0;
    return Added::kNew;
  }
  bool remove(Bytes value) {
    const std::lock_guard lock(mutex_);
    if (!values_.erase(key_of(value))) return false;
    added_bytes_ -= std::min(added_bytes_, kEntryBytes + value.size());
    return true;
  }
  std::vector<std::string> values() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> all;
    for (const auto& [value, reputation] : values_) all.push_back(value);
    return all;
  }
  bool changes() const { return changes_; }

 private:
  static constexpr size_t kEntryBytes = 80;

  const std::string& key_of(Bytes value) const {
    thread_local std::string key;
    key = as_text(value);
    if (pads_) key.resize(width_);
    return key;
  }

  const size_t width_;
  const bool pads_;
  bool changes_ = false;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, uint16_t> values_;
  size_t added_bytes_ = 0;
};

}  // namespace mobius::detect
