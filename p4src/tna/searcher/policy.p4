// The policy memory. One pass tests one policy, and takes its match or mismatch branch.

struct branch_t { bit<8> kind; bit<16> id; }

control RunPolicy(inout headers_t hdr, inout metadata_t meta) {
    // Indexed by bank, ID and whether it matched.
    Counter<bit<64>, bit<14>>(4 * NUMBERS, CounterType_t.PACKETS) branches;
    Hash<bit<14>>(HashAlgorithm_t.IDENTITY) branch_cell;
    // Each policy's own state: the epoch in which it was written, and a count of packets.
    Register<words_t, bit<13>>(2 * NUMBERS) policy_state;
    Hash<bit<13>>(HashAlgorithm_t.IDENTITY) policy_cell;
    Counter<bit<64>, bit<8>>(PRIORITIES, CounterType_t.PACKETS_AND_BYTES) chains_cut;

    branch_t if_match;
    branch_t if_mismatch;
    bit<8> spare_passes;
    bit<32> to_go;
    bit<32> counted;
    classes_t in_instant;
    classes_t in_deep;
    classes_t in_shallow;
    bit<16> shallow_limit;

    action limit_passes(bit<8> passes) { spare_passes = passes |-| hdr.report.passes; }
    table pass_budget {
        key = { BANK_KEY hdr.carried.priority : exact @name("priority"); }
        actions = { limit_passes; }
        const default_action = limit_passes(0);
        size = 2 * PRIORITIES;
    }

    action test_headers(next_t on_match, next_t on_mismatch) {
        if_match = { on_match[23:16], on_match[15:0] };
        if_mismatch = { on_mismatch[23:16], on_mismatch[15:0] };
    }
    action count_packets(bit<32> nth, next_t on_match, next_t on_mismatch) {
        test_headers(on_match, on_mismatch);
        to_go = nth;
    }
    // A packet in an `instant` class matches by its headers. One in a `deep` class is searched to
    // its end, one in a `shallow` class to `depth`, and any other not at all.
    action search_payload(bit<7> search, classes_t instant, classes_t deep, classes_t shallow,
                          bit<16> depth, bit<7> skims, next_t on_match, next_t on_mismatch) {
        test_headers(on_match, on_mismatch);
        hdr.window.skims = skims;
        hdr.carried.search = search;
        in_instant = hdr.carried.classes & instant;
        in_deep = hdr.carried.classes & deep;
        in_shallow = hdr.carried.classes & shallow;
        shallow_limit = min(depth, hdr.carried.length);
    }
    table policy_memory {
        key = { BANK_KEY hdr.carried.next_id : exact @name("policy"); }
        actions = { test_headers; count_packets; search_payload; }
        const default_action = test_headers(0, 0);
        size = 2 * NUMBERS;
    }

    action headers_match() { hdr.window.matched = 1; }
    table header_tests {
        key = {
            BANK_KEY
            hdr.carried.next_id         : exact   @name("policy");
            hdr.ipv6.isValid()          : ternary @name("ipv6");
            meta.outer.source           : ternary @name("source");
            meta.outer.destination      : ternary @name("destination");
            hdr.carried.protocol        : ternary @name("protocol");
            hdr.ports.isValid()         : ternary @name("has_ports");
            meta.outer.source_port      : ternary @name("source_port");
            meta.outer.destination_port : ternary @name("destination_port");
            meta.outer.tcp_flags        : ternary @name("tcp_flags");
        }
        actions = { headers_match; @defaultonly NoAction; }
        const default_action = NoAction;
        size = HEADER_TEST_ROWS;
    }

    RegisterAction<words_t, bit<13>, bit<32>>(policy_state) count_one = {
        void apply(inout words_t stored, out bit<32> count) {
            if (stored.first == hdr.carried.epoch) {
                stored.second = stored.second |+| 1;
            } else {
                stored.first = hdr.carried.epoch;
                stored.second = 1;
            }
            count = stored.second;
        }
    };

    @hidden action count_packet() {
        counted = count_one.execute(policy_cell.get({ hdr.carried.bank, hdr.carried.next_id[11:0] }));
    }
    @hidden action subtract_count() { to_go = to_go |-| counted; }

    @hidden action cut_short() {
        chains_cut.count(hdr.carried.priority);
        hdr.window.uncertain = UNCERTAIN_BUDGET;
        hdr.carried.next_kind = NEXT_OUT;
    }
    @hidden action start_search() {
        hdr.window.phase = PHASE_WINDOW;
        hdr.window.done = 0;
        hdr.window.end = 0;
    }
    @hidden action end_pass() {
        branches.count(branch_cell.get({
            hdr.carried.bank, hdr.carried.next_id[11:0], hdr.window.matched[0:0]
        }));
        hdr.report.policy = hdr.carried.next_id;
        hdr.report.passes = hdr.report.passes + 1;
        hdr.window.matched = 0;
        hdr.window.phase = PHASE_PASS;
        meta.event = EVENT_PASSES;
    }
    @hidden action take_mismatch() {
        end_pass();
        hdr.carried.next_kind = if_mismatch.kind;
        hdr.carried.next_id = if_mismatch.id;
    }
    @hidden action take_match() {
        end_pass();
        hdr.carried.next_kind = if_match.kind;
        hdr.carried.next_id = if_match.id;
    }
    @hidden action take_content_match() {
        take_match();
        hdr.carried.content_matched = 1;
    }
    @hidden table outcomes {
        key = {
            hdr.window.left    : ternary;
            hdr.window.matched : ternary;
            hdr.window.phase   : ternary;
        }
        actions = { start_search; take_mismatch; take_match; take_content_match; }
        const entries = {
            (0, 0, _): take_mismatch();
            (0, _, PHASE_SEARCHED): take_content_match();
            (0, _, _): take_match();
        }
        const default_action = start_search;
    }

    apply {
        pass_budget.apply();
        // A full loop takes no new chain, so that it can finish those that it has.
        if (hdr.window.phase == PHASE_PASS &&
            (spare_passes == 0 || (hdr.window.congested == 1 && hdr.report.passes == 0))) {
            cut_short();
        } else {
            switch (policy_memory.apply().action_run) {
                test_headers: { header_tests.apply(); }
                count_packets: {
                    count_packet();
                    subtract_count();
                    if (to_go == 0) {
                        hdr.window.matched = 1;
                    }
                }
                search_payload: {
                    if (hdr.window.phase == PHASE_PASS) {
                        if (in_instant != 0) {
                            hdr.window.matched = 1;
                        } else if (in_deep != 0) {
                            hdr.window.left = hdr.carried.length;
                        } else if (in_shallow != 0) {
                            hdr.window.left = shallow_limit;
                        }
                    }
                }
            }
            outcomes.apply();
        }
    }
}
