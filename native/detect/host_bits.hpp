// What rules note of an address or a pair of them, over all flows: xbits and hostbits.
#pragma once

#include "common/shared_table.hpp"
#include "detect/alert.hpp"

namespace mobius::detect {

// Any thread may call it.
class HostBitTable {
 public:
  // False if one of the rule's tests fails. Otherwise it makes the rule's changes.
  bool apply(const Rule& rule, const Endpoints& ends, uint64_t clock_ns);
  uint64_t evicted() const { return bits_.evicted(); }
  SharedMemory& memory() { return bits_.memory(); }

 private:
  struct Key {
    std::array<Address, 2> addresses{};
    uint64_t name = 0, kind = 0;
  };

  static Key key_of(const HostBit& bit, const Endpoints& ends);

  SharedTable<Key, uint64_t> bits_{1 << 18};  // the second from which each is no longer set
};

}  // namespace mobius::detect
