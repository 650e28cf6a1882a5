#include "app/quic/crypto_stream.hpp"

#include "app/quic/packet.hpp"
#include "app/tls/hello.hpp"

namespace mobius::app::quic {
namespace {

// All that an Initial packet may hold.
enum Frame { kPadding, kPing, kAck, kAckWithEcn, kCrypto = 6, kConnectionClose = 0x1c };

void pass_numbers(Fields& fields, uint64_t count) {
  for (; count && !fields.is_short(); --count) take_number(fields);
}

}  // namespace

void CryptoStream::add_frames(Bytes frames, Session& session) {
  for (Fields fields(frames); !fields.empty();) {
    const size_t left = fields.rest().size();
    switch (const uint64_t type = take_number(fields)) {
      case kPadding:
        fields.take_up_to(as_text(fields.rest()).find_first_not_of('\0'));
        break;
      case kPing:
        break;
      case kAck:
      case kAckWithEcn:
        pass_numbers(fields, 2);
        pass_numbers(fields, 1 + 2 * take_number(fields) + (type == kAckWithEcn ? 3 : 0));
        break;
      case kCrypto: {
        const uint64_t offset = take_number(fields);
        add(offset, fields.take(take_number(fields)), session);
        break;
      }
      case kConnectionClose:
        pass_numbers(fields, 2);
        fields.take(take_number(fields));
        break;
      default:
        return session.lose(Loss::kUnparsed, left);
    }
    if (fields.is_short()) session.lose(Loss::kUnparsed, left);
  }
}

void CryptoStream::add(uint64_t offset, Bytes bytes, Session& session) {
  const Bytes kept = take_front(bytes, kLongestHello - std::min<uint64_t>(offset, kLongestHello));
  if (!bytes.empty()) session.lose(Loss::kParserLimit, bytes.size());
  if (kept.empty()) return;
  const size_t end = offset + kept.size();
  if (end > bytes_.size()) {
    bytes_.resize(end);
    is_there_.resize(end);
  }
  // Free of branches, so that it is vectorised.
  char* const to = bytes_.data() + offset;
  const char* const had = is_there_.data() + offset;
  for (size_t at = 0; at < kept.size(); ++at) to[at] |= kept[at] & ~had[at];
  std::fill_n(is_there_.begin() + offset, kept.size(), ~0);
  unbroken_ = std::min(is_there_.find('\0', unbroken_), is_there_.size());
}

std::optional<Bytes> CryptoStream::message() const {
  if (unbroken_ < tls::kMessageHeaderSize) return {};
  const size_t size =
      std::min(tls::kMessageHeaderSize + tls::body_size(as_bytes(bytes_)), kLongestHello);
  return unbroken_ < size ? std::nullopt : std::optional(as_bytes(bytes_).first(size));
}

}  // namespace mobius::app::quic
