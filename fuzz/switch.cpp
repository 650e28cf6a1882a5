// The packet path of the embedded switch, with the translated Mobius program linked in.
//
// An input is frames, each behind a port's choice, a pause and a length. $FUZZ_SETUP names a file
// of sized parts: the layout, the program's own entries, and the controller's writes.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>

#include "shared/constants.p4"
#include "switch/device.hpp"

namespace {

using namespace mobius;
using namespace mobius::embedded;

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

Device& ready_switch() {
  static Device device;
  std::ifstream file(std::getenv("FUZZ_SETUP"), std::ios::binary);
  std::vector<std::string> parts;
  for (uint32_t size; file.read(reinterpret_cast<char*>(&size), sizeof size);) {
    file.read(parts.emplace_back(size, 0).data(), size);
  }
  Words numbers(parts[0].size() / sizeof(Word));
  std::memcpy(numbers.data(), parts[0].data(), parts[0].size());
  device.load("", read_layout(numbers), parts[1], 8);
  for (size_t i = 2; i < parts.size(); ++i) device.write(parts[i]);
  device.with_pipeline([](auto& pipeline) {
    for (const uint16_t port : {1, 2}) pipeline->clone_sessions[port + 1].each = {{port, 0}};
  });
  return device;
}

std::vector<uint8_t> as_captured(Bytes frame, uint64_t time_ns) {
  std::vector<uint8_t> bytes(FROM_HOST_BYTES);
  bytes[0] = OP_PACKET;
  bytes[3] = 1;
  bytes[12] = HOST_ETHER_TYPE >> 8;
  bytes[13] = HOST_ETHER_TYPE & 0xFF;
  for (int i = 0; i < 8; ++i) bytes[23 - i] = time_ns >> 8 * i;
  bytes.insert(bytes.end(), frame.begin(), frame.end());
  return bytes;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static Device& device = ready_switch();
  static uint64_t time_ns = 0;
  time_ns += uint64_t{1} << 40;  // every flow of the last input has timed out
  enum Way { kCaptured, kWire, kWorker };
  for (Bytes rest(data, size); rest.size() >= 4;) {
    const auto way = static_cast<Way>(rest[0] % 3);
    time_ns += uint64_t{1} << rest[1] % 36;
    const Bytes frame = rest.subspan(4, std::min<size_t>(rest[2] | rest[3] << 8, rest.size() - 4));
    rest = rest.subspan(4 + frame.size());

    const auto sent = way == kCaptured ? as_captured(frame, time_ns)
                                       : std::vector<uint8_t>(frame.begin(), frame.end());
    const uint32_t port = way == kCaptured ? CPU_PORT : way == kWire ? 1 : FIRST_HOST_PORT;
    Batch input, output;
    copy_bytes(sent, input.add({static_cast<uint32_t>(sent.size()), port, time_ns}));
    device.process(input.bytes(), output);

    size_t reports = 0, forwarded = 0;
    for_each_record(output.bytes(), [&](const RecordHead& head, Bytes out) {
      const bool to_host = head.port >= FIRST_HOST_PORT;
      ++(to_host ? reports : forwarded);
      require(way == kWorker || std::ranges::equal(out.subspan(to_host * TO_HOST_BYTES), frame),
              "a frame leaves as it came");
    });
    require(way != kCaptured || (reports == 1 && !forwarded), "a captured frame is reported once");
    require(reports <= 1 && forwarded <= 1, "no frame is multiplied");
  }
  device.with_pipeline([](auto& pipeline) { require(!pipeline->losses.looping, "a frame ends"); });
  return 0;
}
