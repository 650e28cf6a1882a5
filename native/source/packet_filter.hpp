// A BPF filter on Ethernet frames, in tcpdump's syntax.
#pragma once

#include <pcap/pcap.h>

#include <memory>

#include "common/batch.hpp"
#include "common/error.hpp"

namespace mobius {

class PacketFilter {
 public:
  explicit PacketFilter(const std::string& expression) {
    const std::unique_ptr<pcap_t, void (*)(pcap_t*)> link(pcap_open_dead(DLT_EN10MB, kLongestFrame),
                                                          pcap_close);
    if (!link) throw std::bad_alloc();
    if (pcap_compile(link.get(), &program_, expression.c_str(), true, PCAP_NETMASK_UNKNOWN)) {
      throw FileError("the filter", pcap_geterr(link.get()));
    }
  }
  PacketFilter(const PacketFilter&) = delete;
  ~PacketFilter() { pcap_freecode(&program_); }

  bool accepts(Bytes frame, uint32_t wire_length) const {
    const pcap_pkthdr header{{}, static_cast<uint32_t>(frame.size()), wire_length};
    return pcap_offline_filter(&program_, &header, frame.data());
  }

 private:
  bpf_program program_;
};

}  // namespace mobius
