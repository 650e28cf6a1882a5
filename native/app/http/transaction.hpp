// A request and its response.
#pragma once

#include "app/file.hpp"
#include "app/http/head.hpp"
#include "app/http/uri.hpp"

namespace mobius::app::http {

constexpr Stage kLineRead = 1, kHeadRead = 2;

// As app-layer-event names them.
MOBIUS_ENUM(Anomaly, kInvalidTransferEncodingValueInRequest, kInvalidContentLengthFieldInRequest,
            kInvalidContentLengthFieldInResponse, kUnableToMatchResponseToRequest,
            kGzipDecompressionFailed, kCompressionBomb, kRequestFieldTooLong, kResponseFieldTooLong)

class Exchange final : public FileCarrier {
 public:
  std::array<Head, 2> heads;
  std::unique_ptr<File> form;    // a multipart body as a whole; `files` has its parts
  uint64_t response_length = 0;  // of the body on the wire

  std::string_view method() const { return heads[kToServer].word(0); }
  std::string_view status() const { return heads[kToClient].word(1); }
  // 0 if it is not a number.
  int status_number() const;
  Target target() const { return {heads[kToServer].word(1), method() == "CONNECT"}; }
  // The target's, or else the Host field's.
  std::optional<HostAndPort> host() const;

  size_t memory() const override {
    return sizeof *this + FileCarrier::memory() + heads[0].memory() + heads[1].memory() +
           (form ? form->memory() : 0);
  }
  void on_inspected(Direction direction) override {
    FileCarrier::on_inspected(direction);
    if (stage(kToServer) == kComplete && direction == kToServer) form.reset();
  }
  void write_record(Json& json, size_t index, bool is_extended) const override;
};

}  // namespace mobius::app::http
