// Puts together the hello that one end's Initial packets carry, in whatever order they come.
#pragma once

#include "app/fields.hpp"
#include "app/session.hpp"

namespace mobius::app::quic {

class CryptoStream {
 public:
  static constexpr size_t kLongestHello = 16 << 10;

  // Takes the CRYPTO frames among a packet's frames. Where two overlap, the first stands.
  void add_frames(Bytes frames, Session& session);
  // The first message with its header, once it is all there or has reached the limit.
  std::optional<Bytes> message() const;

  void clear() {
    release(bytes_);
    release(is_there_);
    unbroken_ = 0;
  }

  size_t size() const { return bytes_.size(); }
  size_t memory() const { return bytes_.capacity() + is_there_.capacity(); }

 private:
  void add(uint64_t offset, Bytes bytes, Session& session);

  std::string bytes_, is_there_;  // the second has a byte for each of the first
  size_t unbroken_ = 0;
};

}  // namespace mobius::app::quic
