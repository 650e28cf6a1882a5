// A Linux network interface, read through a packet ring.
#pragma once

#include <sys/socket.h>

#include <memory>

#include "common/batch.hpp"
#include "common/descriptor.hpp"

namespace mobius {

class Interface {
 public:
  Interface(uint32_t port, const std::string& name);

  int descriptor() const { return socket_; }
  // Appends up to a burst of the frames that have arrived.
  void receive(uint64_t time_ns, Batch& batch);
  // `frame` must stay where it is until flush().
  void send(Bytes frame);
  void flush();
  // Takes the error of a link that went down, which poll() would report for ever.
  void clear_error();
  // Frames that found the ring full, and frames that could not be sent.
  std::pair<uint64_t, uint64_t> losses();

 private:
  const uint32_t port_;
  const Descriptor socket_;
  std::shared_ptr<void> ring_;
  size_t next_slot_ = 0;
  std::vector<uint8_t> long_frame_;
  std::vector<iovec> unsent_;
  std::vector<mmsghdr> messages_;
  uint64_t not_received_ = 0, not_sent_ = 0;
};

}  // namespace mobius
