// What becomes of a packet after its last policy, and who is given it.
//
// Sensors cannot run rules or plugins, so their service may name one of workers that *shares* its
// packets. Such a packet comes here twice: for the sensors, and then in the phase SHARE.

#define COUNT_REASON(COUNTER, REASON) if (REASON != 0) { COUNTER.count((bit<32>)REASON); }

control Judge(inout metadata_t meta, inout verdict_t verdict) {
    apply {
        bit<8> kind = meta.carried.next[23:16];
        if (kind == NEXT_DENY) {
            meta.carried.dropped = DROPPED_ACL;
        } else if (kind == NEXT_DROP_SIGNATURE) {
            meta.carried.dropped = DROPPED_SIGNATURE;
        } else if (kind == NEXT_DROP && meta.carried.dropped == 0) {
            meta.carried.dropped = DROPPED_POLICY;
        }
        // Its bytes are in the history now, so the retransmission would not match again.
        if (meta.carried.dropped != 0 && meta.carried.content_matched == 1 &&
            meta.inner.segment == 1) {
            verdict = verdict_t.DROPPED;
        } else if (meta.carried.dropped == 0 && meta.settings.drop_uncertain == 1 &&
                   must_refuse(meta.carried.uncertain)) {
            meta.carried.dropped = DROPPED_UNCERTAIN;
        } else if (kind == NEXT_SHUNT) {
            verdict = verdict_t.SHUNTED;
            meta.carried.shed = SHED_SHUNT;
        }

        // A core that has seen a flow start is told of its end.
        if (meta.flow.tracked == 1 && any_flag(meta.inner, TCP_SYN | TCP_FIN | TCP_RST) &&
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
    }
}

// The wire, a core, both or neither. A packet that is to be `held` may have found no core.
control Dispose(inout metadata_t meta, in bool held, in bool sensors) {
    @name(".dropped") counter(COUNTER_CELLS, CounterType.packets_and_bytes) dropped;
    @name(".uncertain") counter(COUNTER_CELLS, CounterType.packets_and_bytes) uncertain;
    @name(".shed") counter(COUNTER_CELLS, CounterType.packets_and_bytes) shed;

    apply {
        bool chosen = meta.core.chosen == 1;
        if (held && !chosen) {
            events.count(EVENT_UNJUDGED);
            bool for_plugin = meta.carried.next[23:16] == NEXT_PLUGIN;
            if ((for_plugin ? meta.settings.plugins_fail_closed
                            : meta.settings.fail_closed) == 1) {
                meta.carried.dropped = DROPPED_NO_CORE;
            }
        }
        bool alive = meta.carried.dropped == 0;
        bool ends_at_sensor = false;
        if (held && chosen) {
            meta.flags = meta.flags | FLAG_HELD;
        } else if (alive && meta.carried.out_port != NO_PORT) {
            meta.flags = meta.flags | FLAG_FORWARDED;
        } else if (alive && !chosen) {
            ends_at_sensor = meta.carried.sensor_given == 1;
            meta.carried.dropped = ends_at_sensor ? 0 : (bit<8>)DROPPED_NO_ROUTE;
        }
        if (chosen) {
            meta.flags = meta.flags | FLAG_TO_CORE | (sensors ? (bit<8>)FLAG_SENSOR : 0);
        }
        if (meta.carried.sensor_given == 1) {
            meta.flags = meta.flags | FLAG_SENSOR;
            events.count(ends_at_sensor ? (bit<32>)EVENT_CONSUMED : EVENT_COPIED);
        }
        bit<8> shed_for = meta.carried.shed != 0 ? meta.carried.shed : meta.carried.sensor_shed;
        COUNT_REASON(dropped, meta.carried.dropped)
        COUNT_REASON(uncertain, meta.carried.uncertain)
        COUNT_REASON(shed, shed_for)
    }
}

control Decide(inout metadata_t meta, in bit<32> frame_length, inout verdict_t verdict,
               out bool urgent) {
    bit<1> mirroring = 0;
    bit<1> holding = 0;
    bit<1> sensors = 0;
    bool shares = false;
    bit<8> sharing = 0;
    @name(".serve") action serve(bit<1> mirror, bit<1> hold, bit<1> sensor) {
        mirroring = mirror;
        holding = hold;
        sensors = sensor;
    }
    @name(".share") action share(bit<1> mirror, bit<8> workers) {
        serve(mirror, 0, 1);
        shares = true;
        sharing = workers;
    }
    @name(".services") table services {
        key = {
            meta.carried.bank    : exact @name("bank");
            meta.carried.service : exact @name("service");
        }
        actions = { serve; share; @defaultonly NoAction; }
        size = 2 * SERVICES;
    }

    apply {
        services.apply();
        bit<8> kind = meta.carried.next[23:16];
        bool flagged = kind == NEXT_FLAG || kind == NEXT_DROP_SIGNATURE ||
                       (kind == NEXT_OUT && meta.layer.outer_flagged == 1);
        // A UDP flow with no entry cannot be watched, so a core that waits for flags gets it all.
        if (meta.settings.signatures == 1 && meta.flow.tracked == 0 && meta.inner.ip == 1 &&
            meta.payload.length != 0 && mirroring == 0 && kind == NEXT_OUT) {
            mark_uncertain(meta.carried, UNCERTAIN_COLLISION);
        }
        bool doubted = flagged || meta.carried.uncertain != 0;
        // A core that holds packets may have dropped the earlier connection too.
        bool suspect = doubted || verdict == verdict_t.WATCHED ||
                       (meta.flow.reopens == 1 && holding == 1 && mirroring == 0);
        if (meta.carried.phase != phase_t.SHARE) {
            if ((sensors | meta.settings.sheds_for_workers) == 0 &&
                meta.carried.shed != SHED_BYTE_LIMIT) {
                meta.carried.shed = 0;
            }
            Judge.apply(meta, verdict);
        }
        if (suspect && verdict == verdict_t.NONE && meta.carried.dropped != DROPPED_UNCERTAIN) {
            verdict = verdict_t.WATCHED;
        }

        bool alive = meta.carried.dropped == 0;
        bool released = meta.flow.released == 1 && sensors == 0;
        bool unreadable = released && meta.flow.ciphertext != 0 && !doubted && kind != NEXT_PLUGIN;
        if (released && alive && kind != NEXT_SHUNT) {
            if (unreadable && has_reason(meta.settings.spares, meta.flow.ciphertext)) {
                meta.carried.shed = (bit<8>)meta.flow.ciphertext;
            }
            if (meta.carried.shed != 0) {
                CountSpared.apply(meta, frame_length);
            }
        }

        bool held = alive && meta.carried.shed == 0 &&
                    (kind == NEXT_PLUGIN || (holding == 1 && suspect && !unreadable));
        urgent = held || doubted;
        if (meta.carried.shed == 0 && (alive || kind == NEXT_DROP_SIGNATURE) &&
            (mirroring == 1 || suspect || (kind == NEXT_PLUGIN && !shares))) {
            Steer.apply(meta, sensors, verdict);
            CheckLease.apply(meta, urgent);
            COUNT_AT(meta.core.chosen == 1 ? meta.core.id : NO_CORE, CORE_GIVEN);
        }

        if (shares) {
            meta.carried.phase = phase_t.SHARE;
            meta.carried.service = sharing;
            meta.carried.sensor_given = meta.core.chosen;
            meta.carried.sensor_shed = meta.carried.shed;
            meta.carried.shed = meta.carried.shed == SHED_SHUNT ? (bit<8>)SHED_SHUNT : 0;
        } else {
            meta.carried.phase = phase_t.LEAVE;
            if (released && meta.core.chosen == 1) {
                HandOverCounts.apply(meta);
            }
            if (flagged) {
                meta.flags = meta.flags | FLAG_FLAGGED;
                events.count(EVENT_FLAGGED);
            }
            Dispose.apply(meta, held, sensors == 1);
        }
    }
}
