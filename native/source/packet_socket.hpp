// Calls on a packet socket. Those that throw name the interface.
#pragma once

#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <memory>

#include "common/descriptor.hpp"

namespace mobius {

inline void check(bool worked, const std::string& name) {
  if (!worked) throw FileError(name);
}

template <typename Value>
bool set_option(int socket, int level, int option, const Value& value) {
  return setsockopt(socket, level, option, &value, sizeof value) == 0;
}

inline ifreq ask_device(int socket, unsigned long request, const std::string& name) {
  ifreq device{};
  name.copy(device.ifr_name, IFNAMSIZ - 1);
  check(!ioctl(socket, request, &device), name);
  return device;
}

// Each frame in it follows a virtio header. `kind` is PACKET_RX_RING or PACKET_TX_RING.
inline std::shared_ptr<void> map_ring(int socket, int kind, unsigned slots, unsigned slot_bytes,
                                      const std::string& name) {
  const unsigned bytes = slots * slot_bytes, block_bytes = std::max(slot_bytes, 1u << 16);
  const tpacket_req ring{block_bytes, bytes / block_bytes, slot_bytes, slots};
  check(set_option(socket, SOL_PACKET, PACKET_VERSION, int{TPACKET_V2}) &&
            set_option(socket, SOL_PACKET, PACKET_VNET_HDR, 1) &&
            set_option(socket, SOL_PACKET, kind, ring),
        name);
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, socket, 0);
  check(start != MAP_FAILED, name);
  return {start, [=](void* mapped) { munmap(mapped, bytes); }};
}

// With a protocol of 0, it only sends. Returns the interface's index.
inline int bind_to(int socket, uint16_t protocol, const std::string& name) {
  sockaddr_ll address{};
  address.sll_family = AF_PACKET;
  address.sll_protocol = htons(protocol);
  address.sll_ifindex = if_nametoindex(name.c_str());
  check(address.sll_ifindex && !bind(socket, reinterpret_cast<sockaddr*>(&address), sizeof address),
        name);
  return address.sll_ifindex;
}

}  // namespace mobius
