// The end of a pass: round the loop again, or out of the switch.

#define URGENT_QUEUE 7  // of the CPU port

bit<32> wire_length(in from_host_t from_host, in bit<32> packet_length) {
    bit<32> captured = packet_length - FROM_HOST_BYTES;
    return from_host.isValid() ? captured + (from_host.wire_length |-| captured) : packet_length;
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

        verdict_t verdict = meta.flow.verdict;
        bool report = meta.carried.op == OP_PACKET;
        bool urgent = false;
        if (meta.carried.op <= OP_PACKET) {
            if (meta.carried.phase != phase_t.SHARE) {
                load.count(load_cells + LOAD_PACKETS);
                if (meta.settings.logs == 1) {
                    LogRule.apply(hdr.from_host, meta);
                }
            }
            Decide.apply(meta, wire_length(hdr.from_host, std.packet_length), verdict, urgent);
        } else {
            meta.carried.phase = phase_t.LEAVE;
            Obey.apply(hdr.from_host, meta, verdict, report);
        }
        if (meta.flow.tracked == 1 && verdict != meta.flow.verdict) {
            StoreVerdict.apply(meta, verdict);
            meta.flow.verdict = verdict;
        }

        bool forwarded = (meta.flags & FLAG_FORWARDED) != 0;
        if (meta.carried.phase == phase_t.SHARE) {
            std.egress_spec = LOOP_PORT;
            if (meta.core.chosen == 1 && !report) {
                meta.copy_to_sensor = 1;
                in_flight.write(COPY_MARK(meta.slot, 1), 1);
            }
        } else if (report) {
            std.egress_spec = meta.carried.port;
            urgent = true;
        } else if (meta.core.chosen == 1) {
            // The core gets the original, because a clone cannot choose its queue.
            std.egress_spec = meta.core.id[11:3];
            std.priority = meta.core.id[2:0];
            if (forwarded) {
                meta.copy_to_wire = 1;
                in_flight.write(COPY_MARK(meta.slot, 0), 1);
            }
        } else if (forwarded) {
            std.egress_spec = meta.carried.out_port;
        } else {
            in_flight.write(PACKET_MARK(meta.slot), 0);
            mark_to_drop(std);
        }
        if (urgent && std.egress_spec == CPU_PORT) {
            std.priority = URGENT_QUEUE;
        }
    }
}
