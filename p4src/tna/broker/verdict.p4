// To the wire, a core, both or neither. Only if it is both does the core get a mirrored copy.

// What the ACL and the flow's verdict leave to be done
#define FATE_INSPECT 0
#define FATE_PLUGIN 1
#define FATE_PASS 2
#define FATE_DROP 3
#define FATE_SHUNT 4

#define IS_TRAFFIC CARRIED.op[0:0] == 0  // OP_LIVE or OP_FOREIGN
#define NO_ROUTE REASONS + DROPPED_NO_ROUTE
#define UNTRACKED 0x80  // in from_host_t.flags: an earlier pipe had no entry for the order's flow
#define EVENT_COUNTER(NAME) \
    Counter<bit<64>, bit<8>>(2 * COUNTER_CELLS, CounterType_t.PACKETS_AND_BYTES) NAME;

// A stage has four counters, so `events` also has the drops, and `events_beside` what is shed.
struct counts_t {
    bit<8> event;  // a cell of each; 0 for none
    bit<8> beside;
    bit<8> for_core;
}

control Decide(inout headers_t hdr, inout metadata_t meta, inout deparsing_t deparsing,
               inout queueing_t queueing) {
    EVENT_COUNTER(events)
    EVENT_COUNTER(events_received)
    EVENT_COUNTER(events_blocked)
    EVENT_COUNTER(events_beside)
    EVENT_COUNTER(events_flagged)
    Counter<bit<64>, bit<12>>(CORE_IDS, CounterType_t.PACKETS_AND_BYTES) core_given;
    counts_t counts = { 0, 0, 0 };
    bit<8> fate;
    bit<8> dropped = 0;
    PortId_t sender_port = 0;

    action to_wire(PortId_t device_port) { meta.wire_port = device_port; }
    table exits {
        key = { BANK_KEY hdr.report.out_port : exact @name("port"); }
        actions = { to_wire; @defaultonly NoAction; }
        const default_action = NoAction;
        size = 2 * FIRST_HOST_PORT;
    }
    action to_sender(PortId_t device_port) { sender_port = device_port; }
    table senders {
        key = { BANK_KEY hdr.from_host.ingress_port : exact @name("port"); }
        actions = { to_sender; @defaultonly NoAction; }
        const default_action = NoAction;
        size = 2 * FIRST_HOST_PORT;
    }

    @hidden action conclude(bit<8> found, bit<8> reason) {
        fate = found;
        dropped = reason;
    }
    @hidden action name_plugin() {
        fate = FATE_PLUGIN;
        hdr.report.plugin = CARRIED.next_id;
    }
    @hidden table fates {
        key = {
            CARRIED.op                    : ternary;
            meta.source_blocked[0:0]      : ternary;
            meta.destination_blocked[0:0] : ternary;
            CARRIED.next_kind             : ternary;
            meta.flow.verdict             : ternary;
        }
        actions = { conclude; name_plugin; }
        const entries = {
            (_, _, _, NEXT_DENY, _): conclude(FATE_DROP, DROPPED_ACL);
            (OP_LIVE, 1, _, _, _): conclude(FATE_DROP, DROPPED_ACL);
            (OP_LIVE, _, 1, _, _): conclude(FATE_DROP, DROPPED_ACL);
            (OP_LIVE, _, _, NEXT_DROP, _): conclude(FATE_DROP, DROPPED_POLICY);
            (OP_LIVE, _, _, NEXT_SHUNT, _): conclude(FATE_SHUNT, 0);
            (OP_LIVE, _, _, _, HAS(DROPPED)): conclude(FATE_DROP, DROPPED_FLOW);
            (OP_LIVE, _, _, NEXT_PLUGIN, _): name_plugin();
            (OP_LIVE, _, _, _, _): conclude(FATE_INSPECT, 0);
        }
        const default_action = conclude(FATE_PASS, 0);
    }

    @hidden action end_here(bit<8> event) {
        deparsing.drop_ctl = 1;
        counts.event = event;
    }
    @hidden action drop() {
        deparsing.drop_ctl = 1;
        counts.event = dropped | REASONS;
    }
    @hidden action forward() {
        queueing.ucast_egress_port = meta.wire_port;
        counts.event = EVENT_FORWARDED;
    }
    @hidden action forward_spared() {
        forward();
        counts.beside = hdr.report.shed | REASONS;
    }
    @hidden action end_spared() {
        end_here(NO_ROUTE);
        counts.beside = hdr.report.shed | REASONS;
    }
    @hidden action forward_shunted() {
        forward();
        counts.beside = REASONS + SHED_SHUNT;
    }
    @hidden action end_shunted() {
        end_here(NO_ROUTE);
        counts.beside = REASONS + SHED_SHUNT;
    }
    @hidden action find_no_core(bit<8> beside) {
        hdr.report.core = NO_CORE;
        counts.for_core = 1;
        counts.beside = beside;
    }
    @hidden action forward_unserved(bit<8> beside) {
        forward();
        find_no_core(beside);
    }
    @hidden action end_unserved(bit<8> beside, bit<8> event) {
        end_here(event);
        find_no_core(beside);
    }
    @hidden action give(bit<8> flags) {
        queueing.ucast_egress_port = meta.core.port;
        queueing.qid = meta.core.queue;
        hdr.report.op = meta.core.way;
        hdr.report.flags = hdr.report.flags | flags;
        counts.event = EVENT_CONSUMED;
        counts.for_core = 1;
    }
    @hidden action forward_and_copy() {
        forward();
        deparsing.mirror_type = MIRROR_COPY;
        hdr.report.flags = hdr.report.flags | (FLAG_TO_CORE | FLAG_FORWARDED);
        counts.beside = EVENT_COPIED;
        counts.for_core = 1;
    }
#define FOR_HELD(FATE, SPARED, MANNERS, CLOSED)                         \
    (FATE, SPARED, HAS(MANNERS), 1, _): give(FLAG_TO_CORE | FLAG_HELD); \
    (FATE, SPARED, HAS(MANNERS | CLOSED), _, _):                        \
        end_unserved(EVENT_UNJUDGED, REASONS + DROPPED_NO_CORE);                  \
    (FATE, SPARED, HAS(MANNERS), _, NO_PORT):                           \
        end_unserved(EVENT_UNJUDGED, NO_ROUTE);                 \
    (FATE, SPARED, HAS(MANNERS), _, _): forward_unserved(EVENT_UNJUDGED);
    @hidden table destinations {
        key = {
            fate                     : ternary;
            meta.flow.spared         : ternary;
            meta.service.manner      : ternary;
            meta.core.chosen         : ternary;
            hdr.report.out_port      : ternary;
        }
        actions = {
            drop; end_here; forward; forward_spared; end_spared; forward_shunted; end_shunted;
            forward_unserved; end_unserved; give; forward_and_copy;
        }
        const entries = {
            (FATE_DROP, _, _, _, _): drop();
            (FATE_SHUNT, _, _, _, NO_PORT): end_shunted();
            (FATE_SHUNT, _, _, _, _): forward_shunted();
            FOR_HELD(FATE_PLUGIN, _, 0, PLUGINS_FAIL_CLOSED)
            (FATE_INSPECT, 1, _, _, NO_PORT): end_spared();
            (FATE_INSPECT, 1, _, _, _): forward_spared();
            FOR_HELD(FATE_INSPECT, 0, HOLDS, FAILS_CLOSED)
            (FATE_INSPECT, 0, HAS(MIRRORS), 1, NO_PORT): give(FLAG_TO_CORE);
            (FATE_INSPECT, 0, HAS(MIRRORS), 1, _): forward_and_copy();
            (FATE_INSPECT, 0, HAS(MIRRORS), _, NO_PORT): end_unserved(0, NO_ROUTE);
            (FATE_INSPECT, 0, HAS(MIRRORS), _, _): forward_unserved(0);
            (_, _, _, _, NO_PORT): end_here(NO_ROUTE);
        }
        const default_action = forward;
    }

    @hidden action hand_back(bit<8> beside) {
        counts.beside = beside;
        queueing.ucast_egress_port = meta.wire_port;
        hdr.from_host.setInvalid();
        counts.event = EVENT_HANDED_BACK;
    }
    @hidden action end_unjudged() {
        end_here(EVENT_CONTROL);
        counts.beside = EVENT_UNJUDGED;
    }
    @hidden action go_on(bit<8> flags) {
        queueing.ucast_egress_port = meta.next_stop;
        hdr.from_host.flags = hdr.from_host.flags | flags;
    }
    @hidden action answer(bit<8> reason) {
        queueing.ucast_egress_port = sender_port;
        hdr.report.op = hdr.from_host.op;
        hdr.report.uncertain = reason;
        counts.event = EVENT_CONTROL;
    }
#define ASKS HAS(WANT_ANSWER)
#define FOR_VERDICT(OP)                                                                    \
    (OP_ORDER, OP, _, ASKS, 0, 0, _): answer(UNCERTAIN_COLLISION);                         \
    (OP_ORDER, OP, _, HAS(WANT_ANSWER | UNTRACKED), _, 0, _): answer(UNCERTAIN_COLLISION); \
    (OP_ORDER, OP, _, ASKS, _, 0, _): answer(0);
#define TOURS(OP)                                           \
    (OP_ORDER, OP, _, _, _, 0, _): end_here(EVENT_CONTROL); \
    (OP_ORDER, OP, _, _, 0, _, _): go_on(UNTRACKED);        \
    (OP_ORDER, OP, _, _, _, _, _): go_on(0);
    @hidden table obedience {
        key = {
            CARRIED.op          : ternary;
            hdr.from_host.op    : ternary;
            meta.service.manner : ternary;
            hdr.from_host.flags : ternary;
            meta.flow.tracked   : ternary;
            meta.next_stop      : ternary;
            hdr.report.out_port : ternary;
        }
        actions = { end_here; end_unjudged; hand_back; go_on; answer; }
        const entries = {
            (OP_ORDER, OP_HAND_BACK, FAILS_CLOSED, HAS(NOT_JUDGED), _, _, _): end_unjudged();
            (OP_ORDER, OP_HAND_BACK, _, _, _, _, NO_PORT): end_here(EVENT_HANDED_BACK);
            (OP_ORDER, OP_HAND_BACK, _, HAS(NOT_JUDGED), _, _, _): hand_back(EVENT_UNJUDGED);
            (OP_ORDER, OP_HAND_BACK, _, _, _, _, _): hand_back(0);
            (OP_ORDER, OP_PROGRESS, _, _, _, _, _): end_here(EVENT_CONTROL);
            (OP_ORDER, OP_BARRIER, _, _, _, 0, _): answer(0);
            (OP_ORDER, OP_UNSHUNT, _, ASKS, _, 0, _): answer(0);
            FOR_VERDICT(OP_SHUNT) FOR_VERDICT(OP_DROP_FLOW)
            TOURS(OP_BARRIER) TOURS(OP_SHUNT) TOURS(OP_UNSHUNT) TOURS(OP_DROP_FLOW)
            TOURS(OP_LEASE) TOURS(OP_RELEASE) TOURS(OP_COLLECT)
        }
        const default_action = end_here(EVENT_REFUSED);
    }

    apply {
        exits.apply();
        senders.apply();
        if (IS_TRAFFIC) { events_received.count(EVENT_RECEIVED); }
        if (CARRIED.op == OP_LIVE && (meta.source_blocked == 1 || meta.destination_blocked == 1)) {
            events_blocked.count(0);
        }
        fates.apply();
        if (IS_TRAFFIC) {
            destinations.apply();
        } else {
            obedience.apply();
        }
        if (counts.event != 0) { events.count(counts.event); }
        if (counts.beside != 0) { events_beside.count(counts.beside); }
        if (counts.for_core == 1) { core_given.count(hdr.report.core[11:0]); }
        if (counts.for_core == 1 && hdr.report.flags[0:0] == 1) {
            events_flagged.count(EVENT_FLAGGED);
        }
    }
}
