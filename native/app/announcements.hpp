// Connections that one flow says will come, as FTP's control connection does of its transfers.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>

#include "app/parser.hpp"
#include "flow/flow_key.hpp"

namespace mobius::app {

struct Announcement {
  const Protocol* protocol;
  std::function<std::unique_ptr<Parser>(Session&)> make_parser;  // holds at most a few KB
};

// Only a connection between the same two addresses is believed, which is also on the same worker.
class Announcements {
 public:
  // `listener` is the end of `control` that will accept it. A newer one replaces an older.
  void add(FlowKey control, int listener, uint16_t port, Announcement announcement,
           uint64_t clock_ns);
  std::optional<Announcement> take(const FlowKey& flow, uint64_t clock_ns);

 private:
  using Key = std::tuple<Address, Address, uint16_t, std::array<uint16_t, 3>>;
  struct Entry {
    Key key;
    uint64_t made_ns;
    Announcement announcement;
  };

  std::list<Entry> oldest_first_;
  std::map<Key, std::list<Entry>::iterator> places_;
};

}  // namespace mobius::app
