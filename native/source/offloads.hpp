// Does in software what the kernel leaves to a network card, so that a frame is as on the wire.
#pragma once

#include <functional>

#include "common/bytes.hpp"

namespace mobius {

// struct virtio_net_hdr, whose own header is not valid C++.
struct Offloads {
  uint8_t flags, segmentation;
  uint16_t header_length, segment_size, checksum_start, checksum_offset;
};

// Finishes the frame's checksum or, if TSO or GRO made it, cuts it into segments.
void undo_offloads(const Offloads& offloads, std::span<uint8_t> frame, size_t network_offset,
                   const std::function<void(Bytes)>& emit);

}  // namespace mobius
