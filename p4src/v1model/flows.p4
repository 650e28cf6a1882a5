// Brings a packet's entry of the flow table up to date, and tells the packet what it holds.

// Not when a flow starts anew: a forged SYN must not move it. The sensors' half is written only if
// it has been used, so that it may stay unmapped.
control ForgetPlaces(in metadata_t meta) {
    apply {
        bit<45> place;
        flow_place.write(PLACE(meta, 0), 0);
        flow_place.read(place, PLACE(meta, 1));
        if (place != 0) {
            flow_place.write(PLACE(meta, 1), 0);
        }
    }
}

control TrackFlow(in headers_t hdr, inout metadata_t meta) {
    apply {
        bit<64> expiry;
        flow_status_t status;
        bit<2> verdict;
        side_t side;
        flow_expiry.read(expiry, meta.flow.index);
        flow_status.read(status, meta.flow.index);
        flow_verdict.read(verdict, meta.flow.index);
        side_status.read(side, SIDE(meta.flow));

        // A dropped flow outlives its FIN, RST or SYN: each could be forged to clear the verdict.
        bool live = meta.carried.time_ns < expiry;
        bool dropped = live && (verdict_t)verdict == verdict_t.DROPPED;
        bool data_packet = meta.carried.op <= OP_PACKET;
        meta.flow.released = (bit<1>)(data_packet && status[RELEASE] != 0 &&
                                      has_reason(meta.settings.releases, status[RELEASE]));

        bit<8> kind = 0;  // the SYN and ACK of a segment that a receiver would accept
        if (data_packet && meta.inner.segment == 1) {
            kind = meta.inner.tcp_flags & TCP_SYN_ACK;
        }
        bool answers = false;
        bool fresh = !live;
        if (fresh) {
            ForgetPlaces.apply(meta);
        } else if ((kind & TCP_SYN) != 0) {
            if (kind == TCP_SYN_ACK) {
                AnswersSyn.apply(hdr.tcp, meta.flow, answers);
            }
            meta.flow.reopens = (bit<1>)(dropped && answers);
            fresh = dropped ? answers
                            : starts_anew(kind, status, meta.flow.side, (verdict_t)verdict);
        }
        if (fresh) {
            side_status.write(OTHER_SIDE(meta.flow), 0);
            verdict = (bit<2>)verdict_t.NONE;
            flow_verdict.write(meta.flow.index, verdict);
            flow_status_t earlier = status;
            status = 0;
            status[REUSED] = (bit<1>)live;
            status[CLIENT_SIDE] = meta.flow.side;
            status[HAD_DATA] = earlier[HAD_DATA];  // these outlive a SYN, which may be forged
            status[EARLY_DATA] = earlier[EARLY_DATA];
            side = 0;
            dropped = false;
        }
        if (answers) {
            AcceptSyn.apply(meta.flow, status);
        }
        meta.flow.verdict = (verdict_t)verdict;

        if (data_packet && !dropped) {
            if (meta.flow.released == 1) {
                FollowRelease.apply(meta, status);
            }
            if (kind != 0) {
                FollowHandshake.apply(meta, kind, status, side);
                bit<2> own = meta.flow.side ++ ~meta.flow.side;
                bit<1> had_data = (bit<1>)((status[HAD_DATA] & own) != 0);
                bool skipped = meta.flow.released == 1 && status[RELEASE] != 0 &&
                               meta.settings.follow_released == 0;
                if (meta.settings.inspect_payloads == 1 && !skipped &&
                    meta.flow.verdict != verdict_t.SHUNTED) {
                    FollowSegment.apply(hdr.tcp, meta, side, had_data);
                }
                if (meta.parsed.sent_length != 0) {
                    status[HAD_DATA] = status[HAD_DATA] | own;
                }
                side[SEEN] = (bit<1>)!skipped;
                side[AWAITS_ANSWER] = 0;
            } else if (any_flag(meta.inner, TCP_RST)) {
                status[CLOSED] = 1;
            }
            Shed.apply(meta, fresh, status[CIPHER], side[TOLD]);
        }
        meta.flow.handshake = status[HANDSHAKE];
        meta.flow.to_server = (bit<1>)(status[CLIENT_SIDE] == meta.flow.side);
        meta.parsed.whole_handshake = status[SAW_SYN] & status[SAW_SYN_ACK];

        if (kind == TCP_SYN) {
            AwaitAnswer.apply(hdr.tcp, meta, dropped, status, side);
        } else if (meta.carried.op == OP_DROP_FLOW) {  // it covers a SYN that has gone before
            side[AWAITS_ANSWER] = 0;
            side_status.write(OTHER_SIDE(meta.flow), 0);
        }

        // A SYN alone does not earn the long timeout, so that a flood holds entries briefly.
        if (fresh || kind != TCP_SYN) {
            bool lasting = status[HAD_DATA] != 0 || status[HANDSHAKE] == HANDSHAKE_DONE ||
                           (cipher_t)status[CIPHER] == cipher_t.QUIC || !data_packet;
            if (status[RELEASE] != 0 && data_packet && !dropped) {
                lasting = status[CLOSED] == 0;
            }
            flow_expiry.write(meta.flow.index, meta.carried.time_ns +
                (lasting ? meta.settings.open_timeout_ns : meta.settings.other_timeout_ns));
        }
        flow_status.write(meta.flow.index, status);
        side_status.write(SIDE(meta.flow), side);
    }
}
