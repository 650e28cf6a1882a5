#include "stream/block_assembler.hpp"

namespace mobius {
namespace {

constexpr size_t kMostParts = 256;

}  // namespace

// The block that a connection is filling.
struct BlockAssembler::Filling final : ListenerState {
  std::vector<SubBlock> parts;
  std::vector<Conflict> conflicts;
  BlockBuffer buffer;
  uint32_t size = 0;
  std::optional<uint8_t> client;  // as the first block had it, once that is handed over

  size_t buffered() const override { return size; }
  size_t memory() const override {
    constexpr size_t kAllocatorOverhead = 48;
    return sizeof *this + buffer.capacity + kAllocatorOverhead +
           parts.capacity() * sizeof(SubBlock) + conflicts.capacity() * sizeof(Conflict);
  }
};

BlockAssembler::Filling& BlockAssembler::filling_of(Flow& flow) {
  auto& state = streams_of(flow)->listener;
  if (!state) state = std::make_unique<Filling>();
  return static_cast<Filling&>(*state);
}

int64_t BlockAssembler::within_depth(Flow& flow, int sender, int64_t offset, int64_t length) const {
  Stream& stream = streams_of(flow)->sides[sender];
  const int64_t room = settings_.depth - (offset - stream.start);
  if (length <= room) return length;
  stream.open_start = false;
  return std::max<int64_t>(room, 0);
}

void BlockAssembler::on_data(Flow& flow, int sender, int64_t offset, Bytes bytes, const Arrival&) {
  const uint32_t length = within_depth(flow, sender, offset, bytes.size());
  stats_.beyond_depth_bytes += bytes.size() - length;
  if (length) append(flow, {offset, 0, length, uint8_t(sender)}, bytes.data());
}

void BlockAssembler::on_gap(Flow& flow, int sender, int64_t offset, uint64_t whole_length) {
  const int64_t length = within_depth(flow, sender, offset, whole_length);
  if (length) append(flow, {offset + length, uint64_t(length), 0, uint8_t(sender)}, nullptr);
}

void BlockAssembler::on_repeat(Flow& flow, int sender, int64_t offset, Bytes bytes) {
  const Filling& block = filling_of(flow);
  const uint8_t* kept = block.buffer.bytes.get();
  if (!kept) return;
  for (const SubBlock& part : block.parts) {
    const int64_t from = std::max(offset, part.offset);
    const int64_t common = std::min(offset + std::ssize(bytes), part.offset + part.length) - from;
    if (part.side == sender && common > 0 &&
        std::memcmp(&bytes[from - offset], kept + (from - part.offset), common)) {
      return on_conflict(flow, sender, from, bytes.subspan(from - offset, common));
    }
    kept += part.length;
  }
}

void BlockAssembler::on_conflict(Flow& flow, int sender, int64_t offset, Bytes bytes) {
  ++stats_.conflicts;
  Filling& block = filling_of(flow);
  if (block.conflicts.size() == kMostParts) hand_over(flow, Ending::kFull);
  block.conflicts.push_back({offset, uint32_t(bytes.size()), uint8_t(sender)});
}

// Takes that side's bytes out of the block.
void BlockAssembler::on_rewind(Flow& flow, int sender) {
  Filling& block = filling_of(flow);
  BlockBuffer old = std::exchange(block.buffer, {});
  const uint8_t* bytes = old.bytes.get();
  block.size = 0;
  for (const SubBlock& part : std::exchange(block.parts, {})) {
    if (part.side != sender) append(flow, part, bytes);
    if (bytes) bytes += part.length;
  }
  buffers_.give_back(std::move(old));
}

void BlockAssembler::on_pause(Flow& flow, int, Ending why) {
  if (why != Ending::kTimeout) hand_over(flow, why);
}

void BlockAssembler::on_end(Flow& flow, Ending why) { hand_over(flow, why, true); }

void BlockAssembler::append(Flow& flow, SubBlock part, const uint8_t* bytes) {
  Filling& block = filling_of(flow);
  auto& parts = block.parts;
  do {
    const bool continues =
        !parts.empty() && parts.back().side == part.side && (!part.gap || !parts.back().length);
    if (!continues) {
      if (parts.size() == kMostParts) hand_over(flow, Ending::kFull);
      parts.reserve(2);  // a request and its reply
      parts.push_back({part.offset - static_cast<int64_t>(part.gap), 0, 0, part.side});
    }
    const uint32_t taken = std::min(part.length, settings_.block_size - block.size);
    parts.back().offset += part.gap;
    parts.back().gap += part.gap;
    parts.back().length += taken;
    if (block.size + taken > block.buffer.capacity) reserve(block, block.size + taken);
    if (taken && block.buffer.bytes) {
      std::memcpy(block.buffer.bytes.get() + block.size, bytes, taken);
      bytes += taken;
    }
    block.size += taken;
    part = {part.offset + taken, 0, part.length - taken, part.side};
    if (block.size == settings_.block_size) hand_over(flow, Ending::kFull);
  } while (part.length);
}

void BlockAssembler::reserve(Filling& block, uint32_t size) {
  if (settings_.sizing) {
    block.buffer.capacity = buffers_.capacity_for(size);
    return;
  }
  BlockBuffer larger = buffers_.take(size);
  std::copy_n(block.buffer.bytes.get(), block.size, larger.bytes.get());
  buffers_.give_back(std::exchange(block.buffer, std::move(larger)));
}

void BlockAssembler::hand_over(Flow& flow, Ending reason, bool last) {
  Filling& block = filling_of(flow);
  if (block.parts.empty() && block.conflicts.empty() && !(last && block.client)) return;
  const auto from_start = [&](auto& placed) {
    Stream& stream = streams_of(flow)->sides[placed.side];
    stream.open_start = false;
    placed.offset -= stream.start;
  };
  std::ranges::for_each(block.parts, from_start);
  std::ranges::for_each(block.conflicts, from_start);
  ++stats_.blocks;
  stats_.bytes += block.size;
  if (!block.client) block.client = flow.client;
  try {
    sink_->take({(flow.connection - 1) * workers_ + index_ + 1,
                 flow.key,
                 {flow.sides[0].first_vlan, flow.sides[1].first_vlan},
                 *block.client,
                 flow.had_syn(),
                 flow.ingress_port,
                 flow.last_packet.time_ns,
                 flow.last_seen_ns,
                 reason,
                 last,
                 block.parts,
                 block.conflicts,
                 {block.buffer.bytes.get(), block.buffer.bytes ? block.size : 0}});
  } catch (...) {
    ++stats_.failed_blocks;
    if (!failure_) failure_ = std::current_exception();
  }
  block.size = 0;
  block.parts.clear();
  block.conflicts.clear();
  if (reason != Ending::kFull) buffers_.give_back(std::exchange(block.buffer, {}));
}

void BlockAssembler::throw_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace mobius
