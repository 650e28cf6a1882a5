// A packet's first trip, on whichever pipe its port belongs to. It touches no register. What the
// ACL denies or shunts leaves from here, and so does everything if the policy is only an ACL.

#define DATA_PORT 0 &&& FIRST_HOST_PORT
#define TRAFFIC 0 &&& 0xFE  // OP_LIVE or OP_PACKET

control FindOrigin(inout headers_t hdr, in arrival_t arrival, in parsing_t parsing) {
    action number_port(bit<16> port) { hdr.carried.port = port; }
    table device_ports {
        key = { BANK_KEY arrival.ingress_port : exact @name("device_port"); }
        actions = { number_port; }
        const default_action = number_port(NO_PORT);
        size = 1024;
    }

    @hidden action from_wire(bit<8> op) {
        hdr.carried.op = op;
        hdr.report.ingress_port = hdr.carried.port;
    }
    @hidden action from_host() {
        hdr.carried.op = hdr.from_host.op;
        hdr.report.op = hdr.from_host.op;
        hdr.report.ingress_port = hdr.from_host.ingress_port;
    }
    @hidden action from_capture() {
        from_host();
        hdr.carried.time = TICKS(hdr.from_host.time_ns);
    }
    @hidden table origin {
        key = {
            parsing.parser_err[11:11]    : ternary;  // a bad frame check sequence
            hdr.carried.port             : ternary;
            hdr.from_host.isValid()      : ternary;
            hdr.from_host.op             : ternary;
            hdr.from_host.ingress_port   : ternary;
            TICKS(hdr.from_host.time_ns) : ternary;
        }
        actions = { from_wire; from_host; from_capture; }
        const entries = {
            (0, DATA_PORT, false, _, _, _): from_wire(OP_LIVE);
            (0, DATA_PORT, true, _, _, _): from_wire(OP_FOREIGN);
            (0, NO_PORT, _, _, _, _): from_wire(OP_REFUSED);
            (0, CPU_PORT, true, OP_PACKET, 0 &&& 0xFF00, _): from_capture();
            (0, _, true, TRAFFIC, _, _): from_wire(OP_REFUSED);
            (0, _, true, 0 &&& 0x80, 0 &&& 0xFF00, 0): from_host();
            (0, _, true, 0 &&& 0x80, 0 &&& 0xFF00, _): from_capture();
        }
        const default_action = from_wire(OP_REFUSED);
    }

    apply {
        device_ports.apply();
        origin.apply();
    }
}

control Arrive(inout headers_t hdr, inout metadata_t meta, in arrival_t arrival,
               in parsing_t parsing, inout queueing_t queueing) {
    Counter<bit<64>, bit<8>>(COUNTER_CELLS, CounterType_t.PACKETS_AND_BYTES) events_received;

    @hidden action end_here(bit<8> event, bit<8> dropped, bit<8> shed) {
        meta.way_out.leaves = 1;
        meta.event = event;
        hdr.report.dropped = dropped;
        hdr.report.shed = shed;
    }
    @hidden action pass_by(bit<8> event, bit<8> shed) {
        end_here(event, 0, shed);
        meta.way_out.direct = 1;
        meta.way_out.port = hdr.report.out_port;
        hdr.window.way = WAY_BARE;
    }
    @hidden action hand_back() {
        pass_by(EVENT_HANDED_BACK, 0);
        hdr.from_host.setInvalid();
    }
    @hidden action enter_uninspected(bit<1> track_flows) {
        hdr.carried.track_flows = track_flows;
        hdr.carried.inspect_payloads = 0;
        hdr.carried.segment = 0;
        hdr.window.uncertain = 0;
    }
    @hidden action enter_certain() { hdr.window.uncertain = 0; }
    @hidden action enter_as_barrier() {
        hdr.window.phase = PHASE_LEAVE;
        hdr.window.uncertain = 0;
        hdr.carried.waits = BARRIER_TRIPS;
    }
    @hidden action enter_as_progress() {
        hdr.window.phase = PHASE_LEAVE;
        hdr.report.core = hdr.from_host.core;
        hdr.carried.sequence = hdr.from_host.argument;
    }
    @hidden action enter_as_lease() {
        hdr.window.phase = PHASE_LEAVE;
        hdr.report.core = hdr.carried.port << 3;
        hdr.carried.sequence = LEASE_TICKS(hdr.from_host.argument);
    }
    @hidden table dispatch {
        key = {
            hdr.carried.op               : ternary;
            hdr.carried.next_kind        : ternary;
            hdr.carried.track_flows      : ternary;
            hdr.carried.inspect_payloads : ternary;
            hdr.report.out_port          : ternary;
        }
        actions = {
            end_here; pass_by; hand_back; enter_uninspected; enter_certain; enter_as_barrier;
            enter_as_progress; enter_as_lease; NoAction;
        }
        const entries = {
            (OP_LIVE, NEXT_DENY, _, _, _): end_here(0, DROPPED_ACL, 0);
            (OP_LIVE, NEXT_SHUNT, _, _, NO_PORT): end_here(0, DROPPED_NO_ROUTE, SHED_SHUNT);
            (OP_LIVE, NEXT_SHUNT, _, _, _): pass_by(EVENT_FORWARDED, SHED_SHUNT);
            (OP_LIVE, NEXT_OUT, 0, _, NO_PORT): end_here(0, DROPPED_NO_ROUTE, 0);
            (OP_LIVE, NEXT_OUT, 0, _, _): pass_by(EVENT_FORWARDED, 0);
            (OP_PACKET, NEXT_DENY, _, _, _): enter_uninspected(0);
            (OP_PACKET, NEXT_SHUNT, _, _, _): enter_uninspected(0);
            (TRAFFIC, _, _, 0, _): enter_certain();
            (TRAFFIC, _, _, 1, _): NoAction();
            (OP_FOREIGN, NEXT_DENY, _, _, _): end_here(0, DROPPED_ACL, 0);
            (OP_FOREIGN, _, _, _, NO_PORT): end_here(0, DROPPED_NO_ROUTE, 0);
            (OP_FOREIGN, _, _, _, _): pass_by(EVENT_FORWARDED, 0);
            (OP_HAND_BACK, _, _, _, NO_PORT): end_here(EVENT_HANDED_BACK, 0, 0);
            (OP_HAND_BACK, _, _, _, _): hand_back();
            (OP_BARRIER, _, _, _, _): enter_as_barrier();
            (OP_SHUNT, _, _, _, _): enter_uninspected(1);
            (OP_UNSHUNT, _, _, _, _): enter_uninspected(1);
            (OP_DROP_FLOW, _, _, _, _): enter_uninspected(1);
            (OP_PROGRESS, _, _, _, _): enter_as_progress();
            (OP_LEASE, _, _, _, _): enter_as_lease();
            (OP_RELEASE, _, _, _, _): end_here(EVENT_CONTROL, 0, 0);  // no flow is released
        }
        const default_action = end_here(EVENT_REFUSED, 0, 0);
    }

    // A packet stays on one port, with all others of its slot.
    action enter_by(PortId_t device_port) { queueing.ucast_egress_port = device_port; }
    table loop_ports {
        key = { BANK_KEY hdr.carried.slot[7:0] : exact @name("slot"); }
        actions = { enter_by; }
        const default_action = enter_by(RECIRCULATION_PORT);
        size = 2 * HASH_BUNDLES;
    }

    apply {
        ReadSettings.apply(hdr, arrival);
        FindOrigin.apply(hdr, arrival, parsing);
        FindPayload.apply(hdr, meta, parsing);
        FindSideAndSlot.apply(hdr, meta);
        Route.apply(hdr, meta);
        Classify.apply(hdr, meta);
        if (hdr.carried.op <= OP_PACKET || hdr.carried.op == OP_FOREIGN) {
            events_received.count(EVENT_RECEIVED);
        }
        loop_ports.apply();
        dispatch.apply();
    }
}
