// Turns the policy's port numbers into the chip's, and sends a packet off.
//
// From the loop a core gets the packet itself, because a copy cannot choose its queue. The wire
// always gets a mirrored copy, so that a flow's packets take one path and stay in order.

control Depart(inout headers_t hdr, inout metadata_t meta, inout deparsing_t deparsing,
               inout queueing_t queueing) {
    Counter<bit<64>, bit<8>>(COUNTER_CELLS, CounterType_t.PACKETS_AND_BYTES) dropped;
    Counter<bit<64>, bit<8>>(COUNTER_CELLS, CounterType_t.PACKETS_AND_BYTES) shed;

    action send_nowhere() { deparsing.drop_ctl = 1; }

    action send(PortId_t device_port) { queueing.ucast_egress_port = device_port; }
    table exits {
        key = { BANK_KEY meta.way_out.port : exact @name("port"); }
        actions = { send; @defaultonly send_nowhere; }
        const default_action = send_nowhere;
        size = 1024;
    }

    action send_to_sensor(PortId_t device_port, QueueId_t queue) {
        queueing.ucast_egress_port = device_port;
        queueing.qid = queue;
        hdr.window.way = WAY_BARE;
    }
    action send_to_worker(PortId_t device_port, QueueId_t queue) {
        queueing.ucast_egress_port = device_port;
        queueing.qid = queue;
        hdr.window.way = WAY_HOST;
    }
    table core_exits {
        key = {
            BANK_KEY
            meta.way_out.to_core  : exact @name("to_core");
            hdr.report.core[11:0] : exact @name("core");
        }
        actions = { send_to_sensor; send_to_worker; @defaultonly send_nowhere; }
        const default_action = send_nowhere;
        size = 2 * CORE_IDS;
    }

    action copy_to(MirrorId_t session) {
        deparsing.mirror_type = MIRROR_COPY;
        meta.session = session;
        meta.copy_way = WAY_COPY;
    }
    table wire_sessions {
        key = { BANK_KEY hdr.report.out_port : exact @name("port"); }
        actions = { copy_to; @defaultonly NoAction; }
        const default_action = NoAction;
        size = 2 * FIRST_HOST_PORT;
    }

    apply {
        if (hdr.report.dropped != 0) {
            dropped.count(hdr.report.dropped);
        }
        if (hdr.report.shed != 0) {
            shed.count(hdr.report.shed);
        }
        if (meta.way_out.answers == 1 || meta.way_out.direct == 1) {
            exits.apply();
        } else {
            core_exits.apply();
            if (meta.way_out.to_wire == 1) {
                wire_sessions.apply();
            }
        }
        // The egress parser cannot reach past all three headers and from_host_t.
        hdr.carried.setInvalid();
    }
}
