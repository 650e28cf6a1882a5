// Fuzzes a worker's decoder, flows, streams and blocks. tests/stream/test_fuzz.py runs it.
//
// An input is four bytes of settings and then steps. A step is either a raw frame, or a recipe for
// a segment whose every byte is the low byte of its sequence number, so that order can be checked.
#include "worker/worker.hpp"

#include <cstdio>
#include <cstdlib>
#include <map>

namespace mobius {
namespace {

using Frame = std::vector<uint8_t>;

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

struct Input {
  Bytes rest;

  Bytes take(size_t count) {
    const Bytes front = rest.first(std::min(count, rest.size()));
    rest = rest.subspan(front.size());
    return front;
  }
  uint8_t byte() { return rest.empty() ? 0 : take(1)[0]; }
};

struct FullDisk {};

void despite_full_disk(auto&& work) {
  try {
    work();
  } catch (FullDisk) {
  }
}

class Checker : public BlockSink {
 public:
  Checker(const BlockSettings& settings, bool numbered)
      : settings_(settings), numbered_(numbered) {}

  void take(const Block& block) override {
    require(block.bytes.size() <= settings_.block_size, "a block keeps to its size");
    Seen& seen = connections_[block.connection];
    require(!std::exchange(seen.ended, block.last), "nothing follows the last block");
    Input bytes{block.bytes};
    for (const SubBlock& part : block.parts) {
      Stream& stream = seen.streams[part.side];
      require(part.offset == stream.end + static_cast<int64_t>(part.gap), "parts adjoin");
      stream.end = part.offset + part.length;
      require(stream.end <= settings_.depth, "a stream keeps to the depth");
      require(part.length <= bytes.rest.size(), "a part has its bytes");
      if (numbered_) check_order(stream, part.offset, bytes.rest.first(part.length));
      bytes.take(part.length);
    }
    require(bytes.rest.empty(), "every byte is in a part");
    require(!numbered_ || block.conflicts.empty(), "equal bytes do not conflict");
    if (++blocks_ % 32 == 7) throw FullDisk{};
  }

  bool all_ended() const {
    return std::ranges::all_of(connections_, [](const auto& pair) { return pair.second.ended; });
  }

 private:
  struct Stream {
    int64_t end = 0;
    int first_byte = -1;
  };
  struct Seen {
    std::array<Stream, 2> streams;
    bool ended = false;
  };

  static void check_order(Stream& stream, int64_t offset, Bytes bytes) {
    for (const uint8_t byte : bytes) {
      const uint8_t first_byte = byte - offset++;
      if (stream.first_byte < 0) stream.first_byte = first_byte;
      require(stream.first_byte == first_byte, "each byte is at its offset");
    }
  }

  BlockSettings settings_;
  bool numbered_;
  size_t blocks_ = 0;
  std::map<uint64_t, Seen> connections_;
};

Frame ipv4(int side, uint16_t id, uint16_t fragment, Bytes payload) {
  Frame frame(34 + payload.size());
  put_be(&frame[12], kEtherIpv4);
  frame[14] = 0x45;
  put_be<uint16_t>(&frame[16], 20 + payload.size());
  put_be(&frame[18], id);
  put_be(&frame[20], fragment);
  frame[23] = kTcp;
  frame[side ? 29 : 33] = 1;
  std::ranges::copy(payload, frame.begin() + 34);
  return frame;
}

std::vector<Frame> from_recipe(Input& input, uint16_t id, bool has_rival_syns) {
  const uint8_t shape = input.byte(), flags = input.byte();
  const int side = shape & 1;
  constexpr int kShifts[] = {0, 0, 0, 0, 3, 3, 8, 24};
  uint32_t sequence = uint32_t(int8_t(input.byte())) << kShifts[shape >> 2 & 7];
  size_t length = input.byte() >> (shape & 0x20 ? 0 : 5);
  // Data on a SYN that loses to another would stand at the wrong offset.
  if (flags < 0x20 && flags & kSyn) has_rival_syns ? length = 0 : sequence = 0;
  Frame segment(20 + length);
  segment[side ? 1 : 3] = shape & 2;
  put_be(&segment[4], sequence);
  put_be(&segment[8], uint32_t(int8_t(input.byte())));
  segment[12] = 0x50;
  segment[13] = flags < 0x20 ? flags : kAck;
  for (size_t i = 0; i < length; ++i) segment[20 + i] = sequence + i + ((segment[13] & kSyn) != 0);
  if (shape < 0xC0) return {ipv4(side, id, 0, segment)};

  std::vector<Frame> fragments;
  for (int count = input.byte() % 6; count--;) {
    Input rest{segment};
    const size_t start = rest.take(input.byte() % (segment.size() / 8 + 1) * 8).size();
    const Bytes piece = rest.take(input.byte() & 0xF8);
    fragments.push_back(ipv4(side, id, start / 8 | (rest.rest.empty() ? 0 : 0x2000), piece));
  }
  return fragments;
}

// Rules that keep matches pending: one waits for a second content, and one for the message's end.
std::shared_ptr<const detect::RuleSet> some_rules(bool reversed) {
  using namespace detect;
  const auto make = [](bool reversed) {
    const Ranges all({{0, ~Wide{0}}});
    std::vector<Rule> rules(2);
    for (const uint32_t sid : {0, 1}) {
      Rule& rule = rules[sid ^ reversed];
      rule.signature.sid = sid;
      rule.scopes = {{all, {all, all}, {all, all}, all, all, all}};
      rule.tests.resize(2);
      rule.tests[0].literal = {"\1\2", false};
      rule.tests[1].literal = {"\x20", false};
      rule.tests[1].relative = true;
      rule.tests[1].negated = sid;
      rule.fast_pattern = {0, rule.tests[0].literal, 0, {}};
      rule.extent = {.anchored = sid == 1, .reach = kLookBack};
      rule.on_stream = true;
    }
    return std::make_shared<const RuleSet>(std::move(rules), "");
  };
  static const std::array sets{make(false), make(true)};
  return sets[reversed];
}

void run(Input input) {
  const uint8_t mode = input.byte();
  const bool recipes = mode & 1;
  WorkerSettings settings;
  settings.tunnels.vxlan[4789] = settings.tunnels.geneve[6081] = settings.tunnels.teredo[3544] =
      true;
  settings.flows = {.midstream = true,
                    .by_vlan = (mode & 2) != 0,
                    .keeps_records = false,
                    .timeout_ns = 10 * kSecond};
  settings.streams.look_back = 0;
  settings.streams.follows_acknowledgments = mode & 128;
  settings.streams.gap_bytes = settings.blocks.block_size =
      1 + (input.byte() << (mode & 4 ? 6 : 0));
  if (const uint8_t cap = input.byte()) settings.flows.memory_cap = cap * 256;
  settings.streams.most_held = settings.flows.memory_cap / 8;
  const uint8_t limit = input.byte();
  if (mode & 8) settings.blocks.depth = 1 + limit;
  if (mode & 16) settings.streams.gap_segments = limit % 16;

  const auto checker = std::make_shared<Checker>(settings.blocks, recipes);
  Worker blocks(settings, std::make_shared<Merger>(nullptr), checker);
  Worker rules(settings, std::make_shared<Merger>(nullptr));
  WorkerSettings for_rules = settings;
  for_rules.flows.keeps_records = true;
  for_rules.flows.midstream = mode & 32;
  for_rules.streams.look_back = kLookBack;
  for_rules.streams.follows_acknowledgments = true;
  for_rules.streams.is_inline = mode & 64;
  Losses losses;
  Defragmenter cramped(losses, 2048);
  uint64_t time_ns = 1000 * kSecond;
  for (uint16_t step = 0; !input.rest.empty(); ++step) {
    const uint8_t twist = input.byte();
    if (twist >= 0xF8) time_ns += (twist - 0xF7) * 3 * kSecond;
    if (!step || twist == 0xF7) rules.set_rules(some_rules(step % 2), for_rules);
    std::vector<Frame> frames;
    if (recipes) {
      frames = from_recipe(input, step, limit & 1);
    } else {
      const Bytes raw = input.take(input.byte());
      frames.emplace_back(raw.begin(), raw.end());
    }
    for (const Frame& whole : frames) {
      const uint32_t cut = twist % 8 == 1 ? std::min<size_t>(twist / 8, whole.size()) : 0;
      const Frame frame(whole.begin(), whole.end() - cut);  // so that ASan sees its end
      Batch batch;
      to_host_t header{};
      header.op = OP_PACKET;
      header.flags = FLAG_TO_CORE | FLAG_FLAGGED;
      header.wire_length = whole.size();
      uint8_t* const bytes = batch.add({uint32_t(sizeof header + frame.size()), CPU_PORT, time_ns});
      std::memcpy(bytes, &header, sizeof header);
      copy_bytes(frame, bytes + sizeof header);
      const Frame record(batch.bytes().begin(), batch.bytes().end());
      for (Worker* worker : {&blocks, &rules}) {
        worker->process(Record(record), Entry::kListener);
        despite_full_disk([&] { worker->end_batch(time_ns); });
        worker->publish();
        require(worker->counts()["peak_memory"] <= settings.flows.memory_cap,
                "flows stay under the cap");
      }
      Packet packet = Decoder::innermost(frame, cut, settings.tunnels);
      if (packet.is_fragment()) cramped.add(packet, time_ns, settings.tunnels);
      require(cramped.memory() <= 2048, "fragments stay under the cap");
    }
  }
  for (Worker* worker : {&blocks, &rules}) {
    despite_full_disk([&] { worker->finish(); });
    require(worker->counts()["memory"] == 0, "every flow's memory is given back");
  }
  require(checker->all_ended(), "every connection ends");
}

}  // namespace
}  // namespace mobius

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  mobius::run({{data, size}});
  return 0;
}
