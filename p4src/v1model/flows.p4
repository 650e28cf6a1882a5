// The flow table: one entry for each value of a symmetric hash, with the whole key stored, so that
// a colliding flow never inherits another's state. An entry is free once closed or timed out.

struct flow_key_t {
    bit<256> addresses;  // the lower endpoint's first
    bit<48>  rest;       // never 0, as an unused entry's is
    bit<36>  vlans;
}

// The VLANs take bits that IPv4 leaves zero, so hashing them costs no more bytes.
#define HASHED(key) { (key).addresses ^ (bit<256>)(key).vlans, (key).rest }

register<bit<256>>(FLOWS) flow_addresses;
register<bit<84>>(FLOWS) flow_rest;
register<bit<64>>(FLOWS) flow_expiry;
register<flow_status_t>(FLOWS) flow_status;
register<bit<2>>(FLOWS) flow_verdict;
register<bit<45>>(FLOWS) flow_place;  // see steer.p4

bit<1> sender_side(in tuple_t outer) {
    return (bit<1>)(outer.source > outer.destination ||
                    (outer.source == outer.destination &&
                     outer.source_port > outer.destination_port));
}

flow_key_t symmetric_key(in tuple_t outer, in bit<1> side, in bit<36> vlans) {
    bit<16> kind = 7w1 ++ outer.ipv6 ++ outer.protocol;
    if (side == 1) {
        return { outer.destination ++ outer.source,
                 kind ++ outer.destination_port ++ outer.source_port, vlans };
    }
    return { outer.source ++ outer.destination,
             kind ++ outer.source_port ++ outer.destination_port, vlans };
}

control OwnsEntry(in flow_key_t key, in bit<32> index, out bool owns) {
    apply {
        bit<256> addresses;
        bit<84> rest;
        flow_addresses.read(addresses, index);
        flow_rest.read(rest, index);
        owns = rest == key.vlans ++ key.rest && addresses == key.addresses;
    }
}

control TrackFlow(in headers_t hdr, inout metadata_t meta) {
    apply {
        meta.flow.side = sender_side(meta.outer);
        flow_key_t key = symmetric_key(meta.outer, meta.flow.side, meta.flow.vlans);
        hash(meta.flow.index, HashAlgorithm.crc32, 32w0, HASHED(key), (bit<32>)FLOWS);

        bool owns;
        bit<64> expiry;
        flow_status_t status;
        bit<2> verdict;
        side_t side;
        OwnsEntry.apply(key, meta.flow.index, owns);
        flow_expiry.read(expiry, meta.flow.index);
        flow_status.read(status, meta.flow.index);
        flow_verdict.read(verdict, meta.flow.index);
        side_status.read(side, SIDE(meta.flow));

        // A dropped flow outlives its FIN, RST or SYN: each could be forged to clear the verdict.
        bool live = meta.carried.time_ns < expiry;
        bool dropped = live && (verdict_t)verdict == verdict_t.DROPPED;
        bool data_packet = meta.carried.op <= OP_PACKET;
        if (live && !owns && (status[CLOSED] == 0 || dropped)) {
            if (meta.parsed.whole_tcp == 1 && (meta.parsed.sent_length != 0 || !data_packet)) {
                mark_uncertain(meta.carried, UNCERTAIN_COLLISION);
            }
            return;
        }
        meta.flow.tracked = 1;

        bit<8> kind = 0;  // the SYN and ACK of a segment that a receiver would accept
        if (data_packet && meta.outer.segment == 1) {
            kind = meta.outer.tcp_flags & TCP_SYN_ACK;
        }
        bool answers = false;
        bool fresh = !live || !owns;
        if (fresh) {  // not when it starts anew: a forged SYN must not move a flow
            flow_place.write(meta.flow.index, 0);
        } else if ((kind & TCP_SYN) != 0) {
            if (kind == TCP_SYN_ACK) {
                AnswersSyn.apply(hdr.tcp, meta.flow, answers);
            }
            meta.flow.reopens = (bit<1>)(dropped && answers);
            fresh = dropped ? answers
                            : starts_anew(kind, status, meta.flow.side, (verdict_t)verdict);
        }
        if (fresh) {
            flow_addresses.write(meta.flow.index, key.addresses);
            flow_rest.write(meta.flow.index, key.vlans ++ key.rest);
            side_status.write(OTHER_SIDE(meta.flow), 0);
            verdict = (bit<2>)verdict_t.NONE;
            flow_verdict.write(meta.flow.index, verdict);
            flow_status_t earlier = owns ? status : 0;
            status = 0;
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
            if (kind != 0) {
                FollowHandshake.apply(meta, kind, status, side);
                bit<2> own = meta.flow.side ++ ~meta.flow.side;
                bit<1> had_data = (bit<1>)((status[HAD_DATA] & own) != 0);
                if (meta.settings.inspect_payloads == 1 && meta.flow.verdict != verdict_t.SHUNTED) {
                    FollowSegment.apply(hdr.tcp, meta, side, had_data);
                }
                if (meta.parsed.sent_length != 0) {
                    status[HAD_DATA] = status[HAD_DATA] | own;
                }
                side[SEEN] = 1;
                side[AWAITS_ANSWER] = 0;
            } else if (any_flag(meta.outer, TCP_RST)) {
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
                           !data_packet;
            flow_expiry.write(meta.flow.index, meta.carried.time_ns +
                (lasting ? meta.settings.open_timeout_ns : meta.settings.other_timeout_ns));
        }
        flow_status.write(meta.flow.index, status);
        side_status.write(SIDE(meta.flow), side);
    }
}

// The entry may have gone to another flow while this packet was in the loop. Only a new connection
// ends a drop.
control StoreVerdict(in metadata_t meta, in verdict_t verdict) {
    apply {
        bool owns;
        bit<2> stored;
        OwnsEntry.apply(symmetric_key(meta.outer, meta.flow.side, meta.flow.vlans),
                        meta.flow.index, owns);
        flow_verdict.read(stored, meta.flow.index);
        if (owns && (verdict_t)stored != verdict_t.DROPPED) {
            flow_verdict.write(meta.flow.index, (bit<2>)verdict);
        }
    }
}
