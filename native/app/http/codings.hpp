// Undoes the compression of a body as it arrives.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/bytes.hpp"

namespace mobius::app::http {

// One layer. Senders mislabel bodies, so bytes that do not begin as the coding says pass unchanged.
class Decompressor {
 public:
  enum class Coding { kZlib, kBrotli };
  enum class Result { kOk, kUnwanted, kDamaged, kTooLarge };
  using Sink = std::function<Result(Bytes)>;

  explicit Decompressor(Coding coding);
  ~Decompressor();

  // Stops at the first result of `sink` that is not kOk.
  Result add(Bytes bytes, const Sink& sink);
  Result finish(bool is_whole, const Sink& sink);
  size_t memory() const;

  class Codec;

 private:
  Result start(bool must_end, const Sink& sink);

  const Coding coding_;
  std::string opening_;           // waits until it is known what these bytes are
  std::unique_ptr<Codec> codec_;  // null if they are plain
  bool has_started_ = false;
};

}  // namespace mobius::app::http
