// How the detector follows transactions.
#include "app/session.hpp"
#include "detect/detector.hpp"

namespace mobius::detect {

void Detector::on_protocol(Flow& flow) {
  for (Side& side : flow.sides) side.protocol_tried = false;
  if (packet_ && packet_->place.flow == &flow) context_->follow(packet_->place);
  if (!flow.flowbits.empty()) evaluator_.arm_followers(flow);
}

bool Detector::is_due(const app::Transaction& transaction, app::Direction direction,
                      bool paused) const {
  if (!transaction.changed[direction])
    return paused && TransactionEvaluator::awaits_pause(transaction, direction);
  const bool is_answered = direction == app::kToServer && transaction.stage(app::kToClient);
  return inline_ || paused || is_answered ||
         transaction.stage(direction) >= transaction.protocol->settled_stage;
}

void Detector::inspect_transactions(Flow& flow, bool paused) {
  app::Session* const session = app::session_of(flow);
  // Data that comes before the end of the handshake waits for it.
  if (!session || (flow.key.protocol == kTcp && !flow.established && !paused)) return;
  const auto& transactions = session->transactions();
  // What the packet in hand has brought is the latest.
  const auto first = app::Direction(packet_ && packet_->place.sender == flow.client);
  for (const app::Direction direction : {first, app::opposite(first)}) {
    auto next = std::ranges::find_if(transactions,
                                     [&](auto& each) { return is_due(*each, direction, paused); });
    if (next == transactions.end()) continue;
    const FlowRef place{&flow, session->sender_of(direction)};
    with_context(place, [&](const PacketContext& context) {
      for (; next != transactions.end(); ++next) {
        if (!is_due(**next, direction, paused)) continue;
        (*next)->changed[direction] = false;
        transaction_evaluator_.evaluate(
            {context, flow, *next, direction, raw_message(place, context, next->get()), paused});
      }
    });
  }
}

Bytes Detector::raw_message(FlowRef place, const PacketContext& context,
                            const app::Transaction* transaction) {
  const Streams* const streams = streams_of(*place.flow);
  if (!streams) return context.payload;
  const StreamBuffer& recent = streams->sides[place.sender].recent;
  const int64_t start = transaction ? transaction->offsets[place.sender != place.flow->client]
                                    : recent.message_at(recent.end() - 1);
  return recent.from(std::clamp(start, recent.begin(), recent.end()));
}

bool Detector::awaits_pause(const Flow& flow) const {
  app::Session* const session = app::session_of(flow);
  return session && !flow.is_decided() &&
         std::ranges::any_of(session->transactions(), [](auto& each) {
           return std::ranges::any_of(app::kDirections, [&](app::Direction direction) {
             return each->changed[direction] ||
                    TransactionEvaluator::awaits_pause(*each, direction);
           });
         });
}

}  // namespace mobius::detect
