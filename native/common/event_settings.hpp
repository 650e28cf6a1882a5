// Which events are logged, and how much they say.
#pragma once

#include <bitset>

namespace mobius {

struct EventSettings {
  std::bitset<32> records, extended;  // by app::ProtocolId
  bool alerts = true, flows = false;
  bool flow_losses = false;  // a flow's record says why parts of it were not inspected
  // In alerts.
  bool payload = false, printable_payload = false, packet = false;
  size_t longest_payload = 4096;
};

}  // namespace mobius
