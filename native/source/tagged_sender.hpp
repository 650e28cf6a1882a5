// Sends the full-size frames that a plain send refuses. Linux allows a frame room for a tag only if
// that is one 802.1Q tag, but it does not check a transmit ring that has virtio headers.
#pragma once

#include <linux/if_ether.h>

#include <atomic>
#include <bit>

#include "source/offloads.hpp"
#include "source/packet_socket.hpp"

namespace mobius {

class TaggedSender {
 public:
  explicit TaggedSender(const std::string& name)
      : name_(name), socket_(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), name) {
    const size_t longest = ask_device(socket_, SIOCGIFMTU, name).ifr_mtu + ETH_HLEN + kMostTagBytes;
    slot_bytes_ = std::bit_ceil(kSlotHeadBytes + sizeof(Offloads) + longest);
    check(set_option(socket_, SOL_PACKET, PACKET_LOSS, 1), name);  // a bad frame stops no other
    for (const int option : {SO_SNDBUF, SO_SNDBUFFORCE})
      set_option(socket_, SOL_SOCKET, option, int(kSendingSlots * slot_bytes_));
    ring_ = map_ring(socket_, PACKET_TX_RING, kSendingSlots, slot_bytes_, name);
    bind_to(socket_, 0, name);
  }

  // How many bytes of the frame are VLAN tags.
  static size_t tag_bytes(Bytes frame) {
    size_t bytes = 0;
    for (; bytes < kMostTagBytes && ETH_HLEN + bytes + 4 <= frame.size(); bytes += 4) {
      const uint16_t kind = be16(&frame[2 * ETH_ALEN + bytes]);
      if (kind != ETH_P_8021Q && kind != ETH_P_8021AD && kind != ETH_P_QINQ1) break;
    }
    return bytes;
  }

  // False if the frame is longer than the MTU even without its tags, or is not taken.
  bool send(Bytes frame) {
    uint8_t* const bytes = static_cast<uint8_t*>(ring_.get()) + next_slot_ * slot_bytes_;
    auto& slot = *reinterpret_cast<tpacket2_hdr*>(bytes);
    const std::atomic_ref status(slot.tp_status);
    const size_t mtu = ask_device(socket_, SIOCGIFMTU, name_).ifr_mtu;
    if (frame.size() > mtu + ETH_HLEN + tag_bytes(frame) ||
        kSlotHeadBytes + sizeof(Offloads) + frame.size() > slot_bytes_ ||
        status.load(std::memory_order_acquire) & TP_STATUS_SENDING) {
      return false;
    }
    Offloads whole{};
    whole.header_length = std::min<size_t>(frame.size(), UINT16_MAX);
    std::memcpy(bytes + kSlotHeadBytes, &whole, sizeof whole);
    copy_bytes(frame, bytes + kSlotHeadBytes + sizeof whole);
    slot.tp_len = sizeof whole + frame.size();
    status.store(TP_STATUS_SEND_REQUEST, std::memory_order_release);
    const bool is_sent = ::send(socket_, nullptr, 0, MSG_DONTWAIT) > 0;
    // The kernel stays at a slot that it could not send.
    if (status.load(std::memory_order_acquire) == TP_STATUS_SEND_REQUEST) {
      status.store(TP_STATUS_AVAILABLE, std::memory_order_release);
    } else {
      next_slot_ = (next_slot_ + 1) % kSendingSlots;
    }
    return is_sent;
  }

 private:
  static constexpr unsigned kSendingSlots = 1024;
  static constexpr size_t kMostTagBytes = 12;
  static constexpr size_t kSlotHeadBytes = TPACKET2_HDRLEN - sizeof(sockaddr_ll);

  const std::string name_;
  const Descriptor socket_;
  unsigned slot_bytes_;
  std::shared_ptr<void> ring_;
  size_t next_slot_ = 0;
};

}  // namespace mobius
