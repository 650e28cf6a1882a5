#include "app/announcements.hpp"

namespace mobius::app {
namespace {

constexpr size_t kMostAnnouncements = 4096;
constexpr uint64_t kAnnouncementLife = 300 * kSecond;

}  // namespace

void Announcements::add(FlowKey control, int listener, uint16_t port, Announcement announcement,
                        uint64_t clock_ns) {
  const Key key{control.addresses[listener], control.addresses[!listener], port, control.vlans};
  const auto [place, is_new] = places_.try_emplace(key);
  if (!is_new) oldest_first_.erase(place->second);
  place->second =
      oldest_first_.insert(oldest_first_.end(), {key, clock_ns, std::move(announcement)});
  if (places_.size() <= kMostAnnouncements) return;
  places_.erase(oldest_first_.front().key);
  oldest_first_.pop_front();
}

std::optional<Announcement> Announcements::take(const FlowKey& flow, uint64_t clock_ns) {
  for (const int listener : {0, 1}) {
    const auto place = places_.find(
        {flow.addresses[listener], flow.addresses[!listener], flow.ports[listener], flow.vlans});
    if (place == places_.end()) continue;
    Entry entry = std::move(*place->second);
    oldest_first_.erase(place->second);
    places_.erase(place);
    if (clock_ns <= entry.made_ns + kAnnouncementLife) return std::move(entry.announcement);
  }
  return {};
}

}  // namespace mobius::app
