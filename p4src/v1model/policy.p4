// The policy memory. One pass tests one policy, and takes its match or mismatch branch.

control RunPolicy(inout metadata_t meta) {
    // Indexed by bank, ID and whether it matched.
    @name(".branches") counter(4 * POLICY_IDS, CounterType.packets) branches;
    // Each policy's own state: the epoch in which it was written, and a count of packets.
    register<bit<64>>(2 * POLICY_IDS) policy_state;

    bit<1> fold_payload = 0;
    bit<32> search_limit = 0;
    bit<32> first_matching = 0;

    action branch(next_t on_match, next_t on_mismatch) {
        meta.search.on_match = on_match;
        meta.search.on_mismatch = on_mismatch;
    }
    @name(".test_headers") action test_headers(next_t on_match, next_t on_mismatch) {
        branch(on_match, on_mismatch);
    }
    @name(".count_packets")
    action count_packets(bit<32> nth, next_t on_match, next_t on_mismatch) {
        branch(on_match, on_mismatch);
        first_matching = nth;
    }
    @name(".search_patterns")
    action search_patterns(bit<1> fold, next_t on_match, next_t on_mismatch) {
        branch(on_match, on_mismatch);
        meta.search.exact = 1;
        fold_payload = fold;
        search_limit = meta.payload.length;
    }
    // A packet in an `instant` class matches by its headers. One in a `deep` class is searched to
    // its end, one in a `shallow` class to `depth`, and any other not at all.
    @name(".search_signatures")
    action search_signatures(bit<1> fold, classes_t instant, classes_t deep, classes_t shallow,
                             bit<32> depth, next_t on_match, next_t on_mismatch) {
        branch(on_match, on_mismatch);
        meta.search.exact = 0;
        fold_payload = fold;
        if ((instant & meta.carried.classes) != 0) {
            meta.search.matched = 1;
        } else if ((deep & meta.carried.classes) != 0) {
            search_limit = meta.payload.length;
        } else if ((shallow & meta.carried.classes) != 0) {
            search_limit = depth < meta.payload.length ? depth : meta.payload.length;
        }
    }
    @name(".policy_memory") table policy_memory {
        key = {
            meta.carried.bank   : exact @name("bank");
            meta.carried.policy : exact @name("policy");
        }
        actions = { test_headers; count_packets; search_patterns; search_signatures; }
        const default_action = test_headers(0, 0);
        size = 2 * POLICY_IDS;
    }

    @name(".headers_match") action headers_match() { meta.search.matched = 1; }
    @name(".header_tests") table header_tests {
        key = {
            meta.carried.bank           : exact   @name("bank");
            meta.carried.policy         : exact   @name("policy");
            meta.outer.ipv6             : ternary @name("ipv6");
            meta.outer.source           : ternary @name("source");
            meta.outer.destination      : ternary @name("destination");
            meta.outer.protocol         : ternary @name("protocol");
            meta.outer.has_ports        : ternary @name("has_ports");
            meta.outer.source_port      : range   @name("source_port");
            meta.outer.destination_port : range   @name("destination_port");
            meta.outer.tcp_flags        : ternary @name("tcp_flags");
        }
        actions = { headers_match; @defaultonly NoAction; }
        size = HEADER_TEST_SIZE;
    }

    apply {
        meta.carried.policy = meta.carried.next[15:0];
        bit<32> cell = (bit<32>)(meta.carried.bank ++ meta.carried.policy);

        if (meta.carried.phase == phase_t.SEARCHED) {
            meta.carried.content_matched = meta.carried.content_matched | meta.search.matched;
        } else {
            meta.search.matched = 0;
            switch (policy_memory.apply().action_run) {
                test_headers: { header_tests.apply(); }
                count_packets: {
                    bit<64> stored;
                    policy_state.read(stored, cell);
                    bit<32> seen = stored[63:32] == meta.carried.epoch ? stored[31:0] |+| 1 : 1;
                    policy_state.write(cell, meta.carried.epoch ++ seen);
                    meta.search.matched = (bit<1>)(seen >= first_matching);
                }
            }
            bool drops = meta.search.on_match[23:16] == NEXT_DROP_SIGNATURE;
            bool is_unreadable = meta.flow.ciphertext != 0 && meta.search.exact == 0;
            if (search_limit != 0 && !is_unreadable && !(drops && meta.payload.host_decides == 1)) {
                if (search_limit * ((bit<32>)meta.carried.passes + 1) <= MAX_SEARCHED_BYTES) {
                    start_search(meta, fold_payload, search_limit);
                    return;
                }
                mark_uncertain(meta.carried, UNCERTAIN_OVERSIZE);
            }
        }

        branches.count(cell << 1 | (bit<32>)meta.search.matched);
        events.count(EVENT_PASSES);
        meta.carried.passes = meta.carried.passes + 1;
        meta.carried.next = meta.search.matched == 1 ? meta.search.on_match
                                                     : meta.search.on_mismatch;
    }
}
