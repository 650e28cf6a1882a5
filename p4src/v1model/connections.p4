// Follows a TCP connection's start and end, as taps deliver them: the SYN and the SYN-ACK may come
// in either order, and either may be missing.

struct flow_status_t {
    cipher_t cipher;
    bit<2>   handshake;
    bit<1>   client_side;
    bit<1>   saw_syn;
    bit<1>   saw_syn_ack;
    bit<2>   had_data;    // a bit for each side. These two outlive a SYN, which may be forged.
    bit<1>   early_data;  // a SYN had data, and its server may have yet to answer it
    bit<1>   closed;
}

flow_status_t unpack_status(in bit<12> bits) {
    return { (cipher_t)bits[11:9], bits[8:7], bits[6:6], bits[5:5], bits[4:4], bits[3:2],
             bits[1:1], bits[0:0] };
}

bit<12> pack_status(in flow_status_t status) {
    return (bit<3>)status.cipher ++ status.handshake ++ status.client_side ++ status.saw_syn ++
           status.saw_syn_ack ++ status.had_data ++ status.early_data ++ status.closed;
}

#define TCP_SYN_ACK (TCP_SYN | TCP_ACK)

// Whether a segment with this SYN and ACK is taken for the start of another connection. That only
// ever leads to more inspection, so it needs no proof; the end of a drop does.
bool starts_anew(in bit<8> kind, in flow_status_t status, in bit<1> side, in verdict_t verdict) {
    bool is_late = status.handshake == HANDSHAKE_SYN_ACK && status.client_side == side;
    bool turns_round = status.handshake >= HANDSHAKE_SYN_ACK && status.client_side != side;
    bool by_syn = turns_round || (status.had_data != 0 && !is_late);
    bool by_syn_ack = verdict == verdict_t.SHUNTED && status.handshake == HANDSHAKE_DONE;
    return status.closed == 1 || (kind == TCP_SYN ? by_syn : by_syn_ack);
}

// Whether a SYN-ACK acknowledges the SYN that the other side waits with. A receiver that still has
// the earlier connection sends none, so this proves a new one.
control AnswersSyn(in tcp_t tcp, in flow_t flow, out bool answers) {
    apply {
        bit<13> other;
        bit<32> next;
        side_status.read(other, OTHER_SIDE(flow));
        side_next.read(next, OTHER_SIDE(flow));
        answers = unpack_side(other).awaits_answer == 1 && tcp.acknowledgement == next;
    }
}

// After that proof, the earlier connection's data cast no suspicion on the new one's first bytes.
control AcceptSyn(in flow_t flow, inout flow_status_t status) {
    apply {
        status.handshake = HANDSHAKE_SYN;
        status.client_side = ~flow.side;
        status.saw_syn = 1;
        if (status.early_data == 0) {
            status.had_data = 0;
        }
        side_status.write(OTHER_SIDE(flow), pack_side({ 1, 0, 0, 0, ~status.early_data, 0 }));
        side_hole.write(OTHER_SIDE(flow), 0);
    }
}

control FollowHandshake(in metadata_t meta, in bit<8> kind, inout flow_status_t status,
                        inout side_t side) {
    apply {
        bool from_client = status.client_side == meta.flow.side;
        if (kind == TCP_ACK) {
            if (status.handshake == HANDSHAKE_SYN_ACK ||
                (status.handshake == HANDSHAKE_SYN && from_client)) {
                status.handshake = HANDSHAKE_DONE;
            }
            if (!from_client && status.saw_syn == 1) {
                status.early_data = 0;
            }
        } else if (kind == TCP_SYN) {
            if (status.handshake == HANDSHAKE_UNSEEN) {
                status.handshake = HANDSHAKE_SYN;
                status.client_side = meta.flow.side;
            }
            status.saw_syn = status.saw_syn | (bit<1>)(status.client_side == meta.flow.side);
            status.early_data = status.early_data | (bit<1>)(meta.parsed.sent_length != 0);
        } else if (status.handshake == HANDSHAKE_UNSEEN || !from_client) {
            if (status.handshake != HANDSHAKE_DONE) {
                status.handshake = HANDSHAKE_SYN_ACK;
            }
            status.client_side = ~meta.flow.side;
            status.saw_syn_ack = 1;
        }

        if (any_flag(meta.outer, TCP_FIN)) {
            side.finished = 1;
            bit<13> other;
            side_status.read(other, OTHER_SIDE(meta.flow));
            status.closed = status.closed | unpack_side(other).finished;
        }
    }
}
