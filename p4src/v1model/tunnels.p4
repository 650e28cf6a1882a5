// Looks into the tunnels that mirrors use, by parsing the frame again from the tunnel's header on.
// Any other packet that may carry one, by its link, its protocol or a UDP port, is the host's.

#define TUNNEL_PORTS(NAME, PORT)                                        \
    table NAME {                                                        \
        key = {                                                         \
            meta.carried.bank : exact @name("bank");                    \
            PORT              : exact @name("port");                    \
        }                                                               \
        actions = { mark_tunnel; name_tunnel; @defaultonly NoAction; }  \
        size = TUNNEL_PORT_SIZE;                                        \
    }

// Leaves `carries` set only if the switch can look inside.
control FindTunnel(in udp_t udp, inout metadata_t meta) {
    @name(".mark_tunnel") action mark_tunnel() { meta.parsed.tunnel = 1; }
    @name(".name_tunnel") action name_tunnel(bit<2> kind) { meta.parsed.carries = kind; }
    TUNNEL_PORTS(tunnel_sources, meta.inner.source_port)
    TUNNEL_PORTS(tunnel_destinations, meta.inner.destination_port)

    apply {
        if (udp.isValid()) {
            if (!tunnel_destinations.apply().hit) {
                tunnel_sources.apply();
            }
        }
        if (meta.parsed.carries != 0 &&
            (meta.parsed.tunnel == 1 || meta.parsed.broken == 1 ||
             meta.carried.uncertain == UNCERTAIN_MALFORMED || meta.layer.depth == MAX_DEPTH ||
             meta.layer.kind == OUTERMOST_AGAIN)) {
            meta.parsed.carries = 0;
            meta.parsed.tunnel = 1;
        }
        if (meta.parsed.tunnel == 1) {
            mark_uncertain(meta.carried, UNCERTAIN_TUNNEL);
            meta.payload.host_decides = 1;
        }
        if (meta.parsed.fragment == 1 && meta.flow.datagram == 0 &&
            (meta.inner.protocol == IP_UDP || meta.inner.protocol == IP_GRE)) {
            hash(meta.flow.datagram, HashAlgorithm.crc32, 32w1,
                 { meta.inner.source, meta.inner.destination, meta.parsed.fragment_id },
                 32w0xFFFFFFFF);
        }
    }
}

void forget_layer(inout metadata_t meta) {
    meta.inner = { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 };
    meta.payload = { 0, 0, 0, 0, 0 };
    meta.carried.uncertain = 0;
    meta.carried.phase = phase_t.ARRIVE;
}

void enter_tunnel(inout metadata_t meta) {
    meta.layer = { (bit<3>)meta.parsed.carries, meta.layer.depth + 1, meta.parsed.offset,
                   meta.parsed.end, 0,
                   meta.layer.outer_flagged | (bit<1>)(meta.carried.classes != 0) };
    meta.carried.classes = 0;
    forget_layer(meta);
}

// A payload that only looks like a tunnel's must still be searched.
bool is_false_tunnel(in metadata_t meta) {
    return meta.layer.end != 0 &&
           (meta.parsed.broken == 1 || meta.carried.uncertain == UNCERTAIN_MALFORMED ||
            (meta.inner.ip == 0 && meta.parsed.link_control == 0));
}

void leave_tunnels(inout metadata_t meta) {
    meta.layer = { OUTERMOST_AGAIN, 0, 0, 0, 0, 0 };
    meta.flow.fragment = 0;
    forget_layer(meta);
}
