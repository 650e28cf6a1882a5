#include "source/interface.hpp"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "common/bytes.hpp"

namespace mobius {
namespace {

constexpr unsigned kSlots = 4096, kSlotBytes = 2048, kRingBytes = kSlots * kSlotBytes;
constexpr unsigned kRingBlockBytes = 1 << 16;
constexpr size_t kBurst = 64;
constexpr int kSocketBufferBytes = 32 << 20;
constexpr size_t kAddressBytes = 2 * ETH_ALEN, kTagBytes = 4;

void check(bool worked, const std::string& what) {
  if (!worked) throw FileError(what);
}

template <typename Value>
bool set_option(int socket, int level, int option, const Value& value) {
  return setsockopt(socket, level, option, &value, sizeof value) == 0;
}

// The kernel takes a frame's outer VLAN tag off and reports it apart.
void add_frame(const tpacket2_hdr& slot, Bytes frame, RecordHead head, Batch& batch) {
  const bool tagged = slot.tp_status & TP_STATUS_VLAN_VALID && frame.size() >= kAddressBytes;
  head.length = frame.size() + (tagged ? kTagBytes : 0);
  uint8_t* to = batch.add(head);
  if (tagged) {
    to = std::copy_n(frame.begin(), kAddressBytes, to);
    put_be<uint16_t>(to,
                     slot.tp_status & TP_STATUS_VLAN_TPID_VALID ? slot.tp_vlan_tpid : ETH_P_8021Q);
    put_be<uint16_t>(to + 2, slot.tp_vlan_tci);
    to += kTagBytes;
    frame = frame.subspan(kAddressBytes);
  }
  copy_bytes(frame, to);
}

}  // namespace

Interface::Interface(uint32_t port, const std::string& name)
    : port_(port), socket_(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), name) {
  const int index = if_nametoindex(name.c_str());
  check(index, name);
  const tpacket_req ring{kRingBlockBytes, kRingBytes / kRingBlockBytes, kSlotBytes, kSlots};
  const packet_mreq promiscuous{index, PACKET_MR_PROMISC, 0, {}};
  check(set_option(socket_, SOL_PACKET, PACKET_VERSION, int{TPACKET_V2}) &&
            set_option(socket_, SOL_PACKET, PACKET_RX_RING, ring) &&
            set_option(socket_, SOL_PACKET, PACKET_COPY_THRESH, 1) &&
            set_option(socket_, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1) &&
            set_option(socket_, SOL_PACKET, PACKET_ADD_MEMBERSHIP, promiscuous),
        name);
  // Only the machine's own root may pass the system's limit; others get as much as that allows.
  for (const int option : {SO_RCVBUF, SO_RCVBUFFORCE, SO_SNDBUF, SO_SNDBUFFORCE}) {
    set_option(socket_, SOL_SOCKET, option, kSocketBufferBytes);
  }
  void* slots = mmap(nullptr, kRingBytes, PROT_READ | PROT_WRITE, MAP_SHARED, socket_, 0);
  check(slots != MAP_FAILED, name);
  ring_.reset(slots, [](void* mapped) { munmap(mapped, kRingBytes); });

  sockaddr_ll address{};
  address.sll_family = AF_PACKET;
  address.sll_protocol = htons(ETH_P_ALL);
  address.sll_ifindex = index;
  check(bind(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0, name);
}

void Interface::receive(uint64_t time_ns, Batch& batch) {
  for (size_t count = 0; count < kBurst; ++count, next_slot_ = (next_slot_ + 1) % kSlots) {
    uint8_t* const bytes = static_cast<uint8_t*>(ring_.get()) + next_slot_ * kSlotBytes;
    auto& slot = *reinterpret_cast<tpacket2_hdr*>(bytes);
    const std::atomic_ref status(slot.tp_status);
    if (!(status.load(std::memory_order_acquire) & TP_STATUS_USER)) return;
    Bytes frame(bytes + slot.tp_mac, slot.tp_snaplen);
    if (slot.tp_status &
        TP_STATUS_COPY) {  // too long for its slot, and whole on the socket's queue
      long_frame_.resize(kLongestFrame);
      clear_error();
      const ssize_t length = recv(socket_, long_frame_.data(), kLongestFrame, MSG_DONTWAIT);
      frame = {long_frame_.data(), size_t(std::max<ssize_t>(length, 0))};
    }
    if (frame.size() == slot.tp_len) {
      add_frame(slot, frame, {0, port_, time_ns}, batch);
    } else {
      ++not_received_;
    }
    status.store(TP_STATUS_KERNEL, std::memory_order_release);
  }
}

void Interface::send(Bytes frame) {
  unsent_.push_back({const_cast<uint8_t*>(frame.data()), frame.size()});
}

void Interface::flush() {
  messages_.assign(unsent_.size(), {});
  for (size_t i = 0; i < unsent_.size(); ++i) {
    messages_[i].msg_hdr.msg_iov = &unsent_[i];
    messages_[i].msg_hdr.msg_iovlen = 1;
  }
  for (size_t done = 0; done < messages_.size();) {
    const int sent = sendmmsg(socket_, &messages_[done], messages_.size() - done, MSG_DONTWAIT);
    not_sent_ += sent <= 0;
    done += std::max(sent, 1);
  }
  unsent_.clear();
}

void Interface::clear_error() {
  int error;
  socklen_t size = sizeof error;
  getsockopt(socket_, SOL_SOCKET, SO_ERROR, &error, &size);
}

std::pair<uint64_t, uint64_t> Interface::losses() {
  tpacket_stats since_last_asked{};
  socklen_t size = sizeof since_last_asked;
  getsockopt(socket_, SOL_PACKET, PACKET_STATISTICS, &since_last_asked, &size);
  not_received_ += since_last_asked.tp_drops;
  return {not_received_, not_sent_};
}

}  // namespace mobius
