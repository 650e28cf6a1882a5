// What parsers are told.
#pragma once

#include <array>
#include <cstddef>

namespace mobius::app {

struct Settings {
  // By direction, how many decoded bytes of a body or file rules read. Suricata's default.
  std::array<size_t, 2> body_limits{100 << 10, 100 << 10};
  bool midstream = false;  // flows are picked up whose start was not seen
  // What no rule reads is not kept.
  bool keeps_bodies = false;
  std::array<bool, 3> hashes_files{};  // by Hash
  bool sizes_files = false;
};

}  // namespace mobius::app
