// After the last policy: to the wire, a core, both or neither.

// What a packet asks of its flow. A waiting packet comes here on each trip, with the same result.
control Judge(inout headers_t hdr, inout metadata_t meta) {
    @hidden action conclude(bit<8> wish, bit<8> dropped, bit<8> shed, bit<8> flags) {
        meta.flow.wish = wish;
        hdr.report.dropped = dropped;
        hdr.report.shed = shed;
        hdr.report.flags = hdr.report.flags | flags;
    }
    @hidden action conclude_for_long(bit<8> wish, bit<8> dropped, bit<8> flags) {
        conclude(wish, dropped, 0, flags);
        hdr.carried.lifetime = LIFETIME_OPEN;
    }
    @hidden action unshunt() { meta.flow.lifts = 1; }
    @hidden action name_plugin() { hdr.report.plugin = hdr.carried.next_id; }
    @hidden table by_outcome {
        key = {
            hdr.carried.op              : ternary;
            hdr.carried.verdict         : ternary;
            hdr.carried.next_kind       : ternary;
            hdr.carried.content_matched : ternary;
            hdr.carried.segment         : ternary;
            hdr.carried.announced       : ternary;
            hdr.carried.host_decides    : ternary;
        }
        actions = { conclude; conclude_for_long; unshunt; name_plugin; NoAction; }
        const entries = {
            (OP_SHUNT, _, _, _, _, _, _): conclude_for_long(VERDICT_SHUNTED, 0, 0);
            (OP_DROP_FLOW, _, _, _, _, _, _): conclude_for_long(VERDICT_DROPPED, 0, 0);
            // A dropped flow outlives its FIN, RST or SYN: each could be forged to clear it.
            (_, VERDICT_DROPPED, _, _, _, _, _): conclude_for_long(VERDICT_DROPPED, 0, 0);
            (OP_UNSHUNT, _, _, _, _, _, _): unshunt();
            (_, _, NEXT_DROP, _, _, _, 1): conclude(VERDICT_NONE, DROPPED_POLICY, 0, 0);
            (_, _, NEXT_DROP_SIGNATURE, 1, _, _, 1): conclude(VERDICT_WATCHED, 0, 0, FLAG_FLAGGED);
            // Its bytes are in the history now, so the retransmission would not match again.
            (_, _, NEXT_DROP, 1, 1, _, _): conclude_for_long(VERDICT_DROPPED, DROPPED_POLICY, 0);
            (_, _, NEXT_DROP_SIGNATURE, 1, 1, _, _):
                conclude_for_long(VERDICT_DROPPED, DROPPED_SIGNATURE, FLAG_FLAGGED);
            (_, _, NEXT_DROP, _, _, _, _): conclude(VERDICT_NONE, DROPPED_POLICY, 0, 0);
            (_, _, NEXT_DROP_SIGNATURE, _, _, _, _):
                conclude(VERDICT_WATCHED, DROPPED_SIGNATURE, 0, FLAG_FLAGGED);
            (_, _, NEXT_DENY, _, _, _, _): conclude(VERDICT_NONE, DROPPED_ACL, 0, 0);
            (_, _, NEXT_FLAG, _, _, _, _): conclude(VERDICT_WATCHED, 0, 0, FLAG_FLAGGED);
            (_, _, NEXT_SHUNT, _, _, 0, _): conclude(VERDICT_SHUNTED, 0, SHED_SHUNT, 0);
            (_, _, NEXT_PLUGIN, _, _, _, _): name_plugin();
        }
        const default_action = NoAction;
    }

    @hidden action watch() { meta.flow.wish = max(meta.flow.wish, 8w1); }
    @hidden action refuse(bit<8> wish) {
        meta.flow.wish = wish;
        hdr.report.dropped = DROPPED_UNCERTAIN;
        hdr.report.shed = 0;
    }
    @hidden table by_uncertainty {
        key = {
            hdr.window.uncertain       : ternary;
            hdr.carried.drop_uncertain : ternary;
            hdr.report.dropped         : ternary;
        }
        actions = { watch; refuse; NoAction; }
        const entries = {
            (0, _, _): NoAction();
            (UNCERTAIN_RETRANSMISSION, _, _): watch();  // a sender has no other way to recover
            // The stream has moved past it, so a repeat would get through as a retransmission.
            (UNCERTAIN_HISTORY, 1, 0): refuse(VERDICT_DROPPED);
            (_, 1, 0): refuse(VERDICT_NONE);
        }
        const default_action = watch();
    }

    apply {
        by_outcome.apply();
        by_uncertainty.apply();
    }
}

#define ALIVE 0
#define NOT_SHED 0

control Decide(inout headers_t hdr, inout metadata_t meta, in bit<8> chosen) {
    Counter<bit<64>, bit<8>>(COUNTER_CELLS, CounterType_t.PACKETS_AND_BYTES) uncertain;
    Counter<bit<64>, bit<8>>(COUNTER_CELLS, CounterType_t.PACKETS_AND_BYTES) events_flagged;
    Counter<bit<64>, bit<8>>(COUNTER_CELLS, CounterType_t.PACKETS_AND_BYTES) events_copied;
    Counter<bit<64>, bit<8>>(COUNTER_CELLS, CounterType_t.PACKETS_AND_BYTES) unserved;
    bit<1> mirroring = 0;
    bit<1> holding = 0;
    bit<8> suspect = 0;

    action serve(bit<1> mirror, bit<1> hold, bit<8> flags) {
        mirroring = mirror;
        holding = hold;
        hdr.report.flags = hdr.report.flags | flags;
    }
    table services {
        key = { BANK_KEY hdr.report.service : exact @name("service"); }
        actions = { serve; @defaultonly NoAction; }
        const default_action = NoAction;
        size = 2 * SERVICES;
    }

    @hidden action mark_uncertain() {
        hdr.report.uncertain = hdr.window.uncertain;
        suspect = 1;
    }
    @hidden action lose_track() {
        hdr.report.uncertain = UNCERTAIN_COLLISION;
        suspect = 1;
    }
    @hidden table suspicions {
        key = {
            hdr.window.uncertain[3:0]  : ternary;
            hdr.report.flags[0:0]      : ternary;  // FLAG_FLAGGED
            hdr.carried.verdict[1:0]   : ternary;
            hdr.carried.signatures     : ternary;
            hdr.carried.tracked        : ternary;
            mirroring                  : ternary;
            hdr.carried.next_kind[2:0] : ternary;
            hdr.carried.length         : ternary;
        }
        actions = { mark_uncertain; lose_track; NoAction; }
        const entries = {
            (0, 1, _, _, _, _, _, _): mark_uncertain();
            (0, _, VERDICT_WATCHED, _, _, _, _, _): mark_uncertain();
            (0, _, _, _, _, _, _, 0): NoAction();
            // A flow with no entry cannot be watched, so a core that waits for flags gets it all.
            (0, _, _, 1, 0, 0, NEXT_OUT, _): lose_track();
            (0, _, _, _, _, _, _, _): NoAction();
        }
        const default_action = mark_uncertain;
    }

    @hidden action deliver(bit<8> event, bit<8> flags, bit<1> to_core, bit<1> to_wire,
                           bit<1> copied) {
        meta.event = event;
        hdr.report.flags = hdr.report.flags | flags;
        meta.way_out.to_core = to_core;
        meta.way_out.to_wire = to_wire;
        meta.way_out.copied = copied;
    }
    @hidden action drop(bit<8> reason) { hdr.report.dropped = reason; }
    @hidden table destinations {
        key = {
            hdr.report.dropped    : ternary;
            hdr.report.shed       : ternary;
            hdr.carried.next_kind : ternary;
            chosen[0:0]           : ternary;
            mirroring             : ternary;
            holding               : ternary;
            suspect[0:0]          : ternary;
            hdr.report.out_port   : ternary;
        }
        actions = { deliver; drop; NoAction; }
        const entries = {
            (DROPPED_SIGNATURE, _, _, 1, _, _, _, _): deliver(0, FLAG_TO_CORE, 1, 0, 1);
            (ALIVE, _, NEXT_PLUGIN, 0, _, _, _, _): drop(DROPPED_NO_CORE);
            (ALIVE, _, NEXT_PLUGIN, 1, _, _, _, _):
                deliver(EVENT_CONSUMED, FLAG_TO_CORE | FLAG_HELD, 1, 0, 0);
            (ALIVE, NOT_SHED, _, 1, _, 1, 1, _):
                deliver(EVENT_CONSUMED, FLAG_TO_CORE | FLAG_HELD, 1, 0, 0);
            (ALIVE, NOT_SHED, _, 1, 1, _, _, NO_PORT):
                deliver(EVENT_CONSUMED, FLAG_TO_CORE, 1, 0, 0);
            (ALIVE, NOT_SHED, _, 1, _, _, 1, NO_PORT):
                deliver(EVENT_CONSUMED, FLAG_TO_CORE, 1, 0, 0);
            (ALIVE, NOT_SHED, _, 1, 1, _, _, _):
                deliver(EVENT_FORWARDED, FLAG_TO_CORE | FLAG_FORWARDED, 1, 1, 1);
            (ALIVE, NOT_SHED, _, 1, _, _, 1, _):
                deliver(EVENT_FORWARDED, FLAG_TO_CORE | FLAG_FORWARDED, 1, 1, 1);
            (ALIVE, _, _, _, _, _, _, NO_PORT): drop(DROPPED_NO_ROUTE);
            (ALIVE, _, _, _, _, _, _, _): deliver(EVENT_FORWARDED, FLAG_FORWARDED, 0, 1, 0);
        }
        const default_action = NoAction;
    }

    apply {
        services.apply();
        // The verdict was read in turn, so it covers what earlier packets have found since TRACK.
        if (hdr.carried.verdict == VERDICT_DROPPED && hdr.report.dropped == 0) {
            hdr.report.dropped = DROPPED_FLOW;
            hdr.report.shed = 0;
        }
        suspicions.apply();
        if (chosen == 0 && (mirroring == 1 || suspect == 1) && hdr.report.dropped == 0 &&
            hdr.report.shed == 0) {
            unserved.count(0);
        }
        destinations.apply();

        if (hdr.report.uncertain != 0) {
            uncertain.count(hdr.report.uncertain);
        }
        if (hdr.report.flags[0:0] == 1) {
            events_flagged.count(EVENT_FLAGGED);
        }
        if (meta.way_out.copied == 1) {
            events_copied.count(EVENT_COPIED);
        }
    }
}

control EndLoop(inout headers_t hdr, inout metadata_t meta) {
    bit<8> chosen;

    @hidden action leave(bit<8> event) {
        meta.way_out.leaves = 1;
        meta.event = event;
    }
    @hidden action answer(bit<8> event, bit<8> reason) {
        leave(event);
        meta.way_out.answers = 1;
        meta.way_out.port = hdr.carried.port;
        hdr.report.uncertain = reason;
        hdr.window.way = WAY_ANSWER;
    }
    @hidden action wait() { hdr.carried.waits = hdr.carried.waits - 1; }
    @hidden action end_lease() {
        leave(EVENT_CONTROL);
        hdr.carried.time = hdr.carried.time |+| hdr.carried.sequence;
    }
    // A barrier goes round more often than any packet that came before it can.
    @hidden table by_op {
        key = {
            hdr.carried.op           : ternary;
            hdr.from_host.flags[1:1] : ternary;  // WANT_ANSWER
            hdr.carried.tracked      : ternary;
            hdr.carried.waits        : ternary;
        }
        actions = { leave; answer; wait; end_lease; NoAction; }
        const entries = {
            (OP_LIVE, _, _, _): leave(0);
            (OP_PACKET, _, _, _): answer(0, 0);
            (OP_BARRIER, _, _, 0): answer(EVENT_CONTROL, 0);
            (OP_BARRIER, _, _, _): wait();
            (OP_PROGRESS, _, _, _): NoAction();
            (OP_LEASE, _, _, _): end_lease();
            (OP_BACKLOG, _, _, _): leave(EVENT_CONTROL);
            (_, 1, 1, _): answer(EVENT_CONTROL, 0);
            (_, 1, 0, _): answer(EVENT_CONTROL, UNCERTAIN_COLLISION);
        }
        const default_action = leave(EVENT_CONTROL);
    }

    apply {
        by_op.apply();
        Steer.apply(hdr, meta, chosen);
        if (hdr.carried.op <= OP_PACKET) {
            Decide.apply(hdr, meta, chosen);
        }
        NumberPackets.apply(hdr, meta);
    }
}
