#include "source/interface.hpp"

#include <linux/if_ether.h>
#include <net/if_arp.h>

#include <algorithm>
#include <atomic>

#include "source/fanout.hpp"
#include "source/offloads.hpp"
#include "source/packet_socket.hpp"
#include "source/tagged_sender.hpp"

namespace mobius {
namespace {

constexpr unsigned kSlotBytes = 2048;
constexpr size_t kBurst = 64;
constexpr uint64_t kNever = UINT64_MAX;
constexpr int kSocketBufferBytes = 32 << 20;
constexpr size_t kAddressBytes = 2 * ETH_ALEN, kTagBytes = 4;

void set_filter(int socket, std::vector<sock_filter> code, const std::string& name) {
  const sock_fprog program{uint16_t(code.size()), code.data()};
  check(set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER, program), name);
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
      name_(name),
      slots_(settings.slots),
      socket_(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), name),
      wants_outgoing_(settings.takes_outgoing),
      ring_(map_ring(socket_, PACKET_RX_RING, slots_, kSlotBytes, name)) {
  check(set_option(socket_, SOL_PACKET, PACKET_COPY_THRESH, 1), name);
  // Only the machine's own root may pass the system's limit; others get as much as that allows.
  for (const int option : {SO_RCVBUF, SO_SNDBUF, SO_SNDBUFFORCE}) {
    set_option(socket_, SOL_SOCKET, option, kSocketBufferBytes);
  }
  has_large_buffer_ = set_option(socket_, SOL_SOCKET, SO_RCVBUFFORCE, kSocketBufferBytes);
  // Until it has joined its group, a ring would get every frame. So it first refuses them all.
  set_filter(socket_, {BPF_STMT(BPF_RET, 0)}, name);
  attach();
  if (settings.fanout) join_fanout(socket_, *settings.fanout, name);
  if (!settings.filter.empty()) {
    set_filter(socket_, settings.filter, name);
  } else {
    check(set_option(socket_, SOL_SOCKET, SO_DETACH_FILTER, 0), name);
  }
}

void Interface::attach() {
  const auto kind = ask_device(socket_, SIOCGIFHWADDR, name_).ifr_hwaddr.sa_family;
  is_ethernet_ = kind == ARPHRD_LOOPBACK || kind == ARPHRD_ETHER;
  takes_outgoing_ = wants_outgoing_ && kind != ARPHRD_LOOPBACK;  // which shows each frame twice
  check(set_option(socket_, SOL_PACKET, PACKET_IGNORE_OUTGOING, int{!takes_outgoing_}), name_);
  clear_error();
  const packet_mreq promiscuous{bind_to(socket_, ETH_P_ALL, name_), PACKET_MR_PROMISC, 0, {}};
  check(set_option(socket_, SOL_PACKET, PACKET_ADD_MEMBERSHIP, promiscuous), name_);
  was_down_ = false;
  tagged_.reset();
}

uint8_t* Interface::next_slot() const {
  return static_cast<uint8_t*>(ring_.get()) + (taken_ & (slots_ - 1)) * kSlotBytes;
}

uint64_t Interface::next_time() const {
  auto& slot = *reinterpret_cast<tpacket2_hdr*>(next_slot());
  const auto status = std::atomic_ref(slot.tp_status).load(std::memory_order_acquire);
  return status & TP_STATUS_USER ? slot.tp_sec * kSecond + slot.tp_nsec : kNever;
}

void Interface::take_next(uint64_t time_ns, Batch& batch) {
  uint8_t* const bytes = next_slot();
  ++taken_;
  __builtin_prefetch(next_slot());
  take_slot(bytes, {0, port_, time_ns}, batch);
  std::atomic_ref(reinterpret_cast<tpacket2_hdr*>(bytes)->tp_status)
      .store(TP_STATUS_KERNEL, std::memory_order_release);
}

void Interface::receive(std::span<Interface* const> interfaces, std::optional<uint64_t> time_ns,
                        Batch& batch) {
  for (Interface* interface : interfaces) interface->finished_ = interface->taken_;
  for (size_t count = 0; count < kBurst * interfaces.size(); ++count) {
    Interface* first = nullptr;
    uint64_t earliest = kNever;
    // Twice, as an earlier frame may come to a ring that has just been found empty.
    for (size_t look = 0; look < std::min<size_t>(2, interfaces.size()); ++look) {
      for (Interface* interface : interfaces) {
        if (const uint64_t next = interface->next_time(); next < earliest)
          first = interface, earliest = next;
      }
      if (!first) return;
    }
    first->take_next(time_ns.value_or(earliest), batch);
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
  const uint64_t not_sent_before = not_sent_;
  for (size_t done = 0; done < messages_.size();) {
    const int sent = sendmmsg(socket_, &messages_[done], messages_.size() - done, MSG_DONTWAIT);
    was_down_ |= sent < 0 && errno == ENETDOWN;
    not_sent_ += sent <= 0 && !(errno == EMSGSIZE && send_tagged(unsent_[done]));
    done += std::max(sent, 1);
  }
  if (!unsent_.empty() && !has_carrier()) not_sent_ = not_sent_before + unsent_.size();
  unsent_.clear();
}

// Without one, the kernel takes frames and drops them.
bool Interface::has_carrier() {
  const auto now = std::chrono::steady_clock::now();
  if (now < has_carrier_until_) return true;
  ifreq device{};
  name_.copy(device.ifr_name, IFNAMSIZ - 1);
  if (ioctl(socket_, SIOCGIFFLAGS, &device) || !(device.ifr_flags & IFF_RUNNING)) return false;
  has_carrier_until_ = now + std::chrono::milliseconds(5);
  return true;
}

bool Interface::send_tagged(Bytes frame) try {
  if (!is_ethernet_ || !TaggedSender::tag_bytes(frame)) return false;
  if (!tagged_) tagged_ = std::make_shared<TaggedSender>(name_);
  return tagged_->send(frame);
} catch (const FileError&) {  // the link has just gone
  return false;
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
  return {queued_ + dropped_ - ignored_, dropped_ + cut_, not_sent_, queued_ - finished_};
}

InterfaceStats Interface::last_stats() {
  InterfaceStats last = stats();
  last.not_received += queued_ - taken_;
  last.waiting = 0;
  return last;
}

}  // namespace mobius
