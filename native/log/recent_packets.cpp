#include "log/recent_packets.hpp"

#include "decode/decoder.hpp"

namespace mobius {
namespace {

constexpr size_t kMostFramesOfAFlow = 64, kMostBytesOfAFlow = 256 << 10;

size_t cost_of(const SavedFrame& frame) { return frame.bytes.size() + 128; }

}  // namespace

RecentPackets::Key RecentPackets::key_of(const Endpoints& ends, bool is_fragment) {
  Key key{{ends.source, ends.destination}, {}, ends.protocol, is_fragment};
  if (ends.has_ports && !is_fragment) key.ports = ends.ports;
  if (std::tie(key.addresses[0], key.ports[0]) > std::tie(key.addresses[1], key.ports[1])) {
    std::swap(key.addresses[0], key.addresses[1]);
    std::swap(key.ports[0], key.ports[1]);
  }
  // In IPv6, a later fragment does not name the protocol behind the extension headers.
  if (is_fragment) key.protocol = 0;
  return key;
}

// A frame belongs to the flow of each of its layers.
void RecentPackets::add(const Report& report, const TunnelPorts& tunnels) {
  latest_place_ = report.packet.number ? report.packet.number : report.packet.time_ns;
  const auto frame =
      std::make_shared<const SavedFrame>(SavedFrame{{latest_place_, ++added_},
                                                    report.has(FLAG_TO_CORE),
                                                    report.packet.time_ns,
                                                    report.wire_length,
                                                    {report.frame.begin(), report.frame.end()}});
  Packet packet;
  decode(kEtherBridged, report.frame, report.cut(), tunnels, packet);
  latest_.emplace(packet);
  remember(key_of(*latest_, packet.is_fragment()), frame);
  while (packet.inner_type && packet.depth + 1 < kMostLayers) {
    packet = decode_inner(packet, tunnels);
    if (packet.ip_version) remember(key_of(Endpoints(packet), packet.is_fragment()), frame);
  }
  while (memory_ + flows_.size() * decltype(flows_)::kEntryBytes > memory_cap_ &&
         flows_.size() > kMostLayers) {
    memory_ -= flows_.oldest()->bytes;
    flows_.erase(*flows_.oldest());
  }
}

void RecentPackets::remember(const Key& key, const std::shared_ptr<const SavedFrame>& frame) {
  History& history = flows_.touch(key).first;
  memory_ -= history.bytes;
  history.frames.push_back(frame);
  history.bytes += cost_of(*frame);
  while (history.frames.size() > kMostFramesOfAFlow ||
         (history.bytes > kMostBytesOfAFlow && history.frames.size() > 1)) {
    history.bytes -= cost_of(*history.frames.front());
    history.frames.erase(history.frames.begin());
  }
  memory_ += history.bytes;
}

SavedFrames RecentPackets::frames_of(const Endpoints& ends) {
  SavedFrames frames;
  for (const bool is_fragment : {false, true}) {
    const auto* const history = flows_.find(key_of(ends, is_fragment));
    if (history) frames.insert(frames.end(), history->frames.begin(), history->frames.end());
  }
  return frames;
}

std::shared_ptr<const SavedFrames> RecentPackets::behind(const Alert& alert) {
  SavedFrames frames = frames_of(alert.ends);
  // A flow in a tunnel whose packets came as fragments is known only by those.
  const auto is_its_own = [&](auto& frame) { return frame->time_ns == alert.packet.time_ns; };
  if (latest_ && std::ranges::none_of(frames, is_its_own)) {
    const SavedFrames outer = frames_of(*latest_);
    if (std::ranges::any_of(outer, is_its_own))
      frames.insert(frames.end(), outer.begin(), outer.end());
  }
  // What the switch handled alone has overtaken the frames that waited for plugins.
  std::erase_if(frames, [&](auto& frame) {
    return !frame->is_inspected && frame->place.first > latest_place_;
  });
  std::ranges::sort(frames, {}, [](auto& frame) { return frame->place; });
  frames.erase(std::unique(frames.begin(), frames.end()), frames.end());
  if (!given_ || *given_ != frames) given_ = std::make_shared<const SavedFrames>(std::move(frames));
  return given_;
}

}  // namespace mobius
