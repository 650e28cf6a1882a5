// Fuzzes the recognisers and parsers of all protocols. tests/app/test_fuzz.py runs it.
//
// An input is a byte of options, the server's port, and then steps. A step is a byte with its kind
// and its sender, a count of two bytes and, for some kinds, as many bytes.
#include <rapidjson/reader.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "app/fields.hpp"
#include "app/session.hpp"

namespace mobius::app {
namespace {

enum Option { kDatagrams = 1, kMidstream = 2, kIgnoresFiles = 4 };  // the other bits size the cuts
enum Step { kSend, kRepeat, kGap, kClose, kRewind, kLetGo, kConnect, kStepKinds };

// Inputs that reach the limits are slow, so only one choice of options allows them.
size_t most_repeated(uint8_t options) { return options >= 0xf8 ? 300 << 10 : 2 << 10; }

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

// docs/protocols.md gives these.
size_t most_memory(std::string_view protocol) {
  if (protocol == "http") return 4 << 20;
  if (protocol == "smtp") return 2 << 20;
  if (protocol == "tls") return 2 << 20;
  if (protocol == "dns" || protocol == "ssh" || protocol == "quic") return 600 << 10;
  return (protocol == "ftp-data" ? 256 : 32) << 10;
}

void check_json(auto&& write, std::string& text) {
  const size_t start = text.size();
  Json json(text);
  write(json);
  json.finish();
  rapidjson::StringStream stream(text.c_str() + start);
  rapidjson::BaseReaderHandler<> handler;
  require(!rapidjson::Reader().Parse(stream, handler).IsError(), "a record is JSON");
}

// Does with a session what a worker does.
class Run {
 public:
  Run(uint8_t options, uint16_t port, size_t longest_segment)
      : options_(options), longest_segment_(longest_segment) {
    Settings& settings = environment_.settings;
    settings.midstream = options & kMidstream;
    settings.keeps_bodies = settings.hashes_files[0] = !(options & kIgnoresFiles);
    connect(0, port);
  }

  void take(Step step, int sender, uint16_t count, Bytes bytes) {
    const bool is_stream = !(options_ & kDatagrams);
    if (step == kSend) send(sender, last_ = bytes);
    for (; step == kRepeat && count && !last_.empty() && repeated_ < most_repeated(options_);
         --count) {
      repeated_ += std::max<size_t>(last_.size(), 64);
      send(sender, last_);
    }
    if (step == kGap && is_stream && !is_closed_[sender]) {
      session_->skip(sender, count);
      offsets_[sender] += count;
    }
    if (step == kClose && is_stream && !std::exchange(is_closed_[sender], true))
      session_->close(sender);
    if (step == kRewind && is_stream && !is_closed_[sender]) session_->rewind(sender);
    if (step == kLetGo) begin_session();
    if (step == kConnect) connect(sender, count);
    inspect();
    require(encrypted() == Encrypted::kNone || (offsets_[0] && offsets_[1]),
            "one end alone does not make a flow encrypted");
  }

  // All that was logged, and all that rules could read of complete transactions.
  std::vector<std::string> finish() {
    begin_session();
    std::ranges::sort(outcomes_);
    return outcomes_;
  }
  Encrypted encrypted() const { return flow_->encrypted; }

 private:
  // Between the same two addresses.
  void connect(int client, uint16_t port) {
    if (session_) begin_session();
    session_.reset();
    FlowKey key;
    key.addresses[1][0] = 1;
    key.ports[client] = 40000 + flows_.size();
    key.ports[!client] = port;
    key.protocol = options_ & kDatagrams ? kUdp : kTcp;
    flow_ = &flows_.touch(key).first;
    flow_->client = client;
    for (Side& side : flow_->sides) side.sent_syn = !(options_ & (kDatagrams | kMidstream));
    offsets_ = {};
    is_closed_ = {};
    begin_session();
  }

  void begin_session() {
    if (session_) {
      session_->finish();
      inspect();
      require(session_->transactions().empty(), "the end completes every transaction");
    }
    session_.emplace(*flow_, environment_);
  }

  void send(int sender, Bytes bytes) {
    while (!bytes.empty() && !is_closed_[sender]) {
      // A copy, so that the sanitizer sees a pointer that a parser keeps.
      const Bytes part = take_front(bytes, longest_segment_);
      session_->read(sender, offsets_[sender], std::vector(part.begin(), part.end()));
      offsets_[sender] += part.size();
      inspect();
    }
  }

  void inspect() {
    std::erase_if(session_->transactions(), [&](const auto& transaction) {
      const bool is_complete = transaction->is_complete();
      std::string outcome;
      for (const Direction direction : kDirections) {
        if (!std::exchange(transaction->changed[direction], false) && !is_complete) continue;
        if (is_complete || longest_segment_ == SIZE_MAX)
          read_buffers(*transaction, direction, outcome);
        transaction->on_inspected(direction);
      }
      if (!is_complete) return false;
      for (size_t index = 0; index < transaction->record_count(); ++index)
        check_json([&](Json& json) { transaction->write_record(json, index, true); }, outcome);
      check_json([&](Json& json) { transaction->write_in_alert(json); }, outcome);
      outcomes_.push_back(outcome + std::to_string(transaction->events));
      return true;
    });
    if (const Protocol* protocol = protocol_of(flow_->protocols.current))
      require(session_->memory() <= most_memory(protocol->name), "memory is bounded");
  }

  void read_buffers(const Transaction& transaction, Direction direction, std::string& outcome) {
    for (const Buffer& buffer : transaction.protocol->buffers) {
      if (transaction.stage(direction) < buffer.stages[direction]) continue;
      values_.clear();
      buffer.read(transaction, direction, values_);
      // The bytes of a body are let go once they have been inspected.
      const bool is_kept = !(buffer.traits & Buffer::kGrows) || buffer.traits & Buffer::kHidden;
      for (const Values::Value& value : values_.all()) {
        if (is_kept && transaction.is_complete()) {
          outcome.append(buffer.name).append(as_text(value.bytes));
        } else if (!value.bytes.empty()) {
          ends_ = value.bytes.front() + value.bytes.back();
        }
      }
    }
  }

  const uint8_t options_;
  const size_t longest_segment_;
  Losses losses_;
  Environment environment_{losses_};
  FlowRecords flows_;
  Flow* flow_ = nullptr;
  std::optional<Session> session_;
  std::array<int64_t, 2> offsets_{};
  std::array<bool, 2> is_closed_{};
  Bytes last_;
  size_t repeated_ = 0;
  Values values_;
  volatile int ends_ = 0;  // read, so that the sanitizer checks them
  std::vector<std::string> outcomes_;
};

void fuzz(Bytes input) {
  // For the tests of when a flow counts as encrypted.
  static const bool traces = std::getenv("TRACE_ENCRYPTION");
  Fields fields(input);
  const uint8_t options = fields.number(1);
  const uint16_t port = fields.number(2);
  Run whole(options, port, SIZE_MAX), cut(options, port, 1 + (options >> 3) * 3);
  bool is_comparable = !(options & (kDatagrams | kMidstream));
  while (!fields.empty()) {
    const uint8_t first = fields.number(1);
    const auto step = first >> 1 < kStepKinds ? Step(first >> 1) : kSend;
    const uint16_t count = fields.number(2);
    const Bytes bytes = fields.take_up_to(step == kSend ? count : 0);
    whole.take(step, first & 1, count, bytes);
    if (traces) std::printf("%d", static_cast<int>(whole.encrypted()));
    // After a gap, the start of a segment is a hint.
    is_comparable &= step == kSend || step == kClose || step == kConnect;
    if (is_comparable) cut.take(step, first & 1, count, bytes);
  }
  const std::vector<std::string> outcomes = whole.finish();
  if (!is_comparable) return;
  const std::vector<std::string> others = cut.finish();
  for (const auto* each : {&outcomes, &others}) {
    for (size_t at = 0; at < each->size() && others != outcomes; ++at)
      std::cerr << (each == &others ? "cut: " : "whole: ") << (*each)[at] << '\n';
  }
  require(others == outcomes, "how a stream is cut changes nothing");
}

}  // namespace
}  // namespace mobius::app

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  mobius::app::fuzz({data, size});
  return 0;
}
