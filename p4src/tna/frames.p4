// The parser's states for a frame's outer headers. A program includes them in its parser, and names
// the states that come AFTER_TCP's fixed header and AFTER_UDP's.

#define TRANSPORTS                                              \
    IP_TCP: tcp; IP_UDP: udp; IP_SCTP: sctp; IP_ICMPV6: icmpv6; \
    IP_IPV4: tunnel; IP_IPV6: tunnel; IP_GRE: tunnel;
#define NETWORKS                                                 \
    ETHER_IPV4: ipv4; ETHER_IPV6: ipv6;                          \
    ETHER_ARP: link_control; ETHER_SLOW_PROTOCOLS: link_control; \
    ETHER_EAPOL: link_control; ETHER_LLDP: link_control;         \
    0 &&& 0xF800: llc;
#define TAGS(NEXT) ETHER_VLAN: NEXT; ETHER_QINQ: NEXT; ETHER_QINQ_OLD: NEXT;
#define EXTENSIONS(NEXT)                                                 \
    IP_HOP_BY_HOP: NEXT; IP_ROUTING: NEXT; IP_DESTINATION_OPTIONS: NEXT; \
    IP_AUTHENTICATION: NEXT; IP_MOBILITY: NEXT; IP_HOST_IDENTITY: NEXT; IP_SHIM6: NEXT;
#define READ_PORTS                             \
    packet.extract(hdr.ports);                 \
    meta.outer.source_port = hdr.ports.source; \
    meta.outer.destination_port = hdr.ports.destination;

// The parser does not know which ports are the host's. The ingress checks that.
state frame {
    transition select(packet.lookahead<ethernet_t>().ether_type) {
        HOST_ETHER_TYPE: from_host;
        default: ethernet;
    }
}

state from_host {
    packet.extract(hdr.from_host);
    transition ethernet;
}

state ethernet {
    packet.extract(hdr.ethernet);
    transition select(hdr.ethernet.ether_type) { NETWORKS TAGS(outer_vlan) default: tunnel; }
}

state outer_vlan {
    meta.outer.outer_vlan = packet.lookahead<bit<16>>();
    packet.extract(hdr.outer_vlan);
    transition select(hdr.outer_vlan.ether_type) { NETWORKS TAGS(inner_vlan) default: tunnel; }
}

state inner_vlan {
    meta.outer.inner_vlan = packet.lookahead<bit<16>>();
    packet.extract(hdr.inner_vlan);
    transition select(hdr.inner_vlan.ether_type) { NETWORKS default: tunnel; }
}

// Spanning tree has an LLC address of its own, or in Cisco's form a SNAP protocol.
state llc {
    transition select(packet.lookahead<bit<16>>()) {
        0x4242: link_control;
        0xAAAA: snap;
        default: tunnel;
    }
}

state snap {
    transition select(packet.lookahead<bit<64>>()[15:0]) {
        0x010B: link_control;
        default: tunnel;
    }
}

state link_control {
    meta.parsed.link_control = 1;
    transition accept;
}

state ipv4 {
    packet.extract(hdr.ipv4);
    meta.outer.source[127:96] = hdr.ipv4.source;
    meta.outer.destination[127:96] = hdr.ipv4.destination;
    transition select(hdr.ipv4.version, hdr.ipv4.words) {
        (4, 5): by_fragment;
        (4, 6 &&& 14): ipv4_options;
        (4, 8 &&& 8): ipv4_options;
        default: malformed;
    }
}

state ipv4_options {
    packet.extract(hdr.ipv4_options, ((bit<32>)hdr.ipv4.words - 5) * 32);
    transition by_fragment;
}

state by_fragment {
    meta.outer.version = 4;
    transition select(hdr.ipv4.more_fragments, hdr.ipv4.fragment_offset) {
        (0, 0): after_ipv4;
        (1, 0): first_ipv4_fragment;
        default: later_ipv4_fragment;
    }
}

state first_ipv4_fragment {
    meta.parsed.fragment = 1;
    transition after_ipv4;
}

state later_ipv4_fragment {
    meta.parsed.fragment = 1;
    transition later_fragment;
}

state later_fragment {
    meta.outer.traits = LATER_FRAGMENT;
    transition accept;
}

state after_ipv4 {
    transition select(hdr.ipv4.protocol) { TRANSPORTS default: accept; }
}

state ipv6 {
    packet.extract(hdr.ipv6);
    meta.outer.source = hdr.ipv6.source;
    meta.outer.destination = hdr.ipv6.destination;
    transition select(hdr.ipv6.version) {
        6: after_ipv6;
        default: malformed;
    }
}

state after_ipv6 {
    meta.outer.version = 6;
    transition select(hdr.ipv6.next_header) {
        TRANSPORTS
        EXTENSIONS(extension)
        IP_FRAGMENT: ipv6_fragment;
        default: accept;
    }
}

// One extension header, of eight bytes: whatever the parser passes, it must keep.
state extension {
    packet.extract(hdr.extension);
    transition select(hdr.extension.length) {
        0: after_extension;
        default: malformed;
    }
}

state ipv6_fragment {
    packet.extract(hdr.extension);
    meta.parsed.fragment = 1;
    transition select(hdr.extension.fragment_offset) {
        0: after_extension;
        default: later_fragment;
    }
}

state after_extension {
    transition select(hdr.extension.next_header) {
        TRANSPORTS
        EXTENSIONS(malformed)
        IP_FRAGMENT: malformed;
        default: accept;
    }
}

state tcp {
    READ_PORTS
    packet.extract(hdr.tcp);
    meta.outer.tcp_flags = hdr.tcp.flags;
    transition select(hdr.tcp.words) {
        0 &&& 12: malformed;
        4: malformed;
        default: AFTER_TCP;
    }
}

state udp {
    READ_PORTS
    packet.extract(hdr.udp);
    transition select(hdr.ports.source, hdr.ports.destination) {
        (_, UDP_VXLAN): tunnel;
        (_, UDP_GENEVE): tunnel;
        (_, UDP_TEREDO): tunnel;
        (UDP_TEREDO, _): tunnel;
        (_, UDP_GTP_U): tunnel;
        (UDP_GTP_U, _): tunnel;
        (_, UDP_TZSP): tunnel;
        (UDP_TZSP, _): tunnel;
        default: AFTER_UDP;
    }
}

state sctp {
    READ_PORTS
    transition accept;
}

// Rules see the payload of an error or an echo after eight bytes, and any other after four.
state icmpv6 {
    transition select(packet.lookahead<bit<8>>()) {
        1: accept;
        2 &&& 0xFE: accept;
        4: accept;
        128 &&& 0xFE: accept;
        default: short_icmpv6;
    }
}

state short_icmpv6 {
    meta.parsed.short_icmpv6 = 1;
    transition accept;
}

state tunnel {
    meta.parsed.tunnel = 1;
    transition accept;
}

state malformed {
    meta.parsed.malformed = 1;
    meta.outer.traits = UNREADABLE;
    transition accept;
}
