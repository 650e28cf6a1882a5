#include "app/quic/opening_packet.hpp"

#include <charconv>

#include "app/quic/packet.hpp"
#include "common/encodings.hpp"

namespace mobius::app::quic {
namespace {

std::string short_hex(uint32_t number) {
  char digits[8];
  return {digits, std::to_chars(digits, digits + sizeof digits, number, 16).ptr};
}

// These three spell as Suricata does.

std::string version_name(Bytes version) {
  const uint32_t number = be32(version.data());
  if (is_google_version(number)) return std::string(as_text(version));
  return number == kVersion2 ? "v2" : short_hex(number);
}

std::string tls_version_name(uint16_t version) {
  static constexpr std::pair<uint16_t, const char*> kNames[] = {
      {0x0304, "Tls13"}, {0x0303, "Tls12"},  {0x0302, "Tls11"}, {0x0301, "Tls10"},
      {0x0300, "Ssl30"}, {0xfefd, "DTls12"}, {0xfeff, "DTls10"}};
  for (const auto& [number, name] : kNames) {
    if (number == version) return name;
  }
  if (version >= 0x7f12 && version <= 0x7f17) return "Tls13Draft" + std::to_string(version & 0xff);
  return "TlsVersion(" + std::to_string(version) + " / 0x" + short_hex(version) + ')';
}

std::string_view extension_name(uint16_t type) {
  static constexpr std::string_view kNames[] = {"server_name",
                                                "max_fragment_length",
                                                "client_certificate_url",
                                                "trusted_ca_keys",
                                                "truncated_hmac",
                                                "status_request",
                                                "user_mapping",
                                                "client_authz",
                                                "server_authz",
                                                "cert_type",
                                                "supported_groups",
                                                "ec_point_formats",
                                                "srp",
                                                "signature_algorithms",
                                                "use_srtp",
                                                "heartbeat",
                                                "alpn",
                                                "status_request_v2",
                                                "signed_certificate_timestamp",
                                                "client_certificate_type",
                                                "server_certificate_type",
                                                "padding",
                                                "encrypt_then_mac",
                                                "extended_master_secret",
                                                "token_binding",
                                                "cached_info",
                                                "tls_lts",
                                                "compress_certificate",
                                                "record_size_limit",
                                                "pwd_protect",
                                                "pwd_clear",
                                                "password_salt",
                                                "ticket_pinning",
                                                "tls_cert_with_extern_psk",
                                                "delegated_credentials",
                                                "session_ticket",
                                                "tlmsp",
                                                "tlmsp_proxying",
                                                "tlmsp_delegate",
                                                "supported_ekt_ciphers",
                                                "",
                                                "pre_shared_key",
                                                "early_data",
                                                "supported_versions",
                                                "cookie",
                                                "psk_key_exchange_modes",
                                                "",
                                                "certificate_authorities",
                                                "oid_filters",
                                                "post_handshake_auth",
                                                "signature_algorithms_cert",
                                                "key_share",
                                                "transparency_info",
                                                "connection_id_deprecated",
                                                "connection_id",
                                                "external_id_hash",
                                                "external_session_id",
                                                "quic_transport_parameters",
                                                "ticket_request",
                                                "dnssec_chain"};
  if (type < std::size(kNames)) return kNames[type];
  return type == 13172 ? "next_protocol_negotiation" : type == 65281 ? "renegotiation_info" : "";
}

std::vector<std::string> values_in(uint16_t type, Bytes data, Direction direction) {
  std::vector<std::string> values;
  if (type == tls::kServerName || type == tls::kAlpn) {
    for (Fields names(Fields(data).counted(2)); !names.empty();) {
      if (type == tls::kServerName) names.take(1);
      values.emplace_back(as_text(names.counted(type == tls::kServerName ? 2 : 1)));
    }
  } else if (type == tls::kSignatureAlgorithms) {
    tls::for_each_number(Fields(data).counted(2),
                         [&](uint16_t number) { values.push_back(std::to_string(number)); });
  } else if (type == tls::kSupportedVersions) {
    tls::for_each_number(direction == kToServer ? Fields(data).counted(1) : data,
                         [&](uint16_t number) { values.push_back(tls_version_name(number)); });
  }
  return values;
}

}  // namespace

// The hello is a count, then tags with the ends of their values, then the values.
void OpeningPacket::read_google_hello(Bytes payload) {
  constexpr size_t kTagSize = 4, kEntrySize = 8, kMostTags = 128, kLatestStart = 64;
  const size_t start = as_text(payload).substr(0, kLatestStart).find("CHLO");
  if (start == std::string_view::npos) return;
  Fields fields(payload.subspan(start + kTagSize));
  const size_t count = __builtin_bswap16(fields.number(2));
  fields.take(2);
  Fields index(fields.take(count * kEntrySize));
  if (index.empty() || count > kMostTags) return;
  google_ = std::make_unique<GoogleHello>();
  google_->cyu = as_text(version_).substr(2);
  for (uint32_t begin = 0; !index.empty();) {
    std::string_view tag = as_text(index.take(kTagSize));
    tag = tag.substr(0, tag.find('\0'));
    const uint32_t end = __builtin_bswap32(index.number(4));
    const std::string_view value = as_text(fields.take(end - std::exchange(begin, end)));
    if (tag == "SNI") google_->server_name = value;
    if (tag == "UAID") google_->user_agent = value;
    google_->cyu.append(1, google_->cyu.size() == 2 ? ',' : '-') += tag;
  }
  google_->cyu_hash = to_hex(as_bytes(digest(Hash::kMd5, as_bytes(google_->cyu))));
}

Bytes OpeningPacket::server_name() const {
  return google_ ? as_bytes(google_->server_name) : hello_ ? hello_->server_name() : Bytes();
}

size_t OpeningPacket::memory() const {
  if (!google_) return sizeof *this + (hello_ ? hello_->memory() : 0);
  return sizeof *this + sizeof *google_ + google_->server_name.capacity() +
         google_->user_agent.capacity() + google_->cyu.capacity() + google_->cyu_hash.capacity();
}

void OpeningPacket::write_record(Json& json, size_t, bool) const {
  json.add("version", version_name(version_));
  json.add_unless_empty("sni", server_name());
  if (google_) {
    json.add_unless_empty("ua", google_->user_agent);
    json.add_array("cyu", [&] {
      json.object([&] {
        json.add("hash", google_->cyu_hash);
        json.add("string", google_->cyu);
      });
    });
  }
  if (!hello_) return;
  hello_->write_ja3(json);
  if (!hello_->has_extensions()) return;
  json.add_array("extensions", [&] {
    hello_->for_each_extension([&](uint16_t type, Bytes data) {
      json.object([&] {
        json.add_unless_empty("name", extension_name(type));
        json.add("type", type);
        json.add_unless_empty("values", values_in(type, data, direction_));
      });
    });
  });
}

template <std::string OpeningPacket::GoogleHello::* field>
void OpeningPacket::read_google(const Transaction& transaction, Direction, Values& values) {
  if (const auto& google = static_cast<const OpeningPacket&>(transaction).google_)
    values.add_unless_empty((*google).*field);
}

std::vector<Buffer> OpeningPacket::buffers() {
  constexpr std::array kBoth{kComplete, kComplete}, kFromClient{kComplete, kNever};
  const auto read_version = [](const Transaction& own, Direction, Values& values) {
    values.add(Bytes(static_cast<const OpeningPacket&>(own).version_));
  };
  const auto read_name = [](const Transaction& own, Direction, Values& values) {
    values.add_unless_empty(static_cast<const OpeningPacket&>(own).server_name());
  };
  return tls::with_fingerprints<OpeningPacket, 'q'>(
      kBoth,
      {{"quic.version", kBoth, read_version, Buffer::kCommon},
       {"quic.sni", kFromClient, read_name},
       {"quic.ua", kFromClient, read_google<&GoogleHello::user_agent>},
       {"quic.cyu.hash", kFromClient, read_google<&GoogleHello::cyu_hash>, Buffer::kLowerCase},
       {"quic.cyu.string", kFromClient, read_google<&GoogleHello::cyu>}});
}

}  // namespace mobius::app::quic
