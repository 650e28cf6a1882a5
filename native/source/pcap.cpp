// pcap files, through libpcap.
#include <pcap/pcap.h>
#include <stdio_ext.h>

#include "common/bytes.hpp"
#include "source/capture_format.hpp"

namespace mobius {
namespace {

ssize_t read_input(void* input, char* into, size_t size) {
  return static_cast<Decompressor*>(input)->read(into, size);
}

// Enough for ftell().
int tell_input(void* input, off64_t* offset, int whence) {
  if (*offset || whence != SEEK_CUR) return -1;
  *offset = static_cast<Decompressor*>(input)->given();
  return 0;
}

class Pcap final : public CaptureFormat {
 public:
  explicit Pcap(Decompressor& input) : input_(input) {
    FILE* file = fopencookie(&input, "r", {read_input, {}, tell_input, {}});
    if (!file) throw std::bad_alloc();
    setvbuf(file, buffer_.data(), _IOFBF, buffer_.size());
    __fsetlocking(file, FSETLOCKING_BYCALLER);
    char message[PCAP_ERRBUF_SIZE];
    pcap_.reset(
        pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, message));
    if (!pcap_) {
      fclose(file);
      throw FormatError(message);
    }
    link_type_ = pcap_datalink(pcap_.get());
  }

  Status next(StoredPacket& packet) override {
    pcap_pkthdr* header;
    const uint8_t* bytes;
    const int status = pcap_next_ex(pcap_.get(), &header, &bytes);
    if (status == PCAP_ERROR && !feof(pcap_file(pcap_.get()))) {
      throw FormatError(pcap_geterr(pcap_.get()));
    }
    if (status != 1) return status == PCAP_ERROR ? kCutShort : kEnd;
    // libpcap reads the seconds as signed, which fails in 2038.
    const uint64_t time_ns =
        static_cast<uint32_t>(header->ts.tv_sec) * kSecond + header->ts.tv_usec;
    packet = {time_ns, header->len, link_type_, {bytes, header->caplen}};
    return kPacket;
  }

  std::vector<int> link_types() const override { return {link_type_}; }
  bool has_read_ahead() const override {
    // Less than a frame is likely a part of one, and its rest may be long in coming.
    constexpr uint64_t kUsualFrameBytes = 2048;
    return input_.given() - ftello(pcap_file(pcap_.get())) >= kUsualFrameBytes;
  }

 private:
  Decompressor& input_;
  alignas(Decompressor::kAlignment) std::array<char, 16 << 10> buffer_;
  std::unique_ptr<pcap_t, void (*)(pcap_t*)> pcap_{nullptr, pcap_close};
  int link_type_;
};

}  // namespace

std::unique_ptr<CaptureFormat> open_pcap(Decompressor& input) {
  return std::make_unique<Pcap>(input);
}

}  // namespace mobius
