// The transaction of TLS: what the two ends say before they encrypt.
#pragma once

#include "app/tls/certificate.hpp"
#include "app/tls/hello.hpp"

namespace mobius::app::tls {

// A client's first flight ends with its hello, and the part of a server's that is logged ends with
// its certificates.
constexpr Stage kFirstFlight = 2;
constexpr std::array<Stage, 2> kHelloStages{kFirstFlight, 1}, kChainStages{3, kFirstFlight};

enum class Event { kMultipleSniExtensions };

class Handshake final : public Transaction {
 public:
  struct End {
    std::optional<Hello> hello;  // absent for one in the format of SSL 2
    uint16_t version = 0;        // 0 until its hello
    bool has_exchanged_keys = false;
    std::string chain;  // certificates, each behind its length

    void for_each_certificate(auto&& use) const {
      for (Fields fields(as_bytes(chain)); !fields.empty();) use(fields.counted(3));
    }
    // The first of the chain, decoded when it is first asked for. Null if there is none.
    const Certificate* certificate() const;
    size_t memory() const;

   private:
    mutable std::optional<Certificate> certificate_;
  };

  std::array<End, 2> ends;  // by the direction in which each sends
  ProtocolId earlier_protocol = kUndecided;
  int64_t clock_seconds = 0;  // when the server's certificates came

  const Hello* hello(Direction direction) const {
    return ends[direction].hello ? &*ends[direction].hello : nullptr;
  }
  size_t memory() const override { return sizeof *this + ends[0].memory() + ends[1].memory(); }
  size_t record_count() const override;
  void write_record(Json& json, size_t index, bool is_extended) const override;

 private:
  bool may_resume() const;
};

std::vector<Buffer> buffers();

}  // namespace mobius::app::tls
