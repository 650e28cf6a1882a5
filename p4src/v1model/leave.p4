// The egress: recirculates a packet, or sends it off and frees its slot.

// The controller gives each data port a clone session, numbered from 1.
#define SESSION(port) ((bit<32>)(port) + 1)

to_host_t describe(in from_host_t from_host, in metadata_t meta) {
    bool echo = from_host.isValid();
    bool released = (meta.flags & FLAG_RELEASED) != 0;
    return {
        meta.carried.op == 0 ? OP_PACKET : meta.carried.op,
        meta.flags | (bit<8>)meta.flow.to_server * FLAG_TO_SERVER,
        (bit<16>)meta.carried.ingress_port,
        meta.carried.plugin,
        meta.carried.policy,
        meta.carried.uncertain,
        meta.carried.dropped,
        (bit<8>)meta.flow.handshake,
        meta.carried.passes,
        HOST_ETHER_TYPE,
        (bit<16>)meta.carried.out_port,
        echo ? from_host.time_ns : 0,
        echo ? from_host.number : 0,
        echo ? from_host.wire_length : 0,
        meta.carried.rule,
        (bit<16>)meta.core.id,
        meta.carried.service,
        released ? (bit<8>)meta.flow.ciphertext : meta.carried.shed,
        meta.core.sequence,
        (bit<8>)meta.layer.depth << DEPTH_SHIFT | (released ? 0 : meta.payload.history_length),
        released ? meta.spared ++ 56w0 : meta.payload.history
    };
}

control Leave(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (std.instance_type == INSTANCE_CLONE) {
            hdr.to_host.setInvalid();
            if (meta.copy_to_sensor == 0) {
                events.count(EVENT_FORWARDED);
            }
            in_flight.write(COPY_MARK(meta.slot, meta.copy_to_sensor), 0);
            return;
        }
        if (meta.carried.phase != phase_t.LEAVE) {
            if (meta.copy_to_sensor == 1) {
                clone_preserving_field_list(CloneType.E2E, SESSION(meta.core.id[11:3]),
                                            CARRIED_COPY);
            }
            recirculate_preserving_field_list(CARRIED);
            return;
        }

        if (std.egress_port >= FIRST_HOST_PORT) {
            hdr.to_host = describe(hdr.from_host, meta);
            if (meta.carried.op == OP_TOP_FLOW) {
                DescribeTopFlow.apply(hdr.from_host.argument, meta.carried.time_ns, hdr.top_flow);
            } else if (meta.carried.op == OP_FLOW_STATE && meta.flow.tracked == 1) {
                DescribeFlow.apply(meta, hdr.flow_state);
            }
        }
        hdr.from_host.setInvalid();

        if (meta.carried.op <= OP_PACKET) {
            bool forwarded = (meta.flags & FLAG_FORWARDED) != 0;
            if (meta.copy_to_wire == 1) {
                clone_preserving_field_list(CloneType.E2E, SESSION(meta.carried.out_port),
                                            CARRIED_COPY);
            } else if (forwarded) {
                events.count(EVENT_FORWARDED);
            }
            if (meta.core.chosen == 1) {
                bool consumed = !forwarded && meta.carried.dropped == 0;
                events.count(consumed ? (bit<32>)EVENT_CONSUMED : EVENT_COPIED);
            }
        }
        in_flight.write(PACKET_MARK(meta.slot), 0);
    }
}
