// A worker *releases* a flow once it has seen both ends finish a handshake. From then on, the
// flow's ciphertext is not searched for signatures, and the switch counts it in the worker's place.
//
// The counts go to the worker with each packet that it does get, and when it *collects* them. It
// goes on collecting until they are zero, and the flow's next packet then wakes it.

register<bit<64>>(2 * FLOWS) side_spared;  // flags, packets and bytes, as in spared_t
register<bit<64>>(FLOWS) flow_spared_at;

#define ONE_PACKET 0x100000000
// Counts this high are handed over at once. So none overflows, and at 8 MiB the worker can still
// tell that a sequence number belongs to the stream.
#define SPARED_ENOUGH 0x8000FF800000

// Finds whether a released flow's packet is ciphertext. A hello in the clear ends the release.
control FollowRelease(inout metadata_t meta, inout flow_status_t status) {
    apply {
        bit<3> reason = status[RELEASE];
        bit<8> record = reason == SHED_TLS ? tls_record(meta.parsed.opening) : 0;
        bit<8> message = meta.parsed.opening[7:0];
        bool readable = is_tls_readable(record) ||
                        (reason == SHED_QUIC && has_long_header(meta.parsed.opening)) ||
                        meta.parsed.tunnel == 1 || any_flag(meta.inner, TCP_SYN);
        if (record == TLS_HANDSHAKE &&
            (message == TLS_CLIENT_HELLO || message == TLS_SERVER_HELLO)) {
            status[RELEASE] = 0;
        } else if (reason != 0 && !readable) {
            meta.flow.ciphertext = reason;
            if (meta.settings.follow_released == 0) {
                meta.carried.uncertain = 0;  // what the snap length took is ciphertext too
            }
        }
        // A worker follows the connection's end, with the acknowledgments of its FINs.
        meta.flow.awaited = status[WAKES] |
                            (bit<1>)(any_flag(meta.inner, TCP_SYN | TCP_FIN | TCP_RST) ||
                                     (status[CLOSED] == 1 && meta.parsed.sent_length == 0));
        status[WAKES] = (bit<1>)any_flag(meta.inner, TCP_FIN);
    }
}

// Counts a packet that its worker could be spared, or else finds that the worker needs it.
control CountSpared(inout metadata_t meta, in bit<32> frame_length) {
    apply {
        bit<64> counts;
        side_spared.read(counts, SIDE(meta.flow));
        if (meta.flow.awaited == 1 || (counts & SPARED_ENOUGH) != 0) {
            meta.carried.shed = 0;
        } else {
            bit<32> bytes = meta.layer.depth == 0 ? frame_length : meta.layer.ip_bytes;
            counts = counts + ONE_PACKET + (bit<64>)bytes;
            side_spared.write(SIDE(meta.flow), counts | (bit<64>)meta.inner.tcp_flags << 48);
            flow_spared_at.write(meta.flow.index, meta.carried.time_ns);
        }
    }
}

control HandOverCounts(inout metadata_t meta) {
    apply {
        bit<64> sender;
        bit<64> receiver;
        bit<64> last;
        side_spared.read(sender, SIDE(meta.flow));
        side_spared.read(receiver, OTHER_SIDE(meta.flow));
        flow_spared_at.read(last, meta.flow.index);
        side_spared.write(SIDE(meta.flow), 0);
        side_spared.write(OTHER_SIDE(meta.flow), 0);
        meta.spared = sender ++ receiver ++ (meta.carried.time_ns |-| last);
        meta.flags = meta.flags | FLAG_RELEASED;
    }
}

// Obeys OP_RELEASE and OP_COLLECT, which are answered if the flow is released.
//
// A release may come so late that the ports have gone to another connection. If they may have, it
// holds only if the switch, too, has seen this connection's ciphertext begin.
control Release(inout metadata_t meta, in bit<3> reason, out bool answered) {
    apply {
        flow_status_t status;
        flow_status.read(status, meta.flow.index);
        cipher_t cipher = (cipher_t)status[CIPHER];
        if (meta.carried.op == OP_RELEASE && status[RELEASE] == 0 && status[CLOSED] == 0 &&
            has_reason(meta.settings.releases, reason) &&
            (status[REUSED] == 0 || cipher == cipher_t.TLS || cipher == cipher_t.SSH)) {
            status[RELEASE] = reason;
            side_spared.write(SIDE(meta.flow), 0);
            side_spared.write(OTHER_SIDE(meta.flow), 0);
            flow_spared_at.write(meta.flow.index, meta.carried.time_ns);
        }
        answered = status[RELEASE] != 0;
        if (answered) {
            HandOverCounts.apply(meta);
            if (meta.carried.op == OP_COLLECT && meta.spared[191:64] == 0) {
                status[WAKES] = 1;
            }
            flow_status.write(meta.flow.index, status);
        }
    }
}
