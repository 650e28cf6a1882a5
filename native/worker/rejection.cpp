#include "worker/rejection.hpp"

#include "decode/checksum.hpp"
#include "flow/tcp.hpp"

namespace mobius {
namespace {

constexpr size_t kMacBytes = 6, kQuotedPayload = 8;
constexpr uint8_t kHopLimit = 64;

// RFC 1122: no error answers a reset, an error, a later fragment or a packet for many.
bool may_be_answered(const Packet& packet, Bytes frame) {
  const bool v4 = packet.ip_version == 4;
  const bool is_echo = packet.icmp_type == (v4 ? 8 : 128);
  const bool is_for_many = frame[0] & 1 || packet.destination[0] >= (v4 ? 224 : 255);
  return packet.ip_version && !packet.malformed && !packet.is_fragment() && !is_for_many &&
         !(packet.tcp_flags & kRst) && (!packet.is_icmp() || is_echo);
}

std::vector<uint8_t> reset_of(const Packet& segment, bool to_source) {
  std::vector<uint8_t> reset(20);
  const uint32_t end = first_sequence(segment) + length_of(segment) + !!(segment.tcp_flags & kFin);
  const uint32_t expected = segment.tcp_flags & kAck ? segment.acknowledgment : 0;
  put_be(&reset[to_source ? 2 : 0], segment.source_port);
  put_be(&reset[to_source ? 0 : 2], segment.destination_port);
  put_be(&reset[4], to_source ? expected : segment.sequence);
  put_be(&reset[8], to_source ? end : expected);
  put_be<uint16_t>(&reset[12], 0x5000 | kRst | kAck);
  return reset;
}

// "Administratively prohibited".
std::vector<uint8_t> icmp_error_of(const Packet& packet) {
  const size_t rest = packet.transport_header.size() + packet.payload.size();
  const Bytes quoted(packet.ip_header.data(),
                     packet.ip_header.size() + std::min(rest, kQuotedPayload));
  std::vector<uint8_t> error(8 + quoted.size());
  put_be<uint16_t>(&error[0], packet.ip_version == 4 ? 3 << 8 | 10 : 1 << 8 | 1);
  copy_bytes(quoted, &error[8]);
  return error;
}

void put_sum(uint8_t* field, Bytes covered, uint16_t seed = 0) {
  const uint16_t sum = ~add_words(covered, seed);
  std::memcpy(field, &sum, sizeof sum);
}

}  // namespace

std::vector<uint8_t> rejection_of(const Packet& packet, Bytes frame, bool to_source) {
  if (!may_be_answered(packet, frame)) return {};
  const bool v4 = packet.ip_version == 4;
  const uint8_t protocol = packet.is_tcp() ? kTcp : v4 ? kIcmp : kIcmpV6;
  std::vector<uint8_t> body = packet.is_tcp() ? reset_of(packet, to_source) : icmp_error_of(packet);
  const size_t link_bytes = packet.ip_header.data() - frame.data(), ip_bytes = v4 ? 20 : 40;
  std::vector<uint8_t> answer(link_bytes + ip_bytes + body.size());
  uint8_t* const ip = copy_bytes(frame.first(link_bytes), answer.data());
  if (to_source) std::swap_ranges(&answer[0], &answer[kMacBytes], &answer[kMacBytes]);

  const size_t width = v4 ? 4 : 16;
  uint8_t* const addresses = ip + ip_bytes - 2 * width;
  std::copy_n(packet.source.begin(), width, addresses + (to_source ? width : 0));
  std::copy_n(packet.destination.begin(), width, addresses + (to_source ? 0 : width));
  ip[0] = v4 ? 0x45 : 0x60;
  put_be<uint16_t>(ip + (v4 ? 2 : 4), body.size() + (v4 ? ip_bytes : 0));
  ip[v4 ? 8 : 7] = kHopLimit;
  ip[v4 ? 9 : 6] = protocol;
  if (v4) put_sum(ip + 10, {ip, ip_bytes});

  const uint16_t seed = add_words({addresses, 2 * width}, htobe16(protocol) + htobe16(body.size()));
  put_sum(&body[protocol == kTcp ? 16 : 2], body, protocol == kIcmp ? 0 : seed);
  copy_bytes(body, ip + ip_bytes);
  return answer;
}

}  // namespace mobius
