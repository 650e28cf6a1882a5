// What rules and logs read of an X.509 certificate, spelled as Suricata spells it.
#pragma once

#include <optional>
#include <string>

#include "common/bytes.hpp"

namespace mobius::app::tls {

// What cannot be decoded is absent.
struct Certificate {
  explicit Certificate(Bytes der);
  size_t memory() const;

  std::optional<std::string> subject, issuer, serial, fingerprint;
  std::optional<int64_t> not_before, not_after;  // in seconds since 1970
};

}  // namespace mobius::app::tls
