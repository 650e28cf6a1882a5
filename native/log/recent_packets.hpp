// Each flow's latest frames, so that an alert can be saved with the packets behind it.
#pragma once

#include <memory>

#include "common/lru_table.hpp"
#include "common/report.hpp"
#include "detect/alert.hpp"

namespace mobius {

struct SavedFrame {
  std::pair<uint64_t, uint64_t>
      place;  // its number in a capture or else its time, and its turn here
  bool is_inspected;
  uint64_t time_ns;
  uint32_t wire_length;
  std::vector<uint8_t> bytes;
};

// In the order in which they came.
struct SavedFrames : std::vector<std::shared_ptr<const SavedFrame>> {};

// A worker's own. Past `memory_cap`, the flows that have been quiet longest are forgotten.
class RecentPackets {
 public:
  explicit RecentPackets(size_t memory_cap) : memory_cap_(memory_cap) {}

  void add(const Report& report, const TunnelPorts& tunnels);
  // Its flow's frames. Alerts that follow each other with the same frames get the same list.
  std::shared_ptr<const SavedFrames> behind(const Alert& alert);

 private:
  // The same for both directions. Fragments, which have no ports, are a flow of their own.
  struct Key {
    std::array<Address, 2> addresses;
    std::array<uint16_t, 2> ports;
    uint32_t protocol;
    uint64_t is_fragment;
  };
  struct History {
    std::vector<std::shared_ptr<const SavedFrame>> frames;
    size_t bytes = 0;
  };

  static Key key_of(const Endpoints& ends, bool is_fragment);
  void remember(const Key& key, const std::shared_ptr<const SavedFrame>& frame);
  SavedFrames frames_of(const Endpoints& ends);

  const size_t memory_cap_;
  LruTable<Key, History> flows_;
  std::optional<Endpoints> latest_;  // of the last frame's outermost packet
  uint64_t latest_place_ = 0;
  std::shared_ptr<const SavedFrames> given_;
  size_t memory_ = 0;
  uint64_t added_ = 0;
};

}  // namespace mobius
