#include "log/spelling.hpp"

#include <chrono>

#include "common/encodings.hpp"

namespace mobius {
namespace {

// IANA's keywords by protocol number, as Suricata 7 prints them.
constexpr std::string_view kProtocols =
    "HOPOPT ICMP IGMP GGP IP-in-IP ST TCP CBT EGP IGP BBN-RCC-MON NVP-II PUP ARGUS EMCON XNET "
    "CHAOS UDP MUX DCN-MEAS HMP PRM XNS-IDP TRUNK-1 TRUNK-2 LEAF-1 LEAF-2 RDP IRTP ISO-TP4 "
    "NETBLT MFE-NSP MERIT-INP DCCP 3PC IDPR XTP DDP IDPR-CMTP TP++ IL IPv6 SDRP IPv6-Route "
    "IPv6-Frag IDRP RSVP GRE DSR BNA ESP AH I-NLSP SwIPe NARP MOBILE TLSP SKIP IPv6-ICMP "
    "IPv6-NoNxt IPv6-Opts Any CFTP Any SAT-EXPAK KRYPTOLAN RVD IPPC Any SAT-MON VISA IPCU CPNX "
    "CPHB WSN PVP BR-SAT-MON SUN-ND WB-MON WB-EXPAK ISO-IP VMTP SECURE-VMTP VINES TTP "
    "NSFNET-IGP DGP TCF EIGRP OSPF Sprite-RPC LARP MTP AX.25 OS MICP SCC-SP ETHERIP ENCAP Any "
    "GMTP IFMP PNNI PIM ARIS SCPS QNX A/N IPComp SNP Compaq-Peer IPX-in-IP VRRP PGM Any L2TP "
    "DDX IATP STP SRP UTI SMP SM PTP IS-IS FIRE CRTP CRUDP SSCOPMCE IPLT SPS PIPE SCTP FC "
    "RSVP-E2E-IGNORE Mobility UDPLite MPLS-in-IP manet HIP Shim6 WESP ROHC Ethernet ";

// The requests and replies that Community ID takes for the two ports of a flow.
constexpr std::array<uint8_t, 3> kIcmpPairs[] = {
    {kIcmp, 8, 0},       {kIcmp, 13, 14},     {kIcmp, 15, 16},     {kIcmp, 10, 9},
    {kIcmp, 17, 18},     {kIcmpV6, 128, 129}, {kIcmpV6, 130, 131}, {kIcmpV6, 133, 134},
    {kIcmpV6, 135, 136}, {kIcmpV6, 139, 140}, {kIcmpV6, 144, 145}};

std::optional<uint16_t> counterpart_of(uint8_t protocol, uint16_t type) {
  for (const auto& [family, request, reply] : kIcmpPairs) {
    if (family == protocol && (type == request || type == reply)) return request + reply - type;
  }
  return {};
}

std::string formatted(const char* format, auto... values) {
  char text[64];
  std::snprintf(text, sizeof text, format, values...);
  return text;
}

}  // namespace

std::string timestamp(uint64_t time_ns) {
  using namespace std::chrono;
  const microseconds since_epoch(time_ns / 1000);
  const auto day = floor<days>(since_epoch);
  const year_month_day date{sys_days(day)};
  const hh_mm_ss time(since_epoch - day);
  // strftime would take a tenth of an event's time.
  std::string text = "0000-00-00T00:00:00.000000+0000";
  const auto put_before = [&](size_t end, unsigned number) {
    for (; number; number /= 10) text[--end] = '0' + number % 10;
  };
  put_before(4, int(date.year()));
  put_before(7, unsigned(date.month()));
  put_before(10, unsigned(date.day()));
  put_before(13, time.hours().count());
  put_before(16, time.minutes().count());
  put_before(19, time.seconds().count());
  put_before(26, time.subseconds().count());
  return text;
}

std::string protocol_name(uint8_t protocol) {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> split(1);
    for (const char letter : kProtocols)
      letter == ' ' ? split.push_back("") : split.back().push_back(letter);
    split.pop_back();
    while (split.size() <= UINT8_MAX) split.push_back(std::to_string(split.size()));
    return split;
  }();
  return names[protocol];
}

std::string full_address(const Address& address, int ip_version) {
  std::string text;
  for (size_t at = 0; at < (ip_version == 4 ? 4 : 8); ++at) {
    if (at) text += ip_version == 4 ? '.' : ':';
    text +=
        ip_version == 4 ? std::to_string(address[at]) : to_hex(Bytes(address).subspan(2 * at, 2));
  }
  return text;
}

std::string community_id(const Endpoints& ends) {
  std::pair first(ends.source, ends.ports[0]), second(ends.destination, ends.ports[1]);
  const auto counterpart = counterpart_of(ends.protocol, first.second);
  if (counterpart) second.second = *counterpart;
  if ((counterpart || !ends.is_icmp) && second < first) std::swap(first, second);

  const size_t size = ends.ip_version == 4 ? 4 : 16;
  std::array<uint8_t, 2 + 2 * sizeof(Address) + 6> data{};  // the seed is 0
  uint8_t* at = copy_bytes(Bytes(second.first).first(size),
                           copy_bytes(Bytes(first.first).first(size), &data[2]));
  at[0] = ends.protocol;
  put_be(at + 2, first.second);
  put_be(at + 4, second.second);
  return "1:" + to_base64(as_bytes(digest(Hash::kSha1, {data.data(), at + 6})));
}

void append_printable(std::string& line, std::string_view text) {
  for (size_t at = 0; at < text.size(); ++at) {
    const uint8_t byte = text[at];
    const std::string_view rest = text.substr(at);
    if (byte >= ' ' && byte < 0x7F) {
      line += byte;
    } else if (byte < 0x80) {
      line += byte == '\t'   ? "\\t"
              : byte == '\n' ? "\\n"
              : byte == '\r' ? "\\r"
                             : formatted("\\x%02x", byte);
    } else if (byte == 0xC2 && rest.size() > 1 && uint8_t(rest[1]) < 0xA0) {
      line += formatted("\\x%02x", uint8_t(text[++at]));
    } else if (byte == 0xE2 && rest.size() > 2 && uint8_t(rest[1]) <= 0x81) {
      // Among the punctuation are line separators, and marks that turn the text round.
      const unsigned code = 0x2000 | (rest[1] & 0x3F) << 6 | (rest[2] & 0x3F);
      const bool is_hidden =
          code < 0x2010 || (code >= 0x2028 && code < 0x2030) || (code >= 0x205F && code < 0x2070);
      line += is_hidden ? formatted("\\u%04x", code) : std::string(rest.substr(0, 3));
      at += 2;
    } else {
      line += byte;
    }
  }
}

}  // namespace mobius
