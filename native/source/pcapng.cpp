// pcapng files. libpcap refuses one whose interfaces differ in link type or snap length.
#include "common/bytes.hpp"
#include "source/capture_format.hpp"

namespace mobius {
namespace {

constexpr uint32_t kSectionBlock = 0x0A0D0D0A, kInterfaceBlock = 1, kOldPacketBlock = 2;
constexpr uint32_t kSimplePacketBlock = 3, kPacketBlock = 6, kByteOrderMagic = 0x1A2B3C4D;
constexpr uint16_t kResolutionOption = 9, kOffsetOption = 14;
constexpr size_t kShortestBlock = 12, kLongestBlock = 16 << 20, kMostInterfaces = 1 << 16;

class Pcapng final : public CaptureFormat {
 public:
  explicit Pcapng(Decompressor& input) : input_(input) {
    if (read_block() != kPacket || type() != kSectionBlock)
      throw FormatError("unknown file format");
    // No further than it must, as a pipe's first packet may be long in coming.
    while (interfaces_.empty() && (ended_ = read_block()) == kPacket) take_block(nullptr);
  }

  Status next(StoredPacket& packet) override {
    while (ended_ == kPacket && (ended_ = read_block()) == kPacket) {
      if (take_block(&packet)) break;
    }
    return ended_;
  }

  std::vector<int> link_types() const override {
    std::vector<int> types;
    for (const Interface& interface : interfaces_) types.push_back(interface.link_type);
    return types;
  }

 private:
  struct Interface {
    int link_type;
    uint32_t snap_length;
    uint64_t ticks_per_second = 1'000'000;
    uint64_t offset_seconds = 0;
  };

  template <typename Number>
  Number field(size_t at) const {
    if (at + sizeof(Number) > block_.size()) throw FormatError("a block is too short");
    uint8_t bytes[sizeof(Number)];
    std::memcpy(bytes, &block_[at], sizeof bytes);
    if (swapped_) std::ranges::reverse(bytes);
    return load<Number>(bytes);
  }
  uint32_t type() const { return field<uint32_t>(0); }

  bool fill(size_t from, size_t to) {
    if (storage_.size() < to) storage_.resize(to);
    for (size_t count = 1; from < to && count; from += count) {
      count = input_.read(&storage_[from], to - from);
    }
    block_ = Bytes(storage_).first(from);
    return from == to;
  }

  // kPacket stands for any whole block.
  Status read_block() {
    if (!fill(0, kShortestBlock)) return block_.empty() ? kEnd : kCutShort;
    if (type() == kSectionBlock) {
      swapped_ = load<uint32_t>(&block_[8]) != kByteOrderMagic;
      if (field<uint32_t>(8) != kByteOrderMagic) throw FormatError("a section has no byte order");
      interfaces_.clear();
    }
    const size_t length = field<uint32_t>(4);
    if (length < kShortestBlock || length > kLongestBlock || length % 4) {
      throw FormatError("a block has the length " + std::to_string(length));
    }
    if (!fill(kShortestBlock, length)) return kCutShort;
    if (field<uint32_t>(length - 4) != length) throw FormatError("a block's two lengths differ");
    block_ = block_.first(length - 4);
    return kPacket;
  }

  // True if it is a packet.
  bool take_block(StoredPacket* packet) {
    const uint32_t kind = type();
    if (kind == kInterfaceBlock) add_interface();
    if (kind != kPacketBlock && kind != kOldPacketBlock && kind != kSimplePacketBlock) return false;
    const bool is_simple = kind == kSimplePacketBlock;
    const size_t index = is_simple              ? 0
                         : kind == kPacketBlock ? field<uint32_t>(8)
                                                : field<uint16_t>(8);
    if (index >= interfaces_.size()) throw FormatError("a packet names an unknown interface");
    const Interface& interface = interfaces_[index];
    packet->link_type = interface.link_type;
    packet->wire_length = field<uint32_t>(is_simple ? 8 : 24);
    const Bytes rest = block_.subspan(is_simple ? 12 : 28);
    const size_t length =
        is_simple ? std::min(packet->wire_length, interface.snap_length) : field<uint32_t>(20);
    if (length > rest.size()) throw FormatError("a packet is longer than its block");
    packet->bytes = rest.first(length);
    if (!is_simple) {  // which has no time, and keeps that of the packet before
      const unsigned __int128 ticks = uint64_t{field<uint32_t>(12)} << 32 | field<uint32_t>(16);
      packet->time_ns =
          ticks * kSecond / interface.ticks_per_second + interface.offset_seconds * kSecond;
    }
    return true;
  }

  void add_interface() {
    if (interfaces_.size() == kMostInterfaces) throw FormatError("it has too many interfaces");
    const uint32_t snap_length = field<uint32_t>(12);
    Interface interface{field<uint16_t>(8), snap_length ? snap_length : UINT32_MAX};
    for (size_t at = 16; at + 4 <= block_.size(); at += 4 + ((field<uint16_t>(at + 2) + 3) & ~3)) {
      if (field<uint16_t>(at) == kOffsetOption) interface.offset_seconds = field<uint64_t>(at + 4);
      if (field<uint16_t>(at) != kResolutionOption) continue;
      const uint8_t resolution = field<uint8_t>(at + 4), power = resolution & 0x7F;
      const bool is_binary = resolution & 0x80;
      if (power > (is_binary ? 63 : 19)) throw FormatError("an interface's times are too fine");
      interface.ticks_per_second = 1;
      for (int i = 0; i < power; ++i) interface.ticks_per_second *= is_binary ? 2 : 10;
    }
    interfaces_.push_back(interface);
  }

  Decompressor& input_;
  std::vector<uint8_t> storage_;
  Bytes block_;
  std::vector<Interface> interfaces_;
  Status ended_ = kPacket;
  bool swapped_ = false;
};

}  // namespace

std::unique_ptr<CaptureFormat> open_pcapng(Decompressor& input) {
  return std::make_unique<Pcapng>(input);
}

}  // namespace mobius
