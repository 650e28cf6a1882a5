#include "app/session.hpp"

#include "app/proxy_header.hpp"

namespace mobius::app {
namespace {

// How much of each side waits for recognition.
constexpr size_t kLongestOpening = 4096;
// Where a flow's start was not seen, this many datagrams or segments are tried as a message's
// start.
constexpr uint8_t kMostDatagramTries = 4, kMostSegmentTries = 200;
// It is searched anew at each segment, so its tail is searched only now and then.
constexpr size_t kAlwaysSearched = 512, kSearchStep = 64;

}  // namespace

void Session::read(int sender, int64_t offset, Bytes bytes) {
  if (std::exchange(is_new_, false)) {
    // It speaks again after its parser was let go.
    const Protocol* const known = protocol_of(flow_.protocols.current);
    if (known && known->make_parser) {
      parser_ = known->make_parser(*this);
      for (const Direction direction : kDirections) parser_->skip(direction, 0);
    } else if (!is_datagrams() && flow_.protocols.current == kUndecided) {
      if (auto announced = environment_.announcements.take(flow_.key, clock_ns()))
        adopt(*announced->protocol, announced->make_parser(*this));
    }
  }
  if (parser_) return parse(sender, offset, bytes);
  if (flow_.protocols.current != kUndecided) return;
  if (!is_datagrams()) return wait_for_recognition(sender, offset, bytes);
  if (recognise(sender, bytes) == Recognition::kYes) return parse(sender, offset, bytes);
  if (++flow_.protocols.tries == kMostDatagramTries) give_up();
}

void Session::wait_for_recognition(int sender, int64_t offset, Bytes bytes) {
  // Most first segments say enough, and need no copy.
  if (!openings_ && proxy_header_length(bytes) == 0 &&
      recognise(sender, bytes.first(std::min(bytes.size(), kLongestOpening))) == Recognition::kYes)
    return parse(sender, offset, bytes);
  if (!openings_) (openings_ = std::make_unique<Openings>())->first_speaker = sender;
  Openings::Side& side = openings_->sides[sender];
  const bool has_start = flow_.sides[sender].sent_syn && !side.is_cut;
  if (side.is_unknown && !has_start) {
    if (++flow_.protocols.tries == kMostSegmentTries) return give_up();
    side = {.bytes = {}, .is_cut = true};
  }
  if (side.bytes.empty()) side.offset = offset;
  const size_t had = side.bytes.size();
  const Bytes rest = bytes.subspan(std::min(bytes.size(), kLongestOpening - had));
  side.bytes.append(as_text(bytes.first(bytes.size() - rest.size())));

  if (sender == flow_.client && openings_->may_have_proxy_header) {
    const std::optional<size_t> length = proxy_header_length(as_bytes(side.bytes));
    if (!length) return;
    openings_->may_have_proxy_header = false;
    if (*length) {
      side.bytes.clear();
      const Bytes after = bytes.subspan(*length - had);
      return after.empty() ? void() : wait_for_recognition(sender, offset + *length - had, after);
    }
  }
  const bool is_full = side.bytes.size() == kLongestOpening;
  const bool is_due = is_full || side.bytes.size() <= kAlwaysSearched ||
                      bytes.size() >= kSearchStep ||
                      side.bytes.size() / kSearchStep != had / kSearchStep || bytes.back() == '\n';
  const Recognition found = side.is_unknown ? Recognition::kNo
                            : is_due        ? recognise(sender, as_bytes(side.bytes))
                                            : Recognition::kNeedsMore;
  if (found != Recognition::kYes) {
    side.is_unknown = found == Recognition::kNo || is_full;
    const Openings::Side& peer = openings_->sides[!sender];
    const bool is_settled = has_start && flow_.sides[!sender].sent_syn && !peer.is_cut;
    if (is_settled && side.is_unknown && (peer.is_unknown || !rest.empty())) give_up();
    return;
  }

  const std::unique_ptr<Openings> waited = std::move(openings_);
  // A message that was recognised in the middle of a stream is later than what its peer has sent.
  const int first = has_start ? waited->first_speaker : !sender;
  for (const int speaker : {first, int{!first}}) {
    const Openings::Side& its = waited->sides[speaker];
    const bool is_adrift = its.is_cut || (its.is_unknown && !flow_.sides[speaker].sent_syn);
    if (is_adrift && speaker != sender) {
      skip(speaker, 0);
    } else if (!its.bytes.empty()) {
      read(speaker, its.offset, as_bytes(its.bytes));
    }
    if (speaker == sender && !rest.empty())
      read(sender, offset + (rest.data() - bytes.data()), rest);
  }
}

// Adopts the protocol that says yes.
Recognition Session::recognise(int sender, Bytes bytes) {
  Recognition best = Recognition::kNo;
  // With no handshake, only the protocol can tell which end is the client.
  const bool may_turn = is_datagrams() || !(flow_.had_syn() || flow_.protocols.earlier);
  for (const int client : {int{flow_.client}, int{!flow_.client}}) {
    const Opening opening{bytes,
                          Direction(sender != client),
                          is_datagrams(),
                          flow_.key.ports[client],
                          flow_.key.ports[!client],
                          may_turn,
                          settings().midstream};
    for (const Protocol* const protocol : protocols()) {
      if (!protocol->recognise || !(is_datagrams() ? protocol->on_udp : protocol->on_tcp)) continue;
      const Recognition answer = protocol->recognise(opening);
      best = std::max(best, answer);
      // A later protocol must not win merely because the stream was cut here.
      if (answer == Recognition::kNeedsMore && !is_datagrams() && bytes.size() < kLongestOpening)
        break;
      if (answer != Recognition::kYes) continue;
      flow_.client = client;
      adopt(*protocol, protocol->make_parser ? protocol->make_parser(*this) : nullptr);
      return best;
    }
    if (!may_turn) break;
  }
  return best;
}

void Session::adopt(const Protocol& protocol, std::unique_ptr<Parser> parser) {
  flow_.protocols.current = id_of(protocol);
  parser_ = std::move(parser);
}

void Session::give_up() {
  flow_.protocols.current = kUnrecognised;
  openings_.reset();
}

void Session::parse(int sender, int64_t offset, Bytes bytes) {
  if (!parser_) return;
  const Direction direction = direction_of(sender);
  offset_ = std::max<int64_t>(offset, 0);
  const size_t taken = parser_->read(direction, bytes);
  for (const auto& transaction : transactions_) {
    int64_t& first = transaction->offsets[direction];
    if (first < 0 && transaction->changed[direction]) first = offset_;
  }
  if (!handed_over_) return;
  const std::string unread = *std::exchange(handed_over_, {});
  finish();
  flow_.protocols.earlier = std::exchange(flow_.protocols.current, kUndecided);
  flow_.protocols.tries = 0;
  if (!unread.empty()) read(!sender, 0, as_bytes(unread));
  if (taken < bytes.size()) read(sender, offset + taken, bytes.subspan(taken));
}

void Session::hand_over(Bytes unread) { handed_over_.emplace(as_text(unread)); }

void Session::announce(Direction listener, uint16_t port, Announcement announcement) {
  environment_.announcements.add(flow_.key, sender_of(listener), port, std::move(announcement),
                                 clock_ns());
}

void Session::skip(int sender, uint64_t length) {
  if (parser_) return parser_->skip(direction_of(sender), length);
  if (flow_.protocols.current != kUndecided) return;
  if (!openings_) (openings_ = std::make_unique<Openings>())->first_speaker = sender;
  openings_->sides[sender] = {.bytes = {}, .is_cut = true};
}

void Session::rewind(int sender) {
  if (parser_) return parser_->skip(direction_of(sender), 0);
  if (openings_) openings_->sides[sender] = {};
}

void Session::finish() {
  if (parser_) {
    for (const Direction direction : kDirections) parser_->close(direction, false);
  }
  parser_.reset();
  openings_.reset();
  // A direction that never began is not inspected.
  for (const auto& transaction : transactions_) {
    for (const Direction direction : kDirections) {
      const bool has_begun =
          transaction->offsets[direction] >= 0 || transaction->changed[direction];
      has_begun ? transaction->advance(direction, kComplete) : transaction->leave_out(direction);
    }
  }
}

size_t Session::memory() const {
  size_t memory = sizeof *this + (parser_ ? parser_->memory() : 0) +
                  transactions_.capacity() * sizeof transactions_[0];
  if (openings_) {
    memory += sizeof *openings_;
    for (const Openings::Side& side : openings_->sides) memory += side.bytes.capacity();
  }
  for (const auto& transaction : transactions_) {
    memory += transaction->memory();
    if (transaction->detection) memory += transaction->detection->memory();
  }
  return memory;
}

}  // namespace mobius::app
