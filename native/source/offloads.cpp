#include "source/offloads.hpp"

#include "decode/checksum.hpp"

namespace mobius {
namespace {

constexpr uint8_t kNeedsChecksum = 1, kWithEcn = 0x80, kUdpSegments = 5;
constexpr uint8_t kWindowReduced = 0x80;
constexpr size_t kUdpChecksum = 6, kSctpChecksum = 8, kTcpChecksum = 16;

using Frame = std::span<uint8_t>;

// A header with a length in it. An IP header is followed by the UDP or TCP header that it carries.
struct Layer {
  size_t at;
  uint8_t ip_version, protocol;
};

void put_checksum(Frame covered, size_t field) {
  uint16_t sum = ~add_words(covered);
  if (!sum && field == kUdpChecksum) sum = 0xFFFF;
  std::memcpy(&covered[field], &sum, sizeof sum);
}

void put_crc32c(Frame sctp) {
  uint32_t crc = ~0u;
  for (const uint8_t byte : sctp) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
  }
  crc = htole32(~crc);
  std::memcpy(&sctp[kSctpChecksum], &crc, sizeof crc);
}

// The kernel names only the innermost transport header. The IP headers before it, of any tunnel,
// are those whose length reaches the frame's end; past 64 KiB, the outermost has a length of 0.
std::vector<Layer> layers_of(Bytes frame, size_t network_offset, size_t transport_offset) {
  std::vector<Layer> layers;
  for (size_t at = network_offset; at + 20 <= transport_offset;) {
    const uint8_t version = frame[at] >> 4;
    const size_t size = version == 4 ? (frame[at] & 0x0F) * 4 : 40;
    const size_t stated = be16(&frame[at + (version == 4 ? 2 : 4)]);
    const bool reaches_end = stated + (version == 4 ? 0 : 40) == frame.size() - at;
    if ((version != 4 && version != 6) || size < 20 || at + size > transport_offset ||
        !(reaches_end || (!stated && at == network_offset))) {
      at += 2;
      continue;
    }
    layers.push_back({at, version, 0});
    const bool carries_udp = frame[at + (version == 4 ? 9 : 6)] == kUdp;
    at += size;
    if (carries_udp && at + 8 <= transport_offset) layers.push_back({at, 0, kUdp});
  }
  return layers;
}

// From the inside out, as a tunnel's checksum covers all that it carries.
void mend_headers(Frame segment, std::span<const Layer> layers, uint16_t index) {
  for (size_t depth = layers.size(); depth--;) {
    const auto [at, ip_version, protocol] = layers[depth];
    const Frame rest = segment.subspan(at);
    if (ip_version == 6) {
      put_be<uint16_t>(&rest[4], rest.size() - 40);
    } else if (ip_version == 4) {
      put_be<uint16_t>(&rest[2], rest.size());
      put_be<uint16_t>(&rest[4], be16(&rest[4]) + index);
      put_be<uint16_t>(&rest[10], 0);
      put_checksum(rest.first((rest[0] & 0x0F) * 4), 10);
    } else {
      const size_t field = protocol == kUdp ? kUdpChecksum : kTcpChecksum;
      if (protocol == kUdp) put_be<uint16_t>(&rest[4], rest.size());
      if (depth + 1 < layers.size() && !be16(&rest[field])) continue;  // a tunnel may have none
      const Layer& ip = layers[depth - 1];
      const Bytes addresses =
          ip.ip_version == 4 ? segment.subspan(ip.at + 12, 8) : segment.subspan(ip.at + 8, 32);
      const uint16_t seed = add_words(addresses, htobe16(protocol) + htobe16(rest.size()));
      std::memcpy(&rest[field], &seed, sizeof seed);
      put_checksum(rest, field);
    }
  }
}

// False if its headers are not as the kernel says.
bool cut_segments(const Offloads& offloads, Bytes frame, size_t network_offset,
                  const std::function<void(Bytes)>& emit) {
  const bool is_tcp = (offloads.segmentation & ~kWithEcn) != kUdpSegments;
  const size_t start = offloads.checksum_start;
  if (start + (is_tcp ? 20 : 8) > frame.size()) return false;
  const size_t headers = start + (is_tcp ? std::max(20, (frame[start + 12] >> 4) * 4) : 8);
  std::vector<Layer> layers = layers_of(frame, network_offset, start);
  if (headers >= frame.size() || layers.empty() || !layers.back().ip_version) return false;
  layers.push_back({start, 0, is_tcp ? kTcp : kUdp});

  std::vector<uint8_t> segment;
  for (size_t at = headers, index = 0; at < frame.size(); at += offloads.segment_size, ++index) {
    const size_t size = std::min<size_t>(offloads.segment_size, frame.size() - at);
    segment.resize(headers + size);
    copy_bytes(frame.subspan(at, size), copy_bytes(frame.first(headers), segment.data()));
    if (is_tcp) {
      put_be<uint32_t>(&segment[start + 4], be32(&frame[start + 4]) + at - headers);
      if (index) segment[start + 13] &= ~kWindowReduced;
      if (at + size < frame.size()) segment[start + 13] &= ~(kFin | kPsh);
    }
    mend_headers(segment, layers, index);
    emit(segment);
  }
  return true;
}

}  // namespace

void undo_offloads(const Offloads& offloads, Frame frame, size_t network_offset,
                   const std::function<void(Bytes)>& emit) {
  const size_t start = offloads.checksum_start, field = offloads.checksum_offset;
  const size_t field_end = start + field + (field == kSctpChecksum ? 4 : 2);
  if (offloads.flags & kNeedsChecksum && field_end <= frame.size()) {
    const bool is_segmented = offloads.segmentation && offloads.segment_size;
    if (is_segmented && cut_segments(offloads, frame, network_offset, emit)) return;
    const Frame covered = frame.subspan(start);
    field == kSctpChecksum ? put_crc32c(covered) : put_checksum(covered, field);
  }
  emit(frame);
}

}  // namespace mobius
