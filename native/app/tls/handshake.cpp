#include "app/tls/handshake.hpp"

#include <ctime>

#include "common/encodings.hpp"

namespace mobius::app::tls {
namespace {

std::string version_name(const Handshake::End& server) {
  const uint16_t version = server.version;
  const uint8_t minor = version;
  if (version == kTls13 && server.hello && server.hello->legacy_version() == kTls13)
    return "TLS 1.3 draft-<16";
  static constexpr const char* kNames[] = {"SSLv3", "TLSv1", "TLS 1.1", "TLS 1.2", "TLS 1.3"};
  if (version >= kSsl3 && version <= kTls13) return kNames[minor];
  if (is_draft(version))
    return "TLS 1.3 draft-" + std::to_string(minor) + (version >> 8 == 0xfb ? "-fb" : "");
  if (!version || version == kSsl2) return version ? "SSLv2" : "UNDETERMINED";
  const uint8_t bytes[] = {static_cast<uint8_t>(version >> 8), minor};
  return "0x" + to_hex(bytes);
}

void write_text(Json& json, std::string_view name, const std::optional<std::string>& text) {
  if (text) json.add(name, *text);
}

void write_date(Json& json, std::string_view name, std::optional<time_t> seconds) {
  tm parts;
  if (!seconds || !gmtime_r(&*seconds, &parts)) return;
  char text[32];
  json.add(name, std::string_view(text, strftime(text, sizeof text, "%FT%T", &parts)));
}

void write_certificate(Json& json, const Certificate& certificate, bool is_extended) {
  write_text(json, "subject", certificate.subject);
  write_text(json, "issuerdn", certificate.issuer);
  if (!is_extended) return;
  write_text(json, "serial", certificate.serial);
  write_text(json, "fingerprint", certificate.fingerprint);
  write_date(json, "notbefore", certificate.not_before);
  write_date(json, "notafter", certificate.not_after);
}

void read_server_name(const Handshake& handshake, Direction direction, Values& values) {
  if (const Hello* hello = handshake.hello(direction))
    values.add_unless_empty(hello->server_name());
}

template <size_t first, size_t count>
void read_random(const Handshake& handshake, Direction direction, Values& values) {
  const Hello* const hello = handshake.hello(direction);
  if (hello && !hello->random().empty()) values.add(hello->random().subspan(first, count));
}

void read_version(const Handshake& handshake, Direction direction, Values& values) {
  if (const uint16_t version = handshake.ends[direction].version)
    values.add_number(is_draft(version) ? kTls13 : version);
}

// 1 and 2 are the client's and the server's hello, and 3 and 4 their key exchanges.
void read_states(const Handshake& handshake, Direction direction, Values& values) {
  if (handshake.ends[direction].version) values.add_number(1 + direction);
  if (handshake.ends[direction].has_exchanged_keys) values.add_number(3 + direction);
}

void read_chain(const Handshake& handshake, Direction direction, Values& values) {
  handshake.ends[direction].for_each_certificate([&](Bytes der) { values.add_unless_empty(der); });
}

void read_chain_length(const Handshake& handshake, Direction direction, Values& values) {
  size_t length = 0;
  handshake.ends[direction].for_each_certificate([&](Bytes) { ++length; });
  if (length) values.add_number(length);
}

template <std::optional<std::string> Certificate::* field>
void read_text(const Handshake& handshake, Direction direction, Values& values) {
  const Certificate* const certificate = handshake.ends[direction].certificate();
  if (certificate && certificate->*field) values.add(*(certificate->*field));
}

template <std::optional<int64_t> Certificate::* field>
void read_date(const Handshake& handshake, Direction direction, Values& values) {
  const Certificate* const certificate = handshake.ends[direction].certificate();
  if (certificate && certificate->*field)
    values.add_number(std::max<int64_t>(*(certificate->*field), 0));
}

void read_validity(const Handshake& handshake, Direction direction, Values& values) {
  const Certificate* const certificate = handshake.ends[direction].certificate();
  if (!certificate || !certificate->not_before || !certificate->not_after) return;
  const int64_t now = handshake.clock_seconds;
  values.add_number(*certificate->not_before <= now && now <= *certificate->not_after);
}

template <auto read>
constexpr auto of_handshake = reader<Handshake, read>;

}  // namespace

const Certificate* Handshake::End::certificate() const {
  if (chain.empty()) return nullptr;
  if (!certificate_) certificate_.emplace(Fields(as_bytes(chain)).counted(3));
  return &*certificate_;
}

size_t Handshake::End::memory() const {
  return (hello ? hello->memory() : 0) + chain.capacity() +
         (certificate_ ? certificate_->memory() : 0);
}

bool Handshake::may_resume() const {
  const Hello *const client = hello(kToServer), *const server = hello(kToClient);
  if (!client) return false;
  return client->extension(kSessionTicket) ||
         (server && !client->session_id().empty() &&
          as_text(client->session_id()) == as_text(server->session_id()));
}

// Suricata logs a handshake that has a certificate, or a reason to show none.
size_t Handshake::record_count() const {
  return !ends[kToClient].chain.empty() || ends[kToClient].version > kTls12 || may_resume();
}

void Handshake::write_record(Json& json, size_t, bool is_extended) const {
  const End& server = ends[kToClient];
  if (const Certificate* certificate = server.certificate()) {
    write_certificate(json, *certificate, is_extended);
  } else if (server.version && server.version <= kTls12 && stage(kToClient) == kComplete &&
             may_resume()) {
    json.add("session_resumed", true);
  }
  if (is_extended) {
    if (hello(kToServer)) json.add_unless_empty("sni", hello(kToServer)->server_name());
    json.add("version", version_name(server));
    for (const End& end : ends) {
      if (end.hello) end.hello->write_ja3(json);
    }
    if (const Certificate* certificate = ends[kToServer].certificate())
      json.add_object("client", [&] { write_certificate(json, *certificate, true); });
  }
  if (protocol_of(earlier_protocol)) json.add("from_proto", name_of_protocol(earlier_protocol));
}

std::vector<Buffer> buffers() {
  constexpr std::array kFromClient{kHelloStages[kToServer], kNever};
  constexpr std::array kFromServer{kNever, kChainStages[kToClient]};
  constexpr uint8_t kHidden = Buffer::kHidden;
  return with_fingerprints<Handshake, 't'>(
      kHelloStages,
      {{"tls.sni", kFromClient, of_handshake<read_server_name>, 0, "tls_sni"},
       {"tls.random", kHelloStages, of_handshake<read_random<0, 32>>},
       {"tls.random_time", kHelloStages, of_handshake<read_random<0, 4>>},
       {"tls.random_bytes", kHelloStages, of_handshake<read_random<4, 28>>},
       {"tls.version", kHelloStages, of_handshake<read_version>, kHidden},
       {"tls.state", kHelloStages, of_handshake<read_states>,
        kHidden | Buffer::kGrows | Buffer::kRepeats},
       {"tls.certs", kChainStages, of_handshake<read_chain>, Buffer::kRepeats},
       {"tls.cert_subject", kChainStages, of_handshake<read_text<&Certificate::subject>>, 0,
        "tls_cert_subject"},
       {"tls.cert_issuer", kChainStages, of_handshake<read_text<&Certificate::issuer>>, 0,
        "tls_cert_issuer"},
       {"tls.cert_serial", kChainStages, of_handshake<read_text<&Certificate::serial>>, 0,
        "tls_cert_serial"},
       {"tls.cert_fingerprint", kChainStages, of_handshake<read_text<&Certificate::fingerprint>>,
        Buffer::kLowerCase, "tls_cert_fingerprint"},
       {"tls.cert_chain_len", kFromServer, of_handshake<read_chain_length>, kHidden},
       {"tls.cert_notbefore", kFromServer, of_handshake<read_date<&Certificate::not_before>>,
        kHidden},
       {"tls.cert_notafter", kFromServer, of_handshake<read_date<&Certificate::not_after>>,
        kHidden},
       {"tls.cert_valid", kFromServer, of_handshake<read_validity>, kHidden}});
}

}  // namespace mobius::app::tls
