#include "flow/tcp.hpp"

namespace mobius {
namespace {

// Sequence numbers further apart than this are not of one window.
constexpr uint32_t kWidestWindow = 16 << 20;

bool is_far(const Side& side, uint32_t sequence) {
  return side.has_start && sequence - side.next_sequence + kWidestWindow > 2 * kWidestWindow;
}

// Whether a SYN is that of the stream that is known, and has only come late or again.
bool fits_start(const Side& side, const Packet& syn) {
  const uint32_t back = side.first_sequence - first_sequence(syn);
  return !side.has_start || (side.sent_syn ? back == 0 : back <= kWidestWindow);
}

void set_start(Side& side, uint32_t sequence) {
  if (!side.has_start || side.sent_syn) side.next_sequence = sequence;
  side.first_sequence = sequence;
  side.has_start = true;
}

// Servers listen on well-known ports or else on registered ones, and clients take ephemeral ones.
int port_class(uint16_t port) { return (port >= 1024) + (port >= 32768); }

bool answers(const Rival& rival, const FlowRecord& flow, int sender, const Packet& segment) {
  const Side& own = flow.sides[sender];
  if (rival.sender == sender) return false;
  if (!(segment.tcp_flags & kAck)) {
    return rival.flags & kAck && rival.acknowledgment == first_sequence(segment);
  }
  const uint32_t acknowledged = segment.acknowledgment - rival.sequence;
  if (segment.tcp_flags & kSyn) {
    return rival.flags == kSyn && (acknowledged == 1 || !fits_start(own, segment));
  }
  return acknowledged - 1 <= UINT16_MAX && is_far(own, segment.sequence);
}

bool needs_no_answer(const FlowRecord& flow, int sender, const Packet& segment, bool midstream) {
  const Side &own = flow.sides[sender], &peer = flow.sides[!sender];
  if (!flow.session) return (segment.tcp_flags & (kSyn | kAck)) == kSyn;
  if (flow.verdict == FlowVerdict::kDropped) return false;
  const bool is_one_way = !peer.spoke && own.sent_ack;
  if (segment.tcp_flags & kSyn) {
    const bool is_finished = own.sent_fin && peer.sent_fin;
    // Even the same sequence number is a new start once both ends have finished.
    if (is_finished && !(segment.tcp_flags & kAck)) return true;
    return (is_finished || flow.reset || is_one_way) && !fits_start(own, segment);
  }
  if (!midstream || !length_of(segment)) return false;
  if (!flow.closed) return is_one_way && is_far(own, segment.sequence);
  return passes_fin(own, segment) || is_far(own, segment.sequence);
}

void follow_syn(FlowRecord& flow, int sender, const Packet& syn, bool midstream) {
  Side &own = flow.sides[sender], &peer = flow.sides[!sender];
  const bool is_answer = syn.tcp_flags & kAck;
  const bool fits = fits_start(own, syn);
  if (flow.established && (!fits || (flow.reset && !is_answer))) {
    flow.rival = {syn.sequence, syn.acknowledgment, uint8_t(sender),
                  uint8_t(syn.tcp_flags & (kSyn | kAck))};
    return;
  }
  // In a split handshake or a simultaneous open, the first to send a SYN is the client.
  if (!flow.had_syn()) flow.client = sender ^ (is_answer && midstream);
  own.answered_first |= is_answer && !flow.had_syn();
  if (!flow.established) flow.reset = false;
  own.sent_rival_syns |= own.sent_syn && !fits;
  if (!own.has_start || !own.sent_syn || !fits) set_start(own, first_sequence(syn));
  own.sent_syn = true;
  if (is_answer && peer.sent_rival_syns && !flow.established) set_start(peer, syn.acknowledgment);
}

}  // namespace

std::optional<FlowRecord> successor_of(const FlowRecord& flow, int sender, const Packet& segment,
                                       bool midstream) {
  if (!is_acceptable(segment)) return {};
  if (needs_no_answer(flow, sender, segment, midstream)) return FlowRecord{};
  if (!flow.rival || !answers(*flow.rival, flow, sender, segment)) return {};
  FlowRecord next;
  Packet first;
  first.sequence = flow.rival->sequence;
  first.tcp_flags = flow.rival->flags;
  if (first.tcp_flags & kSyn) follow_tcp(next, flow.rival->sender, first, false);
  return next;
}

void catch_up(FlowRecord& flow, int sender, const Packet& segment) {
  if (!is_acceptable(segment) || segment.tcp_flags & kSyn) return;
  Side &own = flow.sides[sender], &peer = flow.sides[!sender];
  if (own.is_released && !own.sent_fin) own.next_sequence = segment.sequence;
  if (peer.is_released && !peer.sent_fin) peer.next_sequence = segment.acknowledgment;
}

void follow_tcp(FlowRecord& flow, int sender, const Packet& segment, bool midstream) {
  Side &own = flow.sides[sender], &peer = flow.sides[!sender];
  flow.just_established = false;
  if (segment.tcp_flags & kRst) flow.reset = flow.session;
  if (!is_acceptable(segment)) return;
  const bool is_syn = segment.tcp_flags & kSyn;
  if (!flow.session && !is_syn) {
    if (!midstream) return;
    flow.client = sender ^ (port_class(segment.source_port) < port_class(segment.destination_port));
  }
  flow.session = own.spoke = true;
  // As in Suricata, a SYN-ACK that comes alone is to the server, until its peer speaks.
  if (peer.answered_first) flow.client = sender;

  if (is_syn) {
    follow_syn(flow, sender, segment, midstream);
    if (!fits_start(own, segment)) return;
  } else if (midstream && length_of(segment) && is_far(own, segment.sequence)) {
    if (!flow.rival) flow.rival = {segment.sequence, 0, uint8_t(sender), kAck};
  } else {
    own.sent_ack = true;
  }
  // A tap may lose or reorder any packet of the handshake, but both ends must take part.
  if (!flow.established && (own.sent_ack || peer.sent_ack) && (midstream || peer.spoke)) {
    flow.established = flow.just_established = true;
    if (!is_syn && peer.sent_rival_syns) set_start(peer, segment.acknowledgment);
  }

  if (!own.has_start && length_of(segment)) set_start(own, segment.sequence);
  const uint32_t end = first_sequence(segment) + length_of(segment);
  if (is_far(own, end) || (flow.closed && !passes_fin(own, segment))) return;
  if (static_cast<int32_t>(end - own.next_sequence) > 0) own.next_sequence = end;
  if (segment.tcp_flags & kFin && !segment.truncated) {
    own.sent_fin = true;
    own.final_sequence = end;
  }
}

}  // namespace mobius
