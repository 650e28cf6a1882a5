// The list of protocols. Each is declared in its own folder.
#include <stdexcept>

#include "app/protocol.hpp"

namespace mobius::app {

const Protocol& dcerpc_protocol();
const Protocol& dns_protocol();
const Protocol& ftp_protocol();
const Protocol& ftp_data_protocol();
const Protocol& http_protocol();
const Protocol& quic_protocol();
const Protocol& rdp_protocol();
const Protocol& smb_protocol();
const Protocol& smtp_protocol();
const Protocol& ssh_protocol();
const Protocol& tls_protocol();

std::span<const Protocol* const> protocols() {
  static const Protocol* const all[] = {&http_protocol(),   &tls_protocol(), &ssh_protocol(),
                                        &smtp_protocol(),   &ftp_protocol(), &ftp_data_protocol(),
                                        &smb_protocol(),    &rdp_protocol(), &dns_protocol(),
                                        &dcerpc_protocol(), &quic_protocol()};
  return all;
}

namespace {

constexpr ProtocolId kFirstId = 2;

}  // namespace

ProtocolId id_of(const Protocol& protocol) {
  return kFirstId + (std::ranges::find(protocols(), &protocol) - protocols().begin());
}

const Protocol* protocol_of(ProtocolId id) {
  return id < kFirstId ? nullptr : protocols()[id - kFirstId];
}

std::string_view name_of_protocol(ProtocolId id) {
  return id == kUndecided ? "unknown" : id == kUnrecognised ? "failed" : protocol_of(id)->name;
}

ProtocolId protocol_named(std::string_view name) {
  for (ProtocolId id = 0; id < kFirstId + protocols().size(); ++id) {
    if (name_of_protocol(id) == name) return id;
  }
  throw std::invalid_argument("the worker knows no protocol " + std::string(name));
}

}  // namespace mobius::app
