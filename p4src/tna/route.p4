// Where `out` leads: by destination MAC address if that is listed, else to the port's partner.

control Route(inout headers_t hdr, inout metadata_t meta) {
    action forward(bit<16> port) { hdr.report.out_port = port; }
    table port_pairs {
        key = { BANK_KEY hdr.report.ingress_port : exact @name("port"); }
        actions = { forward; }
        const default_action = forward(NO_PORT);
        size = 2 * FIRST_HOST_PORT;
    }
    table static_routes {
        key = { BANK_KEY hdr.ethernet.destination : exact @name("mac"); }
        actions = { forward; @defaultonly NoAction; }
        const default_action = NoAction;
        size = STATIC_ROUTE_SIZE;
    }

    apply {
        port_pairs.apply();
        if (hdr.ethernet.isValid() && CARRIED.op != OP_FOREIGN) {
            static_routes.apply();
        }
    }
}
