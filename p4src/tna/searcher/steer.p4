// Chooses the core of the packet's service.
//
// A flow hashes to one of its service's *bundles*, and the map gives each bundle a home and a
// second choice. The migration table overrides the map: it has a core for each entry of the flow
// table. That is the home at the flow's start, so a new map moves no live flow, until the flow is
// an elephant, its home is overloaded and its service lets it move.

#define CORE_COUNTER(NAME) \
    Counter<bit<64>, bit<12>>(CORE_IDS, CounterType_t.PACKETS_AND_BYTES) NAME;

control Steer(inout headers_t hdr, inout metadata_t meta, out bit<8> chosen) {
    CORE_COUNTER(core_overloaded)
    CORE_COUNTER(core_relieved)
    bit<16> bundle;
    bit<32> most_backlog;
    bit<8> movable;
    bit<16> home;
    bit<16> second;
    bit<16> packets = 0;
    bit<8> overloaded;
    bit<16> former;

    action by_flow(bit<32> threshold, bit<8> moves) {
        bundle = hdr.carried.index;
        most_backlog = threshold;
        movable = moves;
    }
    action by_addresses(bit<32> threshold) {
        bundle = hdr.carried.slot;
        most_backlog = threshold;
        movable = 0;
    }
    table service_cores {
        key = {
            BANK_KEY
            hdr.report.service : exact @name("service");
            hdr.carried.whole  : exact @name("whole");  // fragments have no ports to go by
        }
        actions = { by_flow; by_addresses; }
        const default_action = by_addresses(0xFFFFFFFF);
        size = 4 * SERVICES;
    }

    action choose(bit<16> core, bit<16> second_core) {
        home = core;
        second = second_core;
        chosen = 1;
    }
    action choose_none() {
        home = NO_CORE;
        second = NO_CORE;
        chosen = 0;
    }
    table bundles {
        key = {
            BANK_KEY
            hdr.report.service : exact @name("service");
            bundle[7:0]        : exact @name("bundle");
        }
        actions = { choose; @defaultonly choose_none; }
        const default_action = choose_none;
        size = 2 * SERVICES * HASH_BUNDLES;
    }

    // As of the core's last progress report.
    Register<bit<32>, bit<12>>(CORE_IDS) core_backlog;
    RegisterAction<bit<32>, bit<12>, bit<8>>(core_backlog) weigh = {
        void apply(inout bit<32> backlog, out bit<8> too_much) {
            too_much = 0;
            if (backlog >= most_backlog) { too_much = 1; }
        }
    };
    RegisterAction<bit<32>, bit<12>, bit<8>>(core_backlog) note_backlog = {
        void apply(inout bit<32> backlog) { backlog = hdr.carried.sequence; }
    };

    Register<bit<16>, flow_index_t>(FLOW_ENTRIES) migrations;
    RegisterAction<bit<16>, flow_index_t, bit<16>>(migrations) place = {
        void apply(inout bit<16> core, out bit<16> result) {
            core = home;
            result = core;
        }
    };
    RegisterAction<bit<16>, flow_index_t, bit<16>>(migrations) recall = {
        void apply(inout bit<16> core, out bit<16> result) {
            if (core == NO_CORE) { core = home; }
            result = core;
        }
    };
    RegisterAction<bit<16>, flow_index_t, bit<16>>(migrations) migrate = {
        void apply(inout bit<16> core, out bit<16> before) {
            before = core;
            core = second;
        }
    };
    action go_home() { hdr.report.core = home; }
    @hidden action place_flow() { hdr.report.core = place.execute(FLOW_INDEX); }
    @hidden action recall_flow() { hdr.report.core = recall.execute(FLOW_INDEX); }
    @hidden action move_flow() {
        former = migrate.execute(FLOW_INDEX);
        hdr.report.core = second;
    }
    @hidden table placement {
        key = {
            hdr.carried.tracked : ternary;
            hdr.carried.fresh   : ternary;
            packets             : ternary;
            movable             : ternary;
            overloaded          : ternary;
        }
        actions = { go_home; place_flow; recall_flow; move_flow; }
        const entries = {
            (0, _, _, _, _): go_home();
            (1, 1, _, _, _): place_flow();
            (1, 0, 0 &&& 65536 - ELEPHANT_PACKETS, _, _): recall_flow();
            (1, 0, _, 1, 1): move_flow();
            (1, 0, _, _, _): recall_flow();
        }
    }

    // The cores to which a service may still send its live flows.
    action stay() {}
    table core_standings {
        key = {
            BANK_KEY
            hdr.report.service : exact @name("service");
            hdr.report.core    : exact @name("core");
        }
        actions = { stay; @defaultonly go_home; }
        const default_action = go_home;
        size = STANDING_ROWS;
    }

    LEASE_ACTIONS(chosen)

    apply {
        service_cores.apply();
        bundles.apply();
        if (hdr.carried.tracked == 1) {
            DetectElephant.apply(hdr, packets);
        }
        if (hdr.carried.op == OP_BACKLOG) {
            note_backlog.execute(hdr.report.core[11:0]);
        } else if (hdr.carried.op != OP_PROGRESS && hdr.carried.op != OP_LEASE) {
            overloaded = weigh.execute(home[11:0]);
            if (overloaded == 1) {
                core_overloaded.count(home[11:0]);
            }
            switch (placement.apply().action_run) {
                move_flow: {
                    if (former != second) {
                        core_relieved.count(home[11:0]);
                    }
                }
                recall_flow: { core_standings.apply(); }
            }
        }
        if (hdr.carried.op == OP_LEASE) {
            renew_lease();
        } else if (hdr.carried.op == OP_LIVE && chosen == 1) {
            check_lease();
        }
    }
}
