// The egress: aims a packet's next trip, or takes the loop's headers off it.

#define CONGESTED_BITS 18:10  // of the loop's queue depth: 1,024 cells of 80 bytes

struct leaving_t {
    window_t      window;
    report_head_t head;
    stamp_t       stamp;
    wire_length_t wire_length;
    report_tail_t tail;
    history_t     history;
}

parser ParseLeaving(packet_in packet, out leaving_t hdr, out nothing_t meta,
                    out egress_intrinsic_metadata_t departure) {
    state start {
        packet.extract(departure);
        transition select(packet.lookahead<bit<8>>()) {
            WAY_AROUND: around;
            WAY_AGAIN: again;
            WAY_BARE: bare;
            WAY_COPY: copy;
            default: report;
        }
    }

    state around {
        packet.extract(hdr.window);
        transition accept;
    }

    state again {
        packet.extract(hdr.window);
        packet.advance(window_t.minSizeInBits());
        transition accept;
    }

    state bare {
        packet.advance(window_t.minSizeInBits() + report_t.minSizeInBits());
        transition accept;
    }

    state copy {
        packet.advance(copy_t.minSizeInBits() + 8 * LOOP_HEADER_BYTES);
        transition accept;
    }

    state report {
        packet.extract(hdr.window);
        packet.extract(hdr.head);
        packet.extract(hdr.tail);
        transition select(hdr.window.way) {
            WAY_ANSWER: from_host;
            default: accept;
        }
    }

    state from_host {
        packet.advance(64);
        packet.extract(hdr.wire_length);
        packet.advance(32);
        packet.extract(hdr.stamp);
        transition accept;
    }
}

#define REVERSED(WORD) { WORD[7:0], WORD[15:8], WORD[23:16], WORD[31:24] }
#define IN_SET(SET, N, IF_SO, IF_NOT) (N / 3 == SET ? IF_SO : IF_NOT)
#define LANE_BIT(SET, N) IN_SET(SET, N, 8w1 << N % 3, 8w0)
#define IS_CANDIDATE(SET, N) LANE_BIT(SET, N) &&& LANE_BIT(SET, N)
#define ENTRY_CANDIDATE(N)                                                                    \
    (_, 0, IS_CANDIDATE(0, N), IS_CANDIDATE(1, N), IS_CANDIDATE(2, N), IS_CANDIDATE(3, N), _, _): \
        verify_lane(N + 1, ~LANE_BIT(0, N), ~LANE_BIT(1, N), ~LANE_BIT(2, N), ~LANE_BIT(3, N));

control Leave(inout leaving_t hdr, inout nothing_t meta, in egress_intrinsic_metadata_t departure,
              in egress_intrinsic_metadata_from_parser_t parsing,
              inout egress_intrinsic_metadata_for_deparser_t deparsing,
              inout egress_intrinsic_metadata_for_output_port_t output) {
    Hash<bit<32>>(HashAlgorithm_t.IDENTITY) reverse_older;
    Hash<bit<32>>(HashAlgorithm_t.IDENTITY) reverse_newer;

    @hidden action next_block() {
        hdr.window.phase = PHASE_SKIM;
        hdr.window.end = hdr.window.done + WINDOW_BYTES;
        hdr.window.done = hdr.window.done + WINDOW_BYTES;
        hdr.window.left = hdr.window.left - WINDOW_BYTES;
    }
    @hidden action pass_over(bit<8> phase) {
        bit<16> passed = hdr.window.end;
        hdr.window.phase = phase;
        hdr.window.left = hdr.window.left - passed;
        hdr.window.end = hdr.window.done + passed;
        hdr.window.done = hdr.window.done + passed;
    }
    @hidden action verify_lane(bit<16> end, bit<8> rest0, bit<8> rest1, bit<8> rest2,
                               bit<8> rest3) {
        hdr.window.phase = PHASE_VERIFY;
        hdr.window.end = hdr.window.done + end;
        hdr.window.candidates0 = hdr.window.candidates0 & rest0;
        hdr.window.candidates1 = hdr.window.candidates1 & rest1;
        hdr.window.candidates2 = hdr.window.candidates2 & rest2;
        hdr.window.candidates3 = hdr.window.candidates3 & rest3;
    }
    @hidden action go_to(bit<8> phase) {
        hdr.window.phase = phase;
        hdr.window.left = 0;
        hdr.window.candidates0 = 0;
        hdr.window.candidates1 = 0;
        hdr.window.candidates2 = 0;
        hdr.window.candidates3 = 0;
    }
    @hidden table after_deep_trip {
        key = {
            hdr.window.phase       : ternary;
            hdr.window.matched     : ternary;
            hdr.window.candidates0 : ternary;
            hdr.window.candidates1 : ternary;
            hdr.window.candidates2 : ternary;
            hdr.window.candidates3 : ternary;
            hdr.window.left        : ternary;
            hdr.window.end[7:0]    : ternary;
        }
        actions = { next_block; pass_over; verify_lane; go_to; }
        const entries = {
            (PHASE_REMEMBER, _, _, _, _, _, _, _): go_to(PHASE_PASS);
            (PHASE_SKIM, _, _, _, _, _, 0, _): go_to(PHASE_SEARCHED);  // the frame was cut short
            (PHASE_SKIM, _, _, _, _, _, _, SKIM_WINDOWS * WINDOW_BYTES): pass_over(PHASE_SKIM);
            (PHASE_SKIM, _, _, _, _, _, _, _): pass_over(PHASE_WINDOW);
            EACH_LANE(ENTRY_CANDIDATE)
            (_, 1, _, _, _, _, _, _): go_to(PHASE_SEARCHED);
            (_, _, _, _, _, _, 0 &&& 0xFFF8, _): go_to(PHASE_SEARCHED);  // up to WINDOW_BYTES
            (_, _, _, _, _, _, 8 &&& 0xFFFC, _): go_to(PHASE_SEARCHED);
            (_, _, _, _, _, _, WINDOW_BYTES, _): go_to(PHASE_SEARCHED);
        }
        const default_action = next_block();
    }

    // An action is one stage's work, so the aim takes three.
    @hidden action aim_at_end() {
        hdr.window.way = WAY_AROUND;
        hdr.window.aim = hdr.window.start + hdr.window.end;
    }
    @hidden action align_aim(bit<1> congested) {
        hdr.window.aim = hdr.window.aim << 2;
        hdr.window.congested = congested;
    }
    @hidden table congestion {
        key = { departure.deq_qdepth[CONGESTED_BITS] : exact; }
        actions = { align_aim; }
        const entries = { 0: align_aim(0); }
        const default_action = align_aim(1);
    }
    @hidden action aim_back(bit<16> negative) { hdr.window.aim = hdr.window.aim + negative; }
    @hidden table key_starts {
        key = { hdr.window.phase : exact; }
        actions = { aim_back; }
        const entries = {
            PHASE_VERIFY: aim_back(65536 - 4 * LONG_KEY_BYTES + AIM_LONG_KEY);
            PHASE_SKIM: aim_back(65536 - 4 * SKIM_KEY_BYTES + AIM_SKIM);
        }
        const default_action = aim_back(65536 - 4 * (LANE_KEY_BYTES - 1));
    }

    @hidden action add_history() {
        hdr.history.setValid();
        hdr.history.length = hdr.window.history_length;
        hdr.history.newer = reverse_newer.get(REVERSED(hdr.window.newer));
        hdr.history.none = 0;
    }
    @hidden action finish_history() {
        hdr.history.older = reverse_older.get(REVERSED(hdr.window.older));
        hdr.window.setInvalid();
    }
    @hidden action add_no_stamp() {
        hdr.stamp = { 0 };
        hdr.wire_length = { 0 };
    }

    apply {
        if (hdr.head.isValid()) {
            add_history();
            if (hdr.window.way == WAY_HOST) {
                add_no_stamp();
            }
            finish_history();
        } else if (hdr.window.isValid()) {
            if (hdr.window.way == WAY_AGAIN) {
                after_deep_trip.apply();
            }
            if (hdr.window.phase == PHASE_SKIM &&
                (hdr.window.skims == 0 || hdr.window.left[15:SKIM_LEFT_BITS] == 0)) {
                hdr.window.phase = PHASE_WINDOW;
            }
            aim_at_end();
            congestion.apply();
            key_starts.apply();
        }
    }
}

control DeparseLeaving(packet_out packet, inout leaving_t hdr, in nothing_t meta,
                       in egress_intrinsic_metadata_for_deparser_t deparsing) {
    apply { packet.emit(hdr); }
}
