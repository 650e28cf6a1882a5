// Finds the payload, and says why when it cannot be searched.

control FindPayload(in headers_t hdr, inout metadata_t meta, in standard_metadata_t std) {
    apply {
        // The IP length ends the payload, not the frame, which may be padded. Offload leaves it 0.
        bit<32> frame_end = meta.layer.end != 0 ? meta.layer.end : std.packet_length;
        bit<32> end = meta.parsed.ip_start + meta.parsed.ip_length;
        if (meta.parsed.ip_length == 0) {
            end = frame_end;
        }
        meta.parsed.end = end < frame_end ? end : frame_end;
        meta.layer.ip_bytes = end - meta.parsed.ip_start + 40 * (bit<32>)meta.inner.ipv6;

        if (std.parser_error != error.NoError || meta.parsed.offset > end) {
            meta.parsed.broken = 1;
            if (meta.parsed.ports_end > end) {  // they were read from padding
                meta.inner.has_ports = 0;
                meta.inner.source_port = 0;
                meta.inner.destination_port = 0;
            }
        }

        meta.flow.fragment = meta.flow.fragment | meta.parsed.fragment;  // or its tunnel is one
        if (meta.flow.fragment == 1) {
            mark_uncertain(meta.carried, UNCERTAIN_FRAGMENT);
        } else if (meta.parsed.broken == 1 || meta.parsed.offset > frame_end) {
            mark_uncertain(meta.carried, UNCERTAIN_MALFORMED);
        } else if (meta.inner.ip == 1) {
            if (hdr.tcp.isValid()) {
                meta.parsed.whole_tcp = 1;
                meta.inner.segment = (bit<1>)(any_flag(meta.inner, TCP_SYN | TCP_ACK) &&
                                              !any_flag(meta.inner, TCP_RST));
                meta.payload.host_decides = ~meta.inner.segment;
            }
            meta.parsed.sent_length = end - meta.parsed.offset;
            meta.payload.start = meta.parsed.offset;
            meta.payload.length = meta.parsed.sent_length;
            if (end > frame_end) {
                mark_uncertain(meta.carried, UNCERTAIN_TRUNCATED);
                meta.payload.length = frame_end - meta.parsed.offset;
            }
            if (meta.payload.length < 6) {
                meta.parsed.opening = 0;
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
