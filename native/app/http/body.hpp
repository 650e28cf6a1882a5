// Takes a message's body, once it is out of its chunks, to the files that rules read.
#pragma once

#include "app/http/codings.hpp"
#include "app/http/multipart.hpp"
#include "app/http/transaction.hpp"

namespace mobius::app::http {

class Body {
 public:
  Body(Exchange& exchange, Direction direction, Session& session);

  void add(Bytes bytes);
  void skip(uint64_t length);
  void finish(bool is_whole);
  size_t memory() const;

 private:
  using Result = Decompressor::Result;

  void add_codings(std::string_view list);
  Decompressor::Sink sink_after(size_t layer);
  Result store(Bytes bytes);
  void stop_unless_ok(Result result);
  File& file() { return multipart_ ? *exchange_.form : exchange_.files[direction_].back(); }

  Exchange& exchange_;
  const Direction direction_;
  Session& session_;
  std::vector<std::unique_ptr<Decompressor>> layers_;  // the outermost first
  std::unique_ptr<Multipart> multipart_;
  uint64_t received_ = 0, decoded_ = 0;
  std::optional<Loss> stopped_;  // why the rest is not read
  bool has_gap_ = false;
};

}  // namespace mobius::app::http
