// Writes the frames of reports to a pcap file.
#pragma once

#include <pcap/pcap.h>

#include <memory>

#include "common/descriptor.hpp"
#include "common/report.hpp"

namespace mobius {

class CaptureWriter {
 public:
  static constexpr uint64_t kFileHeaderBytes = sizeof(pcap_file_header);
  // In the file, with its header.
  static uint64_t size_of(Bytes frame);

  // Replaces a file that is there.
  explicit CaptureWriter(const std::string& path);
  CaptureWriter(const std::string& path, Descriptor file);

  // Whether the report would keep the file within that size, or be its first.
  bool has_room(const Report& report, uint64_t size_limit) const;
  void write(const Report& report) {
    write(report.frame, report.wire_length, report.packet.time_ns);
  }
  void write(Bytes frame, uint32_t wire_length, uint64_t time_ns);
  void flush();

 private:
  std::string path_;
  std::unique_ptr<pcap_dumper_t, void (*)(pcap_dumper_t*)> dumper_{nullptr, pcap_dump_close};
  uint64_t size_ = kFileHeaderBytes;
};

}  // namespace mobius
