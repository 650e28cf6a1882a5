// Follows one direction of a TCP stream, so that a search can start in the segments before.
//
// `next` is the sequence number after the highest byte seen, and the history ends there. Whatever
// does not continue from there is uncertain, and so is what follows until the history is whole.

// The fields of a side's status.
typedef bit<13> side_t;
#define SEEN 12:12
#define FINISHED 11:11
#define TOLD 10:10
#define AWAITS_ANSWER 9:9  // to a SYN that came after an earlier connection's data or drop
#define WHOLE 8:8          // the history is full, or goes back to the stream's first byte
#define HISTORY_LENGTH 7:0

register<side_t>(2 * FLOWS) side_status;
register<bit<32>>(2 * FLOWS) side_next;
register<bit<64>>(2 * FLOWS) side_hole;  // start and end, which are equal when there is none
register<history_t>(2 * FLOWS) side_history;

#define SIDE(flow) ((flow).index << 1 | (bit<32>)(flow).side)
#define OTHER_SIDE(flow) (SIDE(flow) ^ 1)

bool precedes(in bit<32> early, in bit<32> late) {
    return (early - late)[31:31] == 1;
}

// A SYN after its side's data may be forged to wipe the history.
control FollowSegment(in tcp_t tcp, inout metadata_t meta, inout side_t side, in bit<1> had_data) {
    apply {
        bool syn = any_flag(meta.outer, TCP_SYN);
        bit<32> first = tcp.sequence + (bit<32>)(bit<1>)syn;
        bit<32> end = first + meta.parsed.sent_length;
        bit<32> next = first;
        bit<64> hole = 0;
        if (syn || side[SEEN] == 0) {
            side[WHOLE] = (bit<1>)syn & ~had_data;
            side[HISTORY_LENGTH] = 0;
            side_next.write(SIDE(meta.flow), next);
            side_hole.write(SIDE(meta.flow), hole);
        } else {
            side_next.read(next, SIDE(meta.flow));
        }
        if (end == first) {
            return;
        }

        if (first != next) {
            side_hole.read(hole, SIDE(meta.flow));
            bit<32> hole_start = hole[63:32];
            bit<32> hole_end = hole[31:0];
            if (precedes(next, first)) {
                mark_uncertain(meta.carried, UNCERTAIN_OUT_OF_ORDER);
                if (meta.settings.drop_uncertain == 1) {
                    return;  // state untouched: the sender will repeat it in order
                }
                // A second hole widens the first.
                side_hole.write(SIDE(meta.flow),
                                (hole_start == hole_end ? next : hole_start) ++ first);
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
                    side_hole.write(SIDE(meta.flow), hole_start ++ hole_end);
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
        meta.payload.history_length = side[HISTORY_LENGTH];
        if (side[HISTORY_LENGTH] != 0) {
            side_history.read(meta.payload.history, SIDE(meta.flow));
        }
        side_next.write(SIDE(meta.flow), end);

        if (meta.payload.length != end - first) {  // cut short, or too long to search
            side[WHOLE] = 0;
            side[HISTORY_LENGTH] = 0;
            return;
        }
        if (meta.payload.length + (bit<32>)side[HISTORY_LENGTH] >= HISTORY_BYTES) {
            side[WHOLE] = 1;
            side[HISTORY_LENGTH] = HISTORY_BYTES;
        } else {
            side[HISTORY_LENGTH] = side[HISTORY_LENGTH] + (bit<8>)meta.payload.length;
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
        side_history.write(SIDE(meta.flow), history);
        meta.carried.phase = phase_t.PASS;
    }
}
