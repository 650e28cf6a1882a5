// Follows one direction of a TCP stream, so that a search can start in the segments before.
//
// `next` is the sequence number after the highest byte seen, and the history ends there. Whatever
// does not continue from there is uncertain, and so is what follows until the history is whole.

// What only the search needs is in a smaller table, of *streams*. A direction takes the next of
// them at its first data, and keeps it until the table has gone round once.
register<bit<32>>(STREAMS) stream_owner;  // a SIDE
register<bit<64>>(STREAMS) stream_hole;   // start and end, which are equal when there is none
register<history_t>(STREAMS) stream_history;
register<bit<32>>(1) streams_taken;

bool precedes(in bit<32> early, in bit<32> late) {
    return (early - late)[31:31] == 1;
}

control IsStreamInUse(in bit<19> stream, in bit<64> time_ns, out bool in_use) {
    apply {
        bit<32> owner;
        side_t side;
        flow_status_t status;
        bit<64> expiry;
        stream_owner.read(owner, (bit<32>)stream);
        side_status.read(side, owner);
        flow_status.read(status, owner >> 1);
        flow_expiry.read(expiry, owner >> 1);
        in_use = side[HAS_STREAM] == 1 && side[STREAM] == stream && status[CLOSED] == 0 &&
                 time_ns < expiry;
    }
}

// A direction that has lost its stream has lost its history. `drop_uncertain` would end its flow
// for that, so then the newcomer is refused, and tries the next stream when it is sent again.
control HoldStream(inout metadata_t meta, inout side_t side, out bool holds) {
    apply {
        bit<32> owner;
        stream_owner.read(owner, (bit<32>)side[STREAM]);
        holds = side[HAS_STREAM] == 1 && owner == SIDE(meta.flow);
        if (!holds) {
            bit<32> taken;
            streams_taken.read(taken, 0);
            streams_taken.write(0, taken + 1);
            bit<19> stream = (bit<19>)(taken & (meta.sizes.streams - 1));
            bool in_use = false;
            if (meta.settings.drop_uncertain == 1) {
                IsStreamInUse.apply(stream, meta.carried.time_ns, in_use);
            }
            holds = !in_use;
            if (holds) {
                stream_owner.write((bit<32>)stream, SIDE(meta.flow));
                stream_hole.write((bit<32>)stream, 0);
                side[WHOLE] = side[WHOLE] & (bit<1>)(side[HISTORY_LENGTH] == 0);
                side[HISTORY_LENGTH] = 0;
                side[HAS_STREAM] = 1;
                side[STREAM] = stream;
            }
        }
        meta.flow.stream = side[STREAM];
    }
}

// A SYN after its side's data may be forged to wipe the history.
control FollowSegment(in tcp_t tcp, inout metadata_t meta, inout side_t side, in bit<1> had_data) {
    apply {
        bool syn = any_flag(meta.inner, TCP_SYN);
        bit<32> first = tcp.sequence + (bit<32>)(bit<1>)syn;
        bit<32> end = first + meta.parsed.sent_length;
        bit<32> next = first;
        if (syn || side[SEEN] == 0) {
            side[WHOLE] = (bit<1>)syn & ~had_data;
            side[HISTORY_LENGTH] = 0;
            side_next.write(SIDE(meta.flow), next);
            side[HAS_STREAM] = 0;
        } else {
            side_next.read(next, SIDE(meta.flow));
        }
        if (end == first) {
            return;
        }
        bool holds;
        HoldStream.apply(meta, side, holds);
        if (!holds) {
            mark_uncertain(meta.carried, UNCERTAIN_COLLISION);
            return;
        }
        bit<32> stream = (bit<32>)meta.flow.stream;

        if (first != next) {
            bit<64> hole;
            stream_hole.read(hole, stream);
            bit<32> hole_start = hole[63:32];
            bit<32> hole_end = hole[31:0];
            if (precedes(next, first)) {
                mark_uncertain(meta.carried, UNCERTAIN_OUT_OF_ORDER);
                if (meta.settings.drop_uncertain == 1) {
                    return;  // state untouched: the sender will repeat it in order
                }
                // A second hole widens the first.
                stream_hole.write(stream, (hole_start == hole_end ? next : hole_start) ++ first);
                side[WHOLE] = 0;
                side[HISTORY_LENGTH] = 0;
            } else if (precedes(next, end)) {
                // The first bytes win, so only the new ones continue the stream.
                mark_uncertain(meta.carried,
                               side[WHOLE] == 1 ? (bit<8>)UNCERTAIN_OVERLAP : UNCERTAIN_HISTORY);
                bit<32> old = next - first;
                meta.payload.start = meta.payload.start + old;
                meta.payload.length = meta.payload.length |-| old;
                first = next;
            } else {
                if (hole_start != hole_end && precedes(first, hole_end) &&
                    precedes(hole_start, end)) {
                    mark_uncertain(meta.carried, UNCERTAIN_HOLE_FILL);
                    if (!precedes(hole_start, first)) {
                        hole_start = precedes(end, hole_end) ? end : hole_end;
                    } else if (!precedes(end, hole_end)) {
                        hole_end = first;
                    }
                    stream_hole.write(stream, hole_start ++ hole_end);
                }
                mark_uncertain(meta.carried, UNCERTAIN_RETRANSMISSION);
                return;
            }
        }

        if (side[WHOLE] == 0) {
            mark_uncertain(meta.carried, UNCERTAIN_HISTORY);
        }
        if (meta.settings.drop_uncertain == 1 && must_refuse(meta.carried.uncertain)) {
            return;
        }
        meta.payload.history_length = (bit<8>)side[HISTORY_LENGTH];
        if (side[HISTORY_LENGTH] != 0) {
            stream_history.read(meta.payload.history, stream);
        }
        side_next.write(SIDE(meta.flow), end);

        if (meta.payload.length != end - first) {  // cut short
            side[WHOLE] = 0;
            side[HISTORY_LENGTH] = 0;
            return;
        }
        if (meta.payload.length + (bit<32>)side[HISTORY_LENGTH] >= HISTORY_BYTES) {
            side[WHOLE] = 1;
            side[HISTORY_LENGTH] = HISTORY_BYTES;
        } else {
            side[HISTORY_LENGTH] = side[HISTORY_LENGTH] + (bit<5>)meta.payload.length;
        }
        meta.search.block_start = block_before(meta.payload, meta.payload.length);
        meta.carried.phase = phase_t.REMEMBER;
    }
}

// Stores the segment's last bytes, which the parser could not reach on arrival. No other packet
// arrives in between, because a resubmit is served first.
control RememberHistory(in block_t block, inout metadata_t meta) {
    apply {
        bit<256> last = newest_first(block.first, block.second, block.third, block.fourth);
        history_t history = last[255:8];
        if (meta.payload.length < HISTORY_BYTES) {
            bit<8> new_bits = (bit<8>)meta.payload.length << 3;
            history = history & ~(~(history_t)0 >> new_bits) | meta.payload.history >> new_bits;
        }
        stream_history.write((bit<32>)meta.flow.stream, history);
        meta.carried.phase = phase_t.PASS;
    }
}
