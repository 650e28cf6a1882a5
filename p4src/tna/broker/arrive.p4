// Reads the bank, and finds whose frame this is.
//
// Each pipe has registers of its own, and a host's port is on only one. So an order goes on from
// there to the recirculation port of each pipe that has wire ports. Traffic never does.

control Arrive(inout headers_t hdr, inout metadata_t meta, in arrival_t arrival,
               in parsing_t parsing) {
    action activate(bit<1> bank, bit<32> epoch) {
        CARRIED.bank = bank;
        CARRIED.time = TICKS(arrival.ingress_mac_tstamp);
        meta.flow.now = (int<16>)arrival.ingress_mac_tstamp[47:32];
        meta.lease = LEASE_TICKS(hdr.from_host.argument);
        meta.past_smallest_initial = hdr.udp.length - (8 + QUIC_SMALLEST_INITIAL);
        hdr.report = { OP_BARE, 0, 0, 0, 0, 0, 0, 0, 0, HOST_ETHER_TYPE, 0, 0, 0, 0, 0, 0 };
    }
    table active {
        actions = { activate; }
        default_action = activate(0, 0);
        size = 1;
    }

    action from_wire(bit<16> port, bit<8> op) {
        hdr.report.ingress_port = port;
        CARRIED.op = op;
    }
    // From here on, an order's ingress_port is that of its sender.
    action from_host(bit<16> port, bit<16> core, PortId_t next_stop, bit<8> manner) {
        meta.service.manner = manner;
        hdr.report.ingress_port = hdr.from_host.ingress_port;
        hdr.from_host.ingress_port = port;
        hdr.from_host.core = core;
        meta.next_stop = next_stop;
        CARRIED.op = OP_ORDER;
    }
    action from_pipe(PortId_t next_stop) {
        meta.next_stop = next_stop;
        CARRIED.op = OP_ORDER;
    }
    action refuse() { CARRIED.op = OP_REFUSED; }
    table device_ports {
        key = {
            BANK_KEY
            arrival.ingress_port      : exact @name("device_port");
            hdr.from_host.isValid()   : exact @name("has_header");
            parsing.parser_err[11:11] : exact @name("damaged");
        }
        actions = { from_wire; from_host; from_pipe; @defaultonly refuse; }
        const default_action = refuse;
        size = 2048;
    }

    apply {
        active.apply();
        device_ports.apply();
    }
}
