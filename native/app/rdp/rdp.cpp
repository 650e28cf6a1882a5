// RDP is read only so far as to hand over to TLS, which follows the first packet of each end.
#include "app/fields.hpp"
#include "app/session.hpp"

namespace mobius::app::rdp {
namespace {

constexpr uint16_t kPort = 3389;
// TPKT's header is a version, a zero and a length. X.224's follows it.
constexpr std::string_view kTpktStart{"\3\0", 2};
constexpr size_t kTpktSize = 4, kRequestSize = 11;
constexpr uint8_t kConnectionRequest = 0xe0, kTlsHandshake = 22;

Recognition recognise(const Opening& opening) {
  const std::string_view text = as_text(opening.bytes);
  if (opening.direction != kToServer || !kTpktStart.starts_with(text.substr(0, 2)))
    return Recognition::kNo;
  if (text.size() < kRequestSize) return Recognition::kNeedsMore;
  const size_t length = be16(&opening.bytes[2]);
  if (opening.bytes[5] != kConnectionRequest || length < kRequestSize) return Recognition::kNo;
  if (opening.server_port == kPort) return Recognition::kYes;
  // Other protocols use X.224 too. RDP's request goes on with a cookie or a negotiation.
  if (length < kRequestSize + 4) return Recognition::kNo;
  if (text.size() < kRequestSize + 4) return Recognition::kNeedsMore;
  const std::string_view rest = text.substr(kRequestSize, 4);
  const bool is_rdp = rest == "Cook" || (rest[0] == 1 && rest[2] == 8 && !rest[3]);
  return is_rdp ? Recognition::kYes : Recognition::kNo;
}

class RequestParser final : public Parser {
 public:
  explicit RequestParser(Session& session) : session_(session) {}

  size_t read(Direction direction, Bytes bytes) override {
    const size_t size = bytes.size();
    if (direction != kToServer || is_done_) return size;
    if (!is_after_gap_) {
      if (!fill(header_, kTpktSize, bytes)) return size;
      passed_ += take_front(bytes, be16(&as_bytes(header_)[2]) - kTpktSize - passed_).size();
    }
    if (bytes.empty()) return size;
    is_done_ = true;
    if (bytes[0] != kTlsHandshake || (is_after_gap_ && (bytes.size() < 2 || bytes[1] != 3)))
      return size;
    session_.hand_over();
    return size - bytes.size();
  }
  void skip(Direction direction, uint64_t) override { is_after_gap_ |= direction == kToServer; }
  size_t memory() const override { return sizeof *this; }

 private:
  Session& session_;
  std::string header_;
  size_t passed_ = 0;  // of the request, after its header
  bool is_after_gap_ = false, is_done_ = false;
};

}  // namespace
}  // namespace mobius::app::rdp

namespace mobius::app {

const Protocol& rdp_protocol() {
  static const Protocol protocol{.name = "rdp",
                                 .on_tcp = true,
                                 .recognise = rdp::recognise,
                                 .make_parser = parser_of<rdp::RequestParser>};
  return protocol;
}

}  // namespace mobius::app
