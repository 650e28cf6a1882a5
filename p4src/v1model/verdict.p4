// The end of a pass: round the loop again, or to the wire, a core, both or neither.

#define COUNT_REASON(COUNTER, REASON) if (REASON != 0) { COUNTER.count((bit<32>)REASON); }

control Decide(inout metadata_t meta, inout verdict_t verdict) {
    @name(".dropped") counter(COUNTER_CELLS, CounterType.packets_and_bytes) dropped;
    @name(".uncertain") counter(COUNTER_CELLS, CounterType.packets_and_bytes) uncertain;
    @name(".shed") counter(COUNTER_CELLS, CounterType.packets_and_bytes) shed;

    bit<1> mirroring = 0;
    bit<1> holding = 0;
    @name(".serve") action serve(bit<1> mirror, bit<1> hold, bit<1> sensor) {
        mirroring = mirror;
        holding = hold;
        meta.flags = (bit<8>)sensor * FLAG_SENSOR;
    }
    @name(".services") table services {
        key = {
            meta.carried.bank    : exact @name("bank");
            meta.carried.service : exact @name("service");
        }
        actions = { serve; @defaultonly NoAction; }
        size = 2 * SERVICES;
    }

    apply {
        services.apply();
        bit<8> kind = meta.carried.next[23:16];
        bool flagged = kind == NEXT_FLAG || kind == NEXT_DROP_SIGNATURE;
        // A UDP flow with no entry cannot be watched, so a core that waits for flags gets it all.
        if (meta.settings.signatures == 1 && meta.flow.tracked == 0 && meta.outer.ip == 1 &&
            meta.payload.length != 0 && mirroring == 0 && kind == NEXT_OUT) {
            mark_uncertain(meta.carried, UNCERTAIN_COLLISION);
        }
        bool suspect = flagged || meta.carried.uncertain != 0 || verdict == verdict_t.WATCHED;
        // A core that holds packets may have dropped the earlier connection too.
        if (meta.flow.reopens == 1) {
            suspect = suspect || (holding == 1 && mirroring == 0);
        }

        if (kind == NEXT_DENY) {
            meta.carried.dropped = DROPPED_ACL;
        } else if (kind == NEXT_DROP_SIGNATURE) {
            meta.carried.dropped = DROPPED_SIGNATURE;
        } else if (kind == NEXT_DROP && meta.carried.dropped == 0) {
            meta.carried.dropped = DROPPED_POLICY;
        }
        // Its bytes are in the history now, so the retransmission would not match again.
        if (meta.carried.dropped != 0 && meta.carried.content_matched == 1 &&
            meta.outer.segment == 1) {
            verdict = verdict_t.DROPPED;
        } else if (meta.carried.dropped == 0 && meta.settings.drop_uncertain == 1 &&
                   must_refuse(meta.carried.uncertain)) {
            meta.carried.dropped = DROPPED_UNCERTAIN;
        } else if (kind == NEXT_SHUNT) {
            verdict = verdict_t.SHUNTED;
            meta.carried.shed = SHED_SHUNT;
        } else if (suspect && verdict == verdict_t.NONE) {
            verdict = verdict_t.WATCHED;
        }

        // A core that has seen a flow start is told of its end.
        if (meta.flow.tracked == 1 && any_flag(meta.outer, TCP_SYN | TCP_FIN | TCP_RST) &&
            (kind != NEXT_SHUNT || meta.flow.verdict == verdict_t.SHUNTED)) {
            meta.carried.shed = 0;
        }
        if (kind == NEXT_PLUGIN) {
            meta.carried.plugin = meta.carried.next[15:0];
            meta.carried.shed = 0;
        }
        if (meta.carried.dropped != 0) {
            meta.carried.shed = 0;
        }
        bool alive = meta.carried.dropped == 0;
        if (meta.carried.shed == 0 && (alive || kind == NEXT_DROP_SIGNATURE) &&
            (mirroring == 1 || suspect || kind == NEXT_PLUGIN)) {
            Steer.apply(meta, verdict);
            CheckLease.apply(meta);
        }

        bool held = alive && (kind == NEXT_PLUGIN || (holding == 1 && suspect));
        if (meta.core.chosen == 1) {
            meta.flags = meta.flags | FLAG_TO_CORE;
        }
        if (held && meta.core.chosen == 1) {
            meta.flags = meta.flags | FLAG_HELD;
        } else if (alive && kind == NEXT_PLUGIN) {
            meta.carried.dropped = DROPPED_NO_CORE;
        } else if (alive && meta.carried.out_port != NO_PORT) {
            meta.flags = meta.flags | FLAG_FORWARDED;
        } else if (alive && meta.core.chosen == 0) {
            meta.carried.dropped = DROPPED_NO_ROUTE;
        }
        if (flagged) {
            meta.flags = meta.flags | FLAG_FLAGGED;
            events.count(EVENT_FLAGGED);
        }
        COUNT_REASON(dropped, meta.carried.dropped)
        COUNT_REASON(uncertain, meta.carried.uncertain)
        COUNT_REASON(shed, meta.carried.shed)
    }
}

// Frames from the host that are not traffic.
control Obey(in from_host_t from_host, inout metadata_t meta, inout verdict_t verdict,
             inout bool report) {
    apply {
        bit<8> op = meta.carried.op;
        if (op == OP_HAND_BACK) {
            events.count(EVENT_HANDED_BACK);
            report = from_host.number != 0;
            if (meta.carried.out_port != NO_PORT) {
                meta.flags = FLAG_FORWARDED;
            }
        } else if (op == OP_BARRIER || op == OP_TOP_FLOW) {
            events.count(EVENT_CONTROL);
            report = true;
        } else if (op == OP_PROGRESS) {
            events.count(EVENT_CONTROL);
            TakeProgress.apply((bit<32>)from_host.core, from_host.argument);
        } else if (op == OP_LEASE) {
            events.count(EVENT_CONTROL);
            RenewLease.apply(meta, from_host.argument, from_host.core);
        } else if (op <= OP_DROP_FLOW) {
            events.count(EVENT_CONTROL);
            report = (from_host.flags & WANT_ANSWER) != 0;
            if (is_wildcard(from_host)) {
                StoreWildcard.apply(meta);
            } else if (meta.flow.tracked == 0) {
                meta.carried.uncertain = UNCERTAIN_COLLISION;
            } else if (op == OP_UNSHUNT) {
                verdict = verdict == verdict_t.SHUNTED ? verdict_t.NONE : verdict;
            } else if (op == OP_DROP_FLOW) {
                verdict = verdict_t.DROPPED;
            } else if (verdict != verdict_t.DROPPED) {
                verdict = verdict_t.SHUNTED;
            }
        } else {
            events.count(EVENT_REFUSED);
        }
    }
}

control EndPass(in headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    @name(".priority_load") counter(PRIORITIES * LOAD_CELLS, CounterType.packets_and_bytes) load;
    bit<8> budget = 0;
    @name(".limit_passes") action limit_passes(bit<8> passes) { budget = passes; }
    @name(".pass_budget") table pass_budget {
        key = {
            meta.carried.bank     : exact @name("bank");
            meta.carried.priority : exact @name("priority");
        }
        actions = { limit_passes; @defaultonly NoAction; }
        size = 2 * PRIORITIES;
    }

    apply {
        bit<32> load_cells = (bit<32>)meta.carried.priority * LOAD_CELLS;
        if (meta.carried.next[23:16] == NEXT_POLICY) {
            pass_budget.apply();
            if (meta.carried.passes < budget) {
                load.count(load_cells + LOAD_RECIRCULATED);
                meta.carried.phase = phase_t.PASS;
                std.egress_spec = LOOP_PORT;
                return;
            }
            load.count(load_cells + LOAD_CUT);
            meta.carried.uncertain = UNCERTAIN_BUDGET;
            meta.carried.next = NEXT_OUT << 16;
        }
        meta.carried.phase = phase_t.LEAVE;

        verdict_t verdict = meta.flow.verdict;
        bool report = meta.carried.op == OP_PACKET;
        if (meta.carried.op <= OP_PACKET) {
            load.count(load_cells + LOAD_PACKETS);
            Decide.apply(meta, verdict);
        } else {
            Obey.apply(hdr.from_host, meta, verdict, report);
        }
        if (meta.flow.tracked == 1 && verdict != meta.flow.verdict) {
            StoreVerdict.apply(meta, verdict);
        }

        bool forwarded = (meta.flags & FLAG_FORWARDED) != 0;
        if (report) {
            std.egress_spec = meta.carried.port;
        } else if (meta.core.chosen == 1) {
            // The core gets the original, because a clone cannot choose its queue.
            std.egress_spec = meta.core.id[11:3];
            std.priority = meta.core.id[2:0];
            if (forwarded) {
                meta.copy_to_wire = 1;
                in_flight.write(COPY_MARK(meta.slot), 1);
            }
        } else if (forwarded) {
            std.egress_spec = meta.carried.out_port;
        } else {
            in_flight.write(PACKET_MARK(meta.slot), 0);
            mark_to_drop(std);
        }
    }
}
