// What a worker could not inspect, by reason. docs/eve.md says what each reason means.
#pragma once

#include "common/names.hpp"

namespace mobius {

MOBIUS_ENUM(Loss, kUnknownLink, kUnknownTunnel, kTooDeep, kMalformed, kSnapLength, kFragments,
            kNoHandshake, kGap, kEvicted, kLimit, kPlugin, kParserLimit, kBodyLimit, kUnparsed)

class Losses {
 public:
  struct Amount {
    uint64_t packets = 0, bytes = 0;
  };

  void add(Loss reason, uint64_t bytes, uint64_t packets = 1) {
    Amount& amount = amounts_[static_cast<size_t>(reason)];
    amount.packets += packets;
    amount.bytes += bytes;
  }
  const std::vector<Amount>& by_reason() const { return amounts_; }

 private:
  std::vector<Amount> amounts_{names_of(Loss{}).size()};
};

}  // namespace mobius
