// Follows one direction of a TCP stream, so that a search can start in the segments before.
//
// The sequence number and the history change on one trip, so segments that are in the loop
// together cannot come between them. Whatever does not continue the stream is uncertain.
//
// A register cannot shift, so the history is a ring: the byte with sequence number N is kept at
// N mod 8. A segment's last bytes are turned to fit, and what was there is turned back.

#define BROKEN 0x8000  // in `filled`: the bytes do not go back to the stream's first

#define SHIFTED(NAME, BY, TO_OLDER, TO_NEWER, OLDER, NEWER)   \
    @hidden action NAME() {                                   \
        funnel_shift_right(TO_OLDER, NEWER, OLDER, 8 * BY);   \
        funnel_shift_right(TO_NEWER, OLDER, NEWER, 8 * BY);   \
    }
// Actions NAME0 to NAME7, which turn eight bytes to the right by that many.
#define TURNS(NAME, TO, FROM)                                                          \
    @hidden action NAME##0() { TO.older = FROM.older; TO.newer = FROM.newer; }         \
    SHIFTED(NAME##1, 1, TO.older, TO.newer, FROM.older, FROM.newer)                    \
    SHIFTED(NAME##2, 2, TO.older, TO.newer, FROM.older, FROM.newer)                    \
    SHIFTED(NAME##3, 3, TO.older, TO.newer, FROM.older, FROM.newer)                    \
    @hidden action NAME##4() { TO.older = FROM.newer; TO.newer = FROM.older; }         \
    SHIFTED(NAME##5, 1, TO.older, TO.newer, FROM.newer, FROM.older)                    \
    SHIFTED(NAME##6, 2, TO.older, TO.newer, FROM.newer, FROM.older)                    \
    SHIFTED(NAME##7, 3, TO.older, TO.newer, FROM.newer, FROM.older)
#define LIST_IN(N) turn_in##N;
#define LIST_BACK(N) turn_back##N;
#define ENTRY_IN(N) N: turn_in##N();

#define LAST_BYTES(N) ((128w1 << 8 * N) - 1)
#define KEPT(N, END) (~((LAST_BYTES(N) << 64 | LAST_BYTES(N)) >> 8 * END))
#define ENTRY_KEPT(N, END) (N, END): keep(KEPT(N, END)[63:32], KEPT(N, END)[31:0]);
#define ENTRIES_KEPT(N)                                                  \
    ENTRY_KEPT(N, 0) ENTRY_KEPT(N, 1) ENTRY_KEPT(N, 2) ENTRY_KEPT(N, 3)  \
    ENTRY_KEPT(N, 4) ENTRY_KEPT(N, 5) ENTRY_KEPT(N, 6) ENTRY_KEPT(N, 7)
#define ENTRIES_TRIM(N)                                                         \
    N: trim(N, LAST_BYTES(N)[63:32], LAST_BYTES(N)[31:0]);                      \
    BROKEN + N: trim_broken(N, LAST_BYTES(N)[63:32], LAST_BYTES(N)[31:0]);

#define RING_WORD(WORD)                                                          \
    Register<bit<32>, bit<16>>(2 * FLOW_ENTRIES) side_##WORD;                    \
    RegisterAction<bit<32>, bit<16>, bit<32>>(side_##WORD) exchange_##WORD = {   \
        void apply(inout bit<32> stored, out bit<32> before) {                   \
            before = stored;                                                     \
            stored = (stored & kept.WORD) | fresh.WORD;                          \
        }                                                                        \
    };

struct ring_t { bit<32> older; bit<32> newer; }

control FollowSegment(inout headers_t hdr) {
    Hash<bit<16>>(HashAlgorithm_t.IDENTITY) side_cell;
    Hash<bit<32>>(HashAlgorithm_t.IDENTITY) widen;
    bit<16> side;
    bit<32> end;
    bit<32> next;
    bit<32> ahead;
    bit<32> gap;
    bit<16> filled;
    ring_t fresh;
    ring_t kept;

    @hidden action take_length() { end = widen.get({ 16w0, hdr.carried.length }); }
    @hidden action find_side() { side = side_cell.get({ FLOW_INDEX, hdr.carried.side[1:1] }); }
    @hidden action add_sequence() { end = end + hdr.carried.sequence; }

    Register<bit<32>, bit<16>>(2 * FLOW_ENTRIES) side_next;
    RegisterAction<bit<32>, bit<16>, bit<32>>(side_next) set_next = {
        void apply(inout bit<32> stored, out bit<32> before) {
            before = stored;
            stored = end;
        }
    };
    RegisterAction<bit<32>, bit<16>, bit<32>>(side_next) advance_next = {
        void apply(inout bit<32> stored, out bit<32> before) {
            before = stored;
            if (stored == hdr.carried.sequence) { stored = end; }
        }
    };
    RegisterAction<bit<32>, bit<16>, bit<32>>(side_next) leap_next = {
        void apply(inout bit<32> stored, out bit<32> before) {
            before = stored;
            if (stored <= hdr.carried.sequence) { stored = end; }
        }
    };
    @hidden action start_here() { next = set_next.execute(side); }
    @hidden action only_in_order() { next = advance_next.execute(side); }
    @hidden action also_past_gaps() { next = leap_next.execute(side); }
    @hidden table move_next {
        key = {
            hdr.carried.syn            : ternary;
            hdr.carried.seen           : ternary;
            hdr.carried.drop_uncertain : ternary;
        }
        actions = { start_here; only_in_order; also_past_gaps; }
        const entries = {
            (1, _, _): start_here();
            (_, 0, _): start_here();
            (_, _, 1): only_in_order();  // the sender will repeat the rest
            (_, _, 0): also_past_gaps();
        }
    }
    @hidden action measure() {
        ahead = hdr.carried.sequence |-| next;
        gap = hdr.carried.sequence ^ next;
        next = next - end;  // negative if the segment has new bytes
    }

    // Counts the bytes since the stream began or broke, and stops well short of BROKEN.
    Register<bit<16>, bit<16>>(2 * FLOW_ENTRIES) side_filled;
    RegisterAction<bit<16>, bit<16>, bit<16>>(side_filled) fill_from_start = {
        void apply(inout bit<16> stored) { stored = hdr.carried.length; }
    };
    RegisterAction<bit<16>, bit<16>, bit<16>>(side_filled) fill_from_break = {
        void apply(inout bit<16> stored) { stored = hdr.carried.length + BROKEN; }
    };
    RegisterAction<bit<16>, bit<16>, bit<16>>(side_filled) fill_further = {
        void apply(inout bit<16> stored, out bit<16> before) {
            before = stored;
            if (stored < 8 || stored >= BROKEN) { stored = stored |+| hdr.carried.length; }
        }
    };
    @hidden action begin() {
        fill_from_start.execute(side);
        filled = 0;
    }
    @hidden action begin_again(bit<8> reason) {
        fill_from_break.execute(side);
        filled = 0;
        hdr.window.uncertain = reason;
    }
    @hidden action extend() { filled = fill_further.execute(side); }
    @hidden action ignore(bit<8> reason) { hdr.window.uncertain = reason; }
    @hidden table continuity {
        key = {
            hdr.carried.syn            : ternary;
            hdr.carried.seen           : ternary;
            hdr.carried.drop_uncertain : ternary;
            hdr.carried.length         : ternary;
            gap                        : ternary;
            ahead                      : ternary;
            next[31:31]                : ternary;
        }
        actions = { begin; begin_again; extend; ignore; }
        const entries = {
            (1, 0, _, _, _, _, _): begin();
            (1, _, _, 0, _, _, _): begin_again(0);
            (1, _, _, _, _, _, _): begin_again(UNCERTAIN_HISTORY);
            (_, 0, _, _, _, _, _): begin_again(UNCERTAIN_HISTORY);
            (_, _, _, _, 0, _, _): extend();
            (_, _, _, _, _, 0, 0): ignore(UNCERTAIN_RETRANSMISSION);
            (_, _, _, _, _, 0, 1): ignore(UNCERTAIN_OUT_OF_ORDER);
            (_, _, 1, _, _, _, 0): ignore(UNCERTAIN_RETRANSMISSION);
            (_, _, 1, _, _, _, 1): ignore(UNCERTAIN_OUT_OF_ORDER);
            (_, _, 0, _, _, _, _): begin_again(UNCERTAIN_OUT_OF_ORDER);
        }
    }

    TURNS(turn_in, fresh, hdr.before)
    @hidden table into_ring {
        key = { end[2:0] : exact; }
        actions = { EIGHT(LIST_IN) }
        const entries = { EIGHT(ENTRY_IN) }
    }

    // A segment of under eight bytes leaves some of the ring as it is.
    @hidden action keep(bit<32> older, bit<32> newer) {
        kept = { older, newer };
        fresh.older = fresh.older & ~older;
        fresh.newer = fresh.newer & ~newer;
    }
    @hidden table short_segments {
        key = { hdr.carried.length : exact; end[2:0] : exact; }
        actions = { keep; }
        const entries = { EIGHT(ENTRIES_KEPT) }
        const default_action = keep(0, 0);
    }

    RING_WORD(older)
    RING_WORD(newer)

    TURNS(turn_back, hdr.window, hdr.before)
    @hidden table out_of_ring {
        key = { hdr.carried.sequence[2:0] : exact; }
        actions = { EIGHT(LIST_BACK) }
        const entries = {
            0: turn_back0(); 1: turn_back7(); 2: turn_back6(); 3: turn_back5();
            4: turn_back4(); 5: turn_back3(); 6: turn_back2(); 7: turn_back1();
        }
    }

    @hidden action trim(bit<8> length, bit<32> older, bit<32> newer) {
        hdr.window.history_length = length;
        hdr.window.older = hdr.window.older & older;
        hdr.window.newer = hdr.window.newer & newer;
    }
    @hidden action trim_broken(bit<8> length, bit<32> older, bit<32> newer) {
        trim(length, older, newer);
        hdr.window.uncertain = UNCERTAIN_HISTORY;
    }
    @hidden table short_histories {
        key = { filled : exact; }
        actions = { trim; trim_broken; }
        const entries = { EIGHT(ENTRIES_TRIM) }
        const default_action = trim(8, 0xFFFFFFFF, 0xFFFFFFFF);
    }

    apply {
        take_length();
        find_side();
        add_sequence();
        move_next.apply();
        into_ring.apply();
        measure();
        short_segments.apply();
        switch (continuity.apply().action_run) {
            ignore: {}
            default: {
                hdr.before.older = exchange_older.execute(side);
                hdr.before.newer = exchange_newer.execute(side);
                out_of_ring.apply();
                short_histories.apply();
            }
        }
    }
}
