// The transaction of QUIC: a packet that an end sends up to and with its hello.
#pragma once

#include "app/tls/hello.hpp"

namespace mobius::app::quic {

enum class Event { kFailedDecrypt };

class OpeningPacket final : public Transaction {
 public:
  OpeningPacket(Direction direction, uint32_t version) : direction_(direction) {
    put_be(version_.data(), version);
  }

  // The hello that this packet completes.
  const tls::Hello& read_hello(Bytes body) { return hello_.emplace(body, direction_); }
  // Finds a client's hello in a packet of Google's versions, if it has one.
  void read_google_hello(Bytes payload);

  const tls::Hello* hello(Direction) const { return hello_ ? &*hello_ : nullptr; }
  size_t memory() const override;
  void write_record(Json& json, size_t index, bool is_extended) const override;
  Direction record_direction() const override { return direction_; }

  static std::vector<Buffer> buffers();

 private:
  struct GoogleHello {
    std::string server_name, user_agent, cyu, cyu_hash;
  };

  Bytes server_name() const;
  template <std::string GoogleHello::* field>
  static void read_google(const Transaction& transaction, Direction, Values& values);

  Direction direction_;
  std::array<uint8_t, 4> version_;
  std::optional<tls::Hello> hello_;
  std::unique_ptr<GoogleHello> google_;
};

}  // namespace mobius::app::quic
