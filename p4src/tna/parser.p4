// Reads the outer headers, or on a deep trip the few bytes that `window.aim` points to.

#define TRANSPORTS                                              \
    IP_TCP: tcp; IP_UDP: udp; IP_SCTP: sctp; IP_ICMPV6: icmpv6; \
    IP_IPV4: tunnel; IP_IPV6: tunnel; IP_GRE: tunnel;
#define NETWORKS                                                       \
    ETHER_IPV4: ipv4; ETHER_IPV6: ipv6;                                \
    ETHER_ARP: link_control; ETHER_SLOW_PROTOCOLS: link_control;       \
    ETHER_EAPOL: link_control; ETHER_LLDP: link_control;               \
    0 &&& 0xF800: llc;
#define TAGS(NEXT) ETHER_VLAN: NEXT; ETHER_QINQ: NEXT; ETHER_QINQ_OLD: NEXT;
#define EXTENSIONS(NEXT)                                                 \
    IP_HOP_BY_HOP: NEXT; IP_ROUTING: NEXT; IP_DESTINATION_OPTIONS: NEXT; \
    IP_AUTHENTICATION: NEXT; IP_MOBILITY: NEXT; IP_HOST_IDENTITY: NEXT; IP_SHIM6: NEXT;

#define READ_LOOP_HEADERS        \
    packet.extract(hdr.window);  \
    packet.extract(hdr.carried); \
    packet.extract(hdr.report);
#define READ_PORTS                                      \
    packet.extract(hdr.ports);                          \
    meta.outer.source_port = hdr.ports.source;          \
    meta.outer.destination_port = hdr.ports.destination;

// The parser advances only by constants, so each distance has a state.
#define SEVEN(F) F(1) F(2) F(3) F(4) F(5) F(6) F(7)
#define CASE_WORDS(N) N << 5 &&& 0xE0: skip_words##N;
#define CASE_BYTES(N) N << 2 &&& 0x1C: skip_bytes##N;
#define SKIP_WORDS(N) state skip_words##N { packet.advance(64 * N); transition by_bytes; }
#define SKIP_BYTES(N) state skip_bytes##N { packet.advance(8 * N); transition by_blocks; }

// The counter is filled a bit at a time, because p4c 1.2.5.16 crashes on loading it from a packet:
// "counter load allocated to more than 1 registers".
#define COUNT_BLOCKS(N, NEXT)                                                              \
    state by_blocks##N {                                                                   \
        transition select(hdr.window.aim[15:8]) { N &&& N: add_blocks##N; default: NEXT; } \
    }                                                                                      \
    state add_blocks##N { blocks.increment(N); transition NEXT; }

// A byte at a time, so that the parser never runs past the payload, and a lane with no byte rests.
#define READ_BYTE(N, COUNT)                                                         \
    state byte##N {                                                                 \
        packet.extract(hdr.byte##N);                                                \
        transition select(hdr.window.left) { COUNT: accept; default: byte##COUNT; } \
    }

parser Parse(packet_in packet, out headers_t hdr, out metadata_t meta,
             out ingress_intrinsic_metadata_t arrival) {
    ParserCounter() blocks;

    state start {
        packet.extract(arrival);
        packet.advance(PORT_METADATA_SIZE);
        transition select(arrival.ingress_port) {
            RECIRCULATION_PORT: looping;
            default: frame;
        }
    }

    state looping {
        transition select(packet.lookahead<bit<16>>()[7:0]) {  // window_t.phase
            PHASE_DEEP &&& PHASE_DEEP: deep;
            default: shallow;
        }
    }

    state shallow {
        READ_LOOP_HEADERS
        transition frame;
    }

    // A parser keeps only four bytes to select by. From here on they are `aim` and `left`.
    state deep {
        READ_LOOP_HEADERS
        blocks.set(8w0);
        transition by_blocks16;
    }
    COUNT_BLOCKS(16, by_blocks8)
    COUNT_BLOCKS(8, by_blocks4)
    COUNT_BLOCKS(4, by_blocks2)
    COUNT_BLOCKS(2, by_blocks1)
    COUNT_BLOCKS(1, by_words)

    state by_words {
        transition select(hdr.window.aim[7:0]) { SEVEN(CASE_WORDS) default: by_bytes; }
    }
    SEVEN(SKIP_WORDS)

    state by_bytes {
        transition select(hdr.window.aim[7:0]) { SEVEN(CASE_BYTES) default: by_blocks; }
    }
    SEVEN(SKIP_BYTES)

    state by_blocks {
        transition select(blocks.is_zero()) {
            true: by_key;
            false: skip_block;
        }
    }

    state skip_block {
        packet.advance(8 * 64);
        blocks.decrement(1);
        transition by_blocks;
    }

    state by_key {
        transition select(hdr.window.aim[7:0]) {
            AIM_LONG_KEY &&& AIM_LONG_KEY: long_key;
            default: before;
        }
    }

    state long_key {
        packet.extract(hdr.long_key);
        transition accept;
    }

    state before {
        packet.extract(hdr.before);
        transition select(hdr.window.left) { 0: accept; default: byte0; }
    }
    READ_BYTE(0, 1) READ_BYTE(1, 2) READ_BYTE(2, 3) READ_BYTE(3, 4) READ_BYTE(4, 5)
    READ_BYTE(5, 6) READ_BYTE(6, 7) READ_BYTE(7, 8) READ_BYTE(8, 9) READ_BYTE(9, 10)
    READ_BYTE(10, 11)

    state byte11 {
        packet.extract(hdr.byte11);
        transition accept;
    }

    // The parser does not know which ports are the host's. Arrive checks that.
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
            default: accept;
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
            default: accept;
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
}
