// The two formats of capture files.
#pragma once

#include "source/decompressor.hpp"

namespace mobius {

// A packet as its file has it.
struct StoredPacket {
  uint64_t time_ns = 0;
  uint32_t wire_length = 0;
  int link_type = 0;
  Bytes bytes;
};

// The message says what is wrong, and the caller adds where.
struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class CaptureFormat {
 public:
  enum Status { kPacket, kEnd, kCutShort };

  virtual ~CaptureFormat() = default;
  // The packet's bytes last until the next call.
  virtual Status next(StoredPacket& packet) = 0;
  // Of the interfaces so far.
  virtual std::vector<int> link_types() const = 0;
  // Whether it has taken bytes from its input that it has not used yet.
  virtual bool has_read_ahead() const { return false; }
};

// These read up to the first packet.
std::unique_ptr<CaptureFormat> open_pcap(Decompressor& input);
std::unique_ptr<CaptureFormat> open_pcapng(Decompressor& input);

}  // namespace mobius
