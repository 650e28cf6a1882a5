// Follows a TCP connection's start and end, as taps deliver them: the SYN and the SYN-ACK may come
// in either order, and either may be missing.

#define TCP_SYN_ACK (TCP_SYN | TCP_ACK)

// Whether a segment with this SYN and ACK is taken for the start of another connection. That only
// ever leads to more inspection, so it needs no proof; the end of a drop does.
bool starts_anew(in bit<8> kind, in flow_status_t status, in bit<1> side, in verdict_t verdict) {
    bool is_late = status[HANDSHAKE] == HANDSHAKE_SYN_ACK && status[CLIENT_SIDE] == side;
    bool turns_round = status[HANDSHAKE] >= HANDSHAKE_SYN_ACK && status[CLIENT_SIDE] != side;
    bool by_syn = turns_round || (status[HAD_DATA] != 0 && !is_late);
    bool by_syn_ack = verdict == verdict_t.SHUNTED && status[HANDSHAKE] == HANDSHAKE_DONE;
    return status[CLOSED] == 1 || (kind == TCP_SYN ? by_syn : by_syn_ack);
}

// Notes a bare SYN on ports that have been used. That of a dropped flow is let through, while the
// stored verdict stays.
control AwaitAnswer(in tcp_t tcp, inout metadata_t meta, in bool dropped, in flow_status_t status,
                    inout side_t side) {
    apply {
        bool bare = meta.parsed.sent_length == 0 && !any_flag(meta.inner, TCP_FIN);
        if (bare && (dropped || status[HAD_DATA] != 0)) {
            side[AWAITS_ANSWER] = 1;
            side_next.write(SIDE(meta.flow), tcp.sequence + 1);
            if (dropped) {
                meta.flow.reopens = 1;
                meta.flow.verdict = verdict_t.NONE;
                meta.flow.handshake = HANDSHAKE_SYN;
                meta.flow.to_server = 1;
                meta.parsed.whole_handshake = 0;
            }
        }
    }
}

// Whether a SYN-ACK acknowledges the SYN that the other side waits with. A receiver that still has
// the earlier connection sends none, so this proves a new one.
control AnswersSyn(in tcp_t tcp, in flow_t flow, out bool answers) {
    apply {
        side_t other;
        bit<32> next;
        side_status.read(other, OTHER_SIDE(flow));
        side_next.read(next, OTHER_SIDE(flow));
        answers = other[AWAITS_ANSWER] == 1 && tcp.acknowledgement == next;
    }
}

// After that proof, the earlier connection's data cast no suspicion on the new one's first bytes.
control AcceptSyn(in flow_t flow, inout flow_status_t status) {
    apply {
        status[HANDSHAKE] = HANDSHAKE_SYN;
        status[CLIENT_SIDE] = ~flow.side;
        status[SAW_SYN] = 1;
        if (status[EARLY_DATA] == 0) {
            status[HAD_DATA] = 0;
        }
        side_t client = 0;
        client[SEEN] = 1;
        client[WHOLE] = ~status[EARLY_DATA];
        side_status.write(OTHER_SIDE(flow), client);
    }
}

control FollowHandshake(in metadata_t meta, in bit<8> kind, inout flow_status_t status,
                        inout side_t side) {
    apply {
        bool from_client = status[CLIENT_SIDE] == meta.flow.side;
        if (kind == TCP_ACK) {
            if (status[HANDSHAKE] != HANDSHAKE_DONE) {
                if (status[HANDSHAKE] == HANDSHAKE_SYN_ACK ||
                    (status[HANDSHAKE] == HANDSHAKE_SYN && from_client)) {
                    status[HANDSHAKE] = HANDSHAKE_DONE;
                }
            } else if (status[EARLY_DATA] == 1) {
                status[EARLY_DATA] = (bit<1>)from_client | ~status[SAW_SYN];
            }
        } else if (kind == TCP_SYN) {
            if (status[HANDSHAKE] == HANDSHAKE_UNSEEN) {
                status[HANDSHAKE] = HANDSHAKE_SYN;
                status[CLIENT_SIDE] = meta.flow.side;
            }
            status[SAW_SYN] = status[SAW_SYN] | (bit<1>)(status[CLIENT_SIDE] == meta.flow.side);
            status[EARLY_DATA] = status[EARLY_DATA] | (bit<1>)(meta.parsed.sent_length != 0);
        } else if (status[HANDSHAKE] == HANDSHAKE_UNSEEN || !from_client) {
            if (status[HANDSHAKE] != HANDSHAKE_DONE) {
                status[HANDSHAKE] = HANDSHAKE_SYN_ACK;
            }
            status[CLIENT_SIDE] = ~meta.flow.side;
            status[SAW_SYN_ACK] = 1;
        }

        if (any_flag(meta.inner, TCP_FIN)) {
            side[FINISHED] = 1;
            side_t other;
            side_status.read(other, OTHER_SIDE(meta.flow));
            status[CLOSED] = status[CLOSED] | other[FINISHED];
        }
    }
}
