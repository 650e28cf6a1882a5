// Finds the payload, and says why when it cannot be searched.

control FindPayload(in headers_t hdr, inout metadata_t meta, in standard_metadata_t std) {
    apply {
        // The IP length ends the payload, not the frame, which may be padded. Offload leaves it 0.
        bit<32> end = meta.parsed.ip_start + meta.parsed.ip_length;
        if (meta.parsed.ip_length == 0) {
            end = std.packet_length;
        }
        bit<32> frame_length = std.packet_length;
        if (hdr.from_host.isValid()) {
            frame_length = frame_length - FROM_HOST_BYTES;
        }

        if (std.parser_error != error.NoError || meta.parsed.offset > end) {
            meta.parsed.broken = 1;
            if (meta.parsed.ports_end > end) {  // they were read from padding
                meta.outer.has_ports = 0;
                meta.outer.source_port = 0;
                meta.outer.destination_port = 0;
            }
        }

        if (meta.parsed.fragment == 1) {
            mark_uncertain(meta.carried, UNCERTAIN_FRAGMENT);
        } else if (meta.parsed.broken == 1 || meta.parsed.offset > std.packet_length) {
            mark_uncertain(meta.carried, UNCERTAIN_MALFORMED);
        } else if (meta.outer.ip == 1) {
            if (hdr.tcp.isValid()) {
                meta.parsed.whole_tcp = 1;
                meta.outer.segment = (bit<1>)(any_flag(meta.outer, TCP_SYN | TCP_ACK) &&
                                              !any_flag(meta.outer, TCP_RST));
                meta.payload.host_decides = ~meta.outer.segment;
            }
            meta.parsed.sent_length = end - meta.parsed.offset;
            meta.payload.start = meta.parsed.offset;
            meta.payload.length = meta.parsed.sent_length;
            if (end > std.packet_length) {
                mark_uncertain(meta.carried, UNCERTAIN_TRUNCATED);
                meta.payload.length = std.packet_length - meta.parsed.offset;
            }
            if (frame_length > MAX_SEARCHED_FRAME) {
                mark_uncertain(meta.carried, UNCERTAIN_OVERSIZE);
                meta.payload.length = 0;
            }
            if (hdr.udp.isValid() && (bit<32>)hdr.udp.length != meta.parsed.sent_length + 8) {
                mark_uncertain(meta.carried, UNCERTAIN_MALFORMED);
                meta.payload.length = 0;
            }
        }
    }
}

// A parser cannot read past the frame's end, so a block is read backwards from its last byte.
// Ethernet and IP headers are longer than a block, so it never starts before the frame.
bit<32> block_before(in payload_t payload, in bit<32> end) {
    return payload.start + end - LANES;
}

bit<64> reverse_bytes(in bit<64> word) {
    bit<64> pairs = (word & 0x00FF00FF00FF00FF) << 8 | (word >> 8) & 0x00FF00FF00FF00FF;
    bit<64> quads = (pairs & 0x0000FFFF0000FFFF) << 16 | (pairs >> 16) & 0x0000FFFF0000FFFF;
    return quads << 32 | quads >> 32;
}

bit<256> newest_first(in bit<64> first, in bit<64> second, in bit<64> third, in bit<64> fourth) {
    return reverse_bytes(fourth) ++ reverse_bytes(third) ++ reverse_bytes(second) ++
           reverse_bytes(first);
}
