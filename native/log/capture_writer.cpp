#include "log/capture_writer.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace mobius {
namespace {

constexpr size_t kSnapLength = 262144, kPacketHeaderBytes = 16;

uint32_t stored_length(Bytes frame) { return std::min(frame.size(), kSnapLength); }

Descriptor replace(const std::string& path) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kFileMode), path);
  struct stat status;
  if (!fstat(file, &status) && S_ISREG(status.st_mode)) fchmod(file, status.st_mode & kFileMode);
  return file;
}

}  // namespace

uint64_t CaptureWriter::size_of(Bytes frame) { return kPacketHeaderBytes + stored_length(frame); }

CaptureWriter::CaptureWriter(const std::string& path) : CaptureWriter(path, replace(path)) {}

CaptureWriter::CaptureWriter(const std::string& path, Descriptor file) : path_(path) {
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> format(
      pcap_open_dead_with_tstamp_precision(DLT_EN10MB, kSnapLength, PCAP_TSTAMP_PRECISION_NANO),
      pcap_close);
  FILE* const stream = format ? fdopen(file, "w") : nullptr;
  if (!stream) throw std::bad_alloc();
  file.release();
  dumper_.reset(pcap_dump_fopen(format.get(), stream));
  if (!dumper_) throw FileError(path_);
}

bool CaptureWriter::has_room(const Report& report, uint64_t size_limit) const {
  return size_ == kFileHeaderBytes || size_ + size_of(report.frame) <= size_limit;
}

void CaptureWriter::write(Bytes frame, uint32_t wire_length, uint64_t time_ns) {
  pcap_pkthdr header{{}, stored_length(frame), wire_length};
  header.ts.tv_sec = time_ns / kSecond;
  header.ts.tv_usec = time_ns % kSecond;
  pcap_dump(reinterpret_cast<u_char*>(dumper_.get()), &header, frame.data());
  if (ferror(pcap_dump_file(dumper_.get()))) throw FileError(path_);
  size_ += size_of(frame);
}

void CaptureWriter::flush() {
  if (pcap_dump_flush(dumper_.get())) throw FileError(path_);
}

}  // namespace mobius
