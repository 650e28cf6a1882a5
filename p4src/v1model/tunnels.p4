// Leaves to the host a packet that may carry another, by its link, its protocol or a UDP port.

#define TUNNEL_PORTS(NAME, PORT)                             \
    table NAME {                                             \
        key = {                                              \
            meta.carried.bank : exact @name("bank");         \
            PORT              : exact @name("port");         \
        }                                                    \
        actions = { mark_tunnel; @defaultonly NoAction; }    \
        size = TUNNEL_PORT_SIZE;                             \
    }

control FindTunnel(in udp_t udp, inout metadata_t meta) {
    @name(".mark_tunnel") action mark_tunnel() { meta.parsed.tunnel = 1; }
    TUNNEL_PORTS(tunnel_sources, meta.outer.source_port)
    TUNNEL_PORTS(tunnel_destinations, meta.outer.destination_port)

    apply {
        if (udp.isValid()) {
            tunnel_sources.apply();
            tunnel_destinations.apply();
        }
        if (meta.parsed.tunnel == 1) {
            mark_uncertain(meta.carried, UNCERTAIN_TUNNEL);
            meta.payload.host_decides = 1;
        }
    }
}
