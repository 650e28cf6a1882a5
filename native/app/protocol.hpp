// How a protocol is declared: how it is recognised, what parses it, and what rules can read of it.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "app/transaction.hpp"

namespace mobius::app {

class Parser;
class Session;

// What a buffer holds in one transaction: nothing if it is absent, or else one value or several.
class Values {
 public:
  struct Value {
    Bytes bytes;
    bool is_growing;  // more bytes may be appended to it
  };

  // These must live as long as the transaction does not change.
  void add(Bytes bytes, bool is_growing = false) { values_.push_back({bytes, is_growing}); }
  void add(std::string_view text, bool is_growing = false) { add(as_bytes(text), is_growing); }
  void add_unless_empty(const auto& value) {
    if (!value.empty()) add(value);
  }
  // An empty string in which to build a value. It lives as long as these values do.
  std::string& make() {
    if (made_count_ == made_.size()) made_.emplace_back();
    made_[made_count_].clear();
    return made_[made_count_++];
  }
  void add_copy(std::string_view text) { add(make() = text); }
  // As eight bytes in network order, for keywords that compare numbers.
  void add_number(uint64_t number) {
    std::string& bytes = make();
    bytes.resize(sizeof number);
    put_be(reinterpret_cast<uint8_t*>(bytes.data()), number);
    add(bytes);
  }

  std::span<Value> all() { return values_; }
  void clear() {
    values_.clear();
    made_count_ = 0;
  }

 private:
  std::vector<Value> values_;
  std::deque<std::string> made_;
  size_t made_count_ = 0;
};

// Something that rules can read. Several protocols may declare the same name.
struct Buffer {
  enum Trait : uint8_t {
    kRepeats = 1,    // a rule that names it twice may match two of its values
    kGrows = 2,      // until the direction is complete, values may be added, and the last may grow
    kHidden = 4,     // no keyword has its name; others, such as dns.opcode, compare it
    kLowerCase = 8,  // it holds no capitals
    kCommon = 16,    // it has few different values, so it makes a poor prefilter
  };

  std::string_view name;
  std::array<Stage, 2> stages;  // by direction, the stage from which it can be read, or kNever
  void (*read)(const Transaction&, Direction, Values&);
  uint8_t traits = 0;
  std::string_view old_names = {};  // other sticky keywords, with spaces between
  std::string_view modifier = {};   // the keyword that follows a content, as in Snort 2
  std::string_view pcre_flags = {};
  std::string_view same_as =
      {};  // another buffer that has the same values, so one search serves both
};

// A Buffer's `read`, from a function that takes the protocol's own type of transaction.
template <typename Own, auto read>
void reader(const Transaction& transaction, Direction direction, Values& values) {
  read(static_cast<const Own&>(transaction), direction, values);
}

// The first bytes of one direction of a connection, or one whole datagram.
struct Opening {
  Bytes bytes;
  Direction direction;
  bool is_datagram;
  uint16_t client_port, server_port;
  bool may_turn = false;  // no SYN says which end is the client, so both will be tried
  bool midstream = false;
};

// With more bytes, a kYes or a kNo must stay what it is, so that no cut changes the answer.
enum class Recognition { kNo, kNeedsMore, kYes };

struct Protocol {
  std::string_view name;  // in a rule's header, and as EVE's app_proto and event_type
  bool on_tcp = false, on_udp = false;
  // Null for a protocol whose flows are announced by another's.
  Recognition (*recognise)(const Opening&) = nullptr;
  // Null for a protocol that is only recognised, or is announced.
  std::unique_ptr<Parser> (*make_parser)(Session&) = nullptr;
  std::vector<Buffer> buffers = {};
  std::vector<std::string_view> events = {};  // as app-layer-event names them; at most 32
  bool has_records = false;
  bool numbers_records = false;  // each has a tx_id beside its object
  // A passive sensor lets rules wait for this stage, or for a pause, so that an alert's record is
  // the same however the stream was cut.
  Stage settled_stage = kNotBegun;
};

// In the order in which they are tried.
std::span<const Protocol* const> protocols();

// A protocol's place in protocols(), from 2.
using ProtocolId = uint8_t;
constexpr ProtocolId kUndecided = 0, kUnrecognised = 1;

ProtocolId id_of(const Protocol& protocol);
// Throws std::invalid_argument if there is none. "unknown" and "failed" name the two above.
ProtocolId protocol_named(std::string_view name);
std::string_view name_of_protocol(ProtocolId id);
// Null for those two.
const Protocol* protocol_of(ProtocolId id);

}  // namespace mobius::app
