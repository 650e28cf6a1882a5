// One pcap or pcapng file, compressed or not, read as Ethernet frames.
#pragma once

#include "decode/packet.hpp"
#include "source/capture_format.hpp"

namespace mobius {

struct NotACapture : FileError {
  using FileError::FileError;
};

struct CapturedFrame {
  uint64_t time_ns = 0;
  uint32_t wire_length = 0;
  Bytes made_header;  // stands in for the link header of a capture that is not of Ethernet
  Bytes bytes;
};

class CaptureFile {
 public:
  // "-" is standard input.
  CaptureFile(const std::string& path, const std::atomic<bool>& stopping);

  // Moves to the next frame. False at the end, also if that comes in mid-packet.
  bool advance();
  const CapturedFrame& frame() const { return frame_; }
  // Whether the next frame is likely still to be written to the pipe after that time.
  bool would_wait(int milliseconds) const {
    return input_.is_pipe() && !format_->has_read_ahead() && input_.would_wait(milliseconds);
  }

  const std::string& name() const { return input_.name(); }
  bool is_pipe() const { return input_.is_pipe(); }
  uint64_t packets() const { return packets_; }
  bool cut_short() const { return cut_short_; }
  // How much of the file, as it is stored, has been read.
  uint64_t position() const { return input_.taken(); }

 private:
  std::string cause(const std::string& from_format) const;
  void require_known_link() const;
  void replace_link_header();

  Decompressor input_;
  std::unique_ptr<CaptureFormat> format_;
  StoredPacket packet_;
  std::array<uint8_t, kEthernetBytes> made_header_{};
  CapturedFrame frame_;
  uint64_t packets_ = 0;
  bool is_pcapng_ = false, cut_short_ = false;
};

}  // namespace mobius
