// A Linux network interface, read through a packet ring.
#pragma once

#include <linux/filter.h>
#include <sys/socket.h>

#include <chrono>
#include <memory>
#include <optional>

#include "common/batch.hpp"
#include "common/descriptor.hpp"
#include "common/names.hpp"

namespace mobius {

// `kernel_packets` came to the ring, and `not_received` of them were lost there. Those that
// are `waiting` are in the ring, or in the latest burst that was taken from it.
MOBIUS_COUNTERS(InterfaceStats, kernel_packets, not_received, not_sent, waiting);

class TaggedSender;

struct RingSettings {
  unsigned slots = 4096;                 // a power of two
  bool takes_outgoing = false;           // also what this machine sends
  std::optional<int>* fanout = nullptr;  // the group that it joins, or makes
  std::vector<sock_filter> filter{};     // if it is not to take every frame
};

// Its frames are as on an Ethernet wire, whatever the device is and whichever offloads are on.
class Interface {
 public:
  Interface(uint32_t port, const std::string& name, const RingSettings& settings = {});

  // For a device that was deleted and made again. A ring in a fanout group cannot do this.
  void attach();

  int descriptor() const { return socket_; }
  // Frames that are too long for a slot wait in a buffer, which is small without CAP_NET_ADMIN.
  bool has_room_for_long_frames() const { return has_large_buffer_; }
  // Appends up to a burst of the frames that have arrived, at this time or else at the rings'. They
  // come in the order of arrival, as the two directions of a flow may be on two interfaces.
  static void receive(std::span<Interface* const> interfaces, std::optional<uint64_t> time_ns,
                      Batch& batch);
  // `frame` must stay where it is until flush().
  void send(Bytes frame) { unsent_.push_back(frame); }
  void flush();
  // Takes the error of a link that went down, which poll() would report for ever.
  void clear_error();
  // Since attach().
  bool was_down() { return clear_error(), was_down_; }
  InterfaceStats stats();
  // For a ring that is given up: what still waits in it is lost.
  InterfaceStats last_stats();

 private:
  uint8_t* next_slot() const;
  // Of the next frame; the largest number if there is none.
  uint64_t next_time() const;
  void take_next(uint64_t time_ns, Batch& batch);
  void take_slot(uint8_t* slot_bytes, RecordHead head, Batch& batch);
  bool send_tagged(Bytes frame);
  bool has_carrier();

  const uint32_t port_;
  const std::string name_;
  const unsigned slots_;
  const Descriptor socket_;
  const bool wants_outgoing_;
  bool is_ethernet_, takes_outgoing_, was_down_, has_large_buffer_;
  std::shared_ptr<void> ring_;
  std::vector<uint8_t> long_frame_;
  std::vector<Bytes> unsent_;
  std::vector<iovec> parts_;
  std::vector<mmsghdr> messages_;
  std::shared_ptr<TaggedSender> tagged_;  // once a frame has needed it
  std::chrono::steady_clock::time_point has_carrier_until_;
  uint64_t queued_ = 0, dropped_ = 0, taken_ = 0, finished_ = 0;
  uint64_t ignored_ = 0, cut_ = 0, not_sent_ = 0;
};

}  // namespace mobius
