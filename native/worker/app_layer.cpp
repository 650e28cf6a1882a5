#include "worker/app_layer.hpp"

namespace mobius {
namespace {

// One packet can put megabytes in order, whose transactions need not all wait for its end.
constexpr size_t kMostUnlogged = 256;

}  // namespace

void AppLayer::configure(const std::optional<app::Settings>& settings, bool midstream) {
  parses_ = settings.has_value();
  if (!settings) {
    return flows_.for_each([&](Flow& flow) {
      flow.app.reset();
      flows_.account(flow);
    });
  }
  environment_.settings = *settings;
  environment_.settings.midstream = midstream;
  detector_.rules()->transactions.state_needs(environment_.settings);
}

// Null if there is nothing to parse.
app::Session* AppLayer::open_session(Flow& flow) {
  if (!flow.app && parses_) {
    const app::Protocol* const known = app::protocol_of(flow.protocols.current);
    if (known ? known->make_parser != nullptr : flow.protocols.current == app::kUndecided)
      flow.app = std::make_unique<app::Session>(flow, environment_);
  }
  return app::session_of(flow);
}

void AppLayer::read(FlowRef place, int64_t offset, Bytes bytes) {
  Flow& flow = *place.flow;
  app::Session* const session = open_session(flow);
  if (!session) return;
  const auto before = std::pair(flow.protocols.current, flow.client);
  session->read(place.sender, offset, bytes);
  if (before != std::pair(flow.protocols.current, flow.client)) detector_.on_protocol(flow);
}

void AppLayer::add_datagram(FlowRef place, Bytes payload) {
  if (!payload.empty()) read(place, 0, payload);
}

void AppLayer::on_data(Flow& flow, int sender, int64_t offset, Bytes bytes,
                       const Arrival& arrival) {
  read({&flow, sender}, offset, bytes);
  detector_.on_data(flow, sender, offset, bytes, arrival);
  detector_.inspect_transactions(flow, false);
  if (flow.app && app::session_of(flow)->transactions().size() > kMostUnlogged) log_complete(flow);
}

void AppLayer::on_gap(Flow& flow, int sender, int64_t offset, uint64_t length) {
  flow.losses |= (length > 0) << static_cast<int>(Loss::kGap);
  if (app::Session* const session = open_session(flow); session && length)
    session->skip(sender, length);
  detector_.inspect_transactions(flow, false);
  detector_.on_gap(flow, sender, offset, length);
}

void AppLayer::on_rewind(Flow& flow, int sender) {
  if (flow.app) app::session_of(flow)->rewind(sender);
  detector_.on_rewind(flow, sender);
}

void AppLayer::on_pause(Flow& flow, int sender, Ending why) {
  if (flow.app && why == Ending::kFin) app::session_of(flow)->close(sender);
  detector_.on_pause(flow, sender, why);
  // A reset may be forged.
  detector_.inspect_transactions(flow, why == Ending::kTimeout);
  if (why == Ending::kTimeout) log_complete(flow);
}

void AppLayer::on_end(Flow& flow, Ending why) {
  detector_.on_end(flow, why);
  end_session(flow);
}

void AppLayer::on_flow_end(Flow& flow, Ending why) {
  end_session(flow);
  if (flow.has_counts()) records_.write_flow(flow, why);
}

void AppLayer::settle(Flow& flow) {
  if (!flow.app) return;
  if (!flow.is_read()) return end_session(flow);
  log_complete(flow);
  app::Session& session = *app::session_of(flow);
  if (session.is_over() && session.transactions().empty()) return flow.app.reset();
  if (flow.buffers && !flow.has_timer && detector_.awaits_pause(flow)) flows_.set_timer(flow);
}

void AppLayer::log_complete(Flow& flow) {
  if (!flow.app) return;
  std::erase_if(app::session_of(flow)->transactions(), [&](const auto& transaction) {
    const bool is_inspected =
        flow.is_decided() || !(transaction->changed[0] || transaction->changed[1]);
    if (!transaction->is_complete() || !is_inspected) return false;
    records_.write_transaction(flow, *transaction);
    return ++stats_.transactions, true;
  });
}

void AppLayer::end_session(Flow& flow) {
  app::Session* const session = app::session_of(flow);
  if (!session) return;
  for (const int sender : {int{flow.client}, int{!flow.client}}) {
    if (flow.sides[sender].sent_fin) session->close(sender);
  }
  session->finish();
  detector_.inspect_transactions(flow, true);
  log_complete(flow);
  flow.app.reset();
}

}  // namespace mobius
