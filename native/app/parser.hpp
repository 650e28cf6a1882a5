// Turns one flow's bytes into transactions.
#pragma once

#include "app/protocol.hpp"

namespace mobius::app {

// It holds a stated, bounded amount, and its transactions do not depend on how a stream is cut.
class Parser {
 public:
  virtual ~Parser() = default;

  // The next bytes of a stream, or one datagram. Returns how many it took: all of them, unless it
  // has called Session::hand_over() and the rest is of the next protocol.
  virtual size_t read(Direction direction, Bytes bytes) = 0;
  // The stream lacks this many bytes here. Zero is an unknown count, as when a flow whose parser
  // was let go speaks again. The parser goes on from the next place that it can be sure of.
  virtual void skip(Direction direction, uint64_t length) = 0;
  // No more will come in this direction. `is_orderly` says that a FIN ended it. When the session
  // ends, this is called for both, and then all transactions are completed and logged.
  virtual void close(Direction /*direction*/, bool /*is_orderly*/) {}
  // With all that it owns, but for its transactions.
  virtual size_t memory() const = 0;
};

// For a Protocol's `make_parser`.
template <typename Own>
std::unique_ptr<Parser> parser_of(Session& session) {
  return std::make_unique<Own>(session);
}

}  // namespace mobius::app
