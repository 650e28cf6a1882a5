#include "source/capture_file.hpp"

#include "source/link_types.hpp"

namespace mobius {

CaptureFile::CaptureFile(const std::string& path, const std::atomic<bool>& stopping)
    : input_(path, stopping) {
  try {
    const Bytes first = input_.peek();
    if (first.empty()) throw FormatError("it is empty");
    is_pcapng_ = first[0] == '\n';
    format_ = is_pcapng_ ? open_pcapng(input_) : open_pcap(input_);
  } catch (const FormatError& error) {
    throw NotACapture(name(), "not a pcap or pcapng capture: " + cause(error.what()));
  }
  if (!is_pcapng_) require_known_link();
}

std::string CaptureFile::cause(const std::string& from_format) const {
  return input_.damage().empty() ? from_format : input_.damage();
}

// Beside an interface that can be read, the frames of one that cannot are counted as lost.
void CaptureFile::require_known_link() const {
  const std::vector<int> types = format_->link_types();
  const auto is_known = [](int type) { return type == kLinkEthernet || reader_of(type); };
  if (types.empty() || std::ranges::any_of(types, is_known)) return;
  throw FileError(name(), "link type " + link_name(types[0]) + " is not supported");
}

bool CaptureFile::advance() {
  try {
    if (const auto status = format_->next(packet_); status != CaptureFormat::kPacket) {
      if (!input_.damage().empty()) throw FormatError("");
      cut_short_ = status == CaptureFormat::kCutShort || input_.cut_short();
      return false;
    }
  } catch (const FormatError& error) {
    throw FileError(
        name(), "cannot read past packet " + std::to_string(packets_) + ": " + cause(error.what()));
  }
  if (!packets_++ && is_pcapng_) require_known_link();
  const uint32_t length = packet_.bytes.size();
  frame_ = {packet_.time_ns, std::max(packet_.wire_length, length), {}, packet_.bytes};
  if (packet_.link_type != kLinkEthernet) replace_link_header();
  return true;
}

void CaptureFile::replace_link_header() {
  const LinkReader skip = reader_of(packet_.link_type);
  uint16_t ether_type = skip ? 0 : kEtherUnknown;
  const size_t removed = skip ? skip(frame_.bytes, ether_type) : 0;
  put_be(&made_header_[12], ether_type);
  frame_.made_header = made_header_;
  frame_.bytes = frame_.bytes.subspan(removed);
  frame_.wire_length += kEthernetBytes - removed;
}

}  // namespace mobius
