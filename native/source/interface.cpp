#include "source/interface.hpp"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "source/fanout.hpp"
#include "source/offloads.hpp"

namespace mobius {
namespace {

constexpr unsigned kSlotBytes = 2048, kRingBlockBytes = 1 << 16;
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

// A tun device has no link header, so it is given one with zero addresses.
void add_packet(uint16_t ether_type, Bytes packet, RecordHead head, Batch& batch) {
  head.length = ETH_HLEN + packet.size();
  uint8_t* const to = std::fill_n(batch.add(head), kAddressBytes, 0);
  put_be<uint16_t>(to, ether_type);
  copy_bytes(packet, to + 2);
}

}  // namespace

Interface::Interface(uint32_t port, const std::string& name, const RingSettings& settings)
    : port_(port),
      slots_(settings.slots),
      socket_(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), name) {
  const int index = if_nametoindex(name.c_str());
  ifreq device{};
  name.copy(device.ifr_name, IFNAMSIZ - 1);
  check(index && !ioctl(socket_, SIOCGIFHWADDR, &device), name);
  const bool is_loopback = device.ifr_hwaddr.sa_family == ARPHRD_LOOPBACK;
  is_ethernet_ = is_loopback || device.ifr_hwaddr.sa_family == ARPHRD_ETHER;
  takes_outgoing_ = settings.takes_outgoing && !is_loopback;  // which shows each frame twice

  const unsigned ring_bytes = slots_ * kSlotBytes;
  const tpacket_req ring{kRingBlockBytes, ring_bytes / kRingBlockBytes, kSlotBytes, slots_};
  const packet_mreq promiscuous{index, PACKET_MR_PROMISC, 0, {}};
  check(set_option(socket_, SOL_PACKET, PACKET_VERSION, int{TPACKET_V2}) &&
            set_option(socket_, SOL_PACKET, PACKET_VNET_HDR, 1) &&
            set_option(socket_, SOL_PACKET, PACKET_RX_RING, ring) &&
            set_option(socket_, SOL_PACKET, PACKET_COPY_THRESH, 1) &&
            set_option(socket_, SOL_PACKET, PACKET_IGNORE_OUTGOING, int{!takes_outgoing_}) &&
            set_option(socket_, SOL_PACKET, PACKET_ADD_MEMBERSHIP, promiscuous),
        name);
  // Only the machine's own root may pass the system's limit; others get as much as that allows.
  for (const int option : {SO_RCVBUF, SO_RCVBUFFORCE, SO_SNDBUF, SO_SNDBUFFORCE}) {
    set_option(socket_, SOL_SOCKET, option, kSocketBufferBytes);
  }
  void* slots = mmap(nullptr, ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, socket_, 0);
  check(slots != MAP_FAILED, name);
  ring_.reset(slots, [=](void* mapped) { munmap(mapped, ring_bytes); });

  sockaddr_ll address{};
  address.sll_family = AF_PACKET;
  address.sll_protocol = htons(ETH_P_ALL);
  address.sll_ifindex = index;
  // Until it has joined its group, a ring would get every frame. So it first refuses them all.
  sock_filter refuse = BPF_STMT(BPF_RET, 0);
  check(set_option(socket_, SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{1, &refuse}) &&
            !bind(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address),
        name);
  if (settings.fanout) join_fanout(socket_, *settings.fanout, name);
  check(set_option(socket_, SOL_SOCKET, SO_DETACH_FILTER, 0), name);
}

void Interface::receive(std::optional<uint64_t> time_ns, Batch& batch) {
  for (size_t count = 0; count < kBurst; ++count, next_slot_ = (next_slot_ + 1) % slots_) {
    uint8_t* const bytes = static_cast<uint8_t*>(ring_.get()) + next_slot_ * kSlotBytes;
    auto& slot = *reinterpret_cast<tpacket2_hdr*>(bytes);
    const std::atomic_ref status(slot.tp_status);
    if (!(status.load(std::memory_order_acquire) & TP_STATUS_USER)) return;
    take_slot(bytes, {0, port_, time_ns.value_or(slot.tp_sec * kSecond + slot.tp_nsec)}, batch);
    ++taken_;
    status.store(TP_STATUS_KERNEL, std::memory_order_release);
  }
}

void Interface::take_slot(uint8_t* slot_bytes, RecordHead head, Batch& batch) {
  const auto& slot = *reinterpret_cast<tpacket2_hdr*>(slot_bytes);
  const auto& from = *reinterpret_cast<sockaddr_ll*>(slot_bytes + TPACKET_ALIGN(sizeof slot));
  std::span frame(slot_bytes + slot.tp_mac, slot.tp_snaplen);
  const auto offloads = load<Offloads>(frame.data() - sizeof(Offloads));
  if (slot.tp_status & TP_STATUS_COPY) {  // too long for its slot, and whole on the socket's queue
    long_frame_.resize(sizeof offloads + kLongestFrame);
    clear_error();
    const ssize_t length = recv(socket_, long_frame_.data(), long_frame_.size(), MSG_DONTWAIT);
    frame = std::span(long_frame_).first(std::max<ssize_t>(length, sizeof offloads));
    frame = frame.subspan(sizeof offloads);
  }
  // A fanout group does not heed PACKET_IGNORE_OUTGOING.
  if (from.sll_pkttype == PACKET_OUTGOING && !takes_outgoing_) return void(++ignored_);
  if (frame.size() != slot.tp_len) return void(++cut_);
  const size_t network_offset = std::min<size_t>(slot.tp_net - slot.tp_mac, frame.size());
  const auto add = [&](Bytes whole) {
    is_ethernet_ ? add_frame(slot, whole, head, batch)
                 : add_packet(ntohs(from.sll_protocol), whole.subspan(network_offset), head, batch);
  };
  undo_offloads(offloads, frame, network_offset, std::ref(add));
}

void Interface::flush() {
  static Offloads none{};
  parts_.resize(2 * unsent_.size());
  messages_.assign(unsent_.size(), {});
  for (size_t i = 0; i < unsent_.size(); ++i) {
    const Bytes frame =
        unsent_[i].subspan(is_ethernet_ ? 0 : std::min<size_t>(ETH_HLEN, unsent_[i].size()));
    parts_[2 * i] = {&none, sizeof none};
    parts_[2 * i + 1] = {const_cast<uint8_t*>(frame.data()), frame.size()};
    messages_[i].msg_hdr.msg_iov = &parts_[2 * i];
    messages_[i].msg_hdr.msg_iovlen = 2;
  }
  for (size_t done = 0; done < messages_.size();) {
    const int sent = sendmmsg(socket_, &messages_[done], messages_.size() - done, MSG_DONTWAIT);
    was_down_ |= sent < 0 && errno == ENETDOWN;
    not_sent_ += sent <= 0;
    done += std::max(sent, 1);
  }
  unsent_.clear();
}

void Interface::clear_error() {
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket_, SOL_SOCKET, SO_ERROR, &error, &size);
  was_down_ |= error == ENETDOWN;
}

InterfaceStats Interface::stats() {
  tpacket_stats since_last_asked{};
  socklen_t size = sizeof since_last_asked;
  getsockopt(socket_, SOL_PACKET, PACKET_STATISTICS, &since_last_asked, &size);
  queued_ += since_last_asked.tp_packets - since_last_asked.tp_drops;
  dropped_ += since_last_asked.tp_drops;
  return {queued_ + dropped_ - ignored_, dropped_ + cut_, not_sent_};
}

InterfaceStats Interface::last_stats() {
  InterfaceStats last = stats();
  last.not_received += queued_ - taken_;
  return last;
}

}  // namespace mobius
