// Reads one layer's headers on arrival, and one block of the frame for a window.

error { BadHeader }

#define MAX_LINK_HEADERS 12  // VLAN tags and MPLS labels together
#define MAX_EXTENSIONS 8

#define LONGEST_LLC_FRAME 1500
#define LLC_SPANNING_TREE 0x424203
#define LLC_SNAP 0xAAAA03
#define SNAP_PER_VLAN_SPANNING_TREE 0xAAAA0300000C010B
#define PPP_IPV4 0x21
#define PPP_IPV6 0x57
#define ETHER_BRIDGED 0x6558
#define ETHER_ERSPAN 0x88BE
#define ETHER_ERSPAN_3 0x22EB

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t std) {
    bit<32> skip;
    bit<32> label;
    bit<112> bridged;
    bit<32> word;
    bit<96> erspan;
    bit<32> room;  // the frame's bytes from the cursor on
    bit<160> quoted_ipv4;
    bit<320> quoted_ipv6;
    bit<64> quoted;

    state start {
        transition select(meta.carried.phase) {
            phase_t.WINDOW: block;
            phase_t.REMEMBER: block;
            default: by_instance;
        }
    }

    state block {
        packet.advance(meta.search.block_start << 3);
        packet.extract(hdr.block);
        transition accept;
    }

    state by_instance {
        transition select(std.instance_type) {
            INSTANCE_NEW: note_port;
            default: by_port;
        }
    }

    state note_port {
        meta.carried.port = std.ingress_port;
        transition by_port;
    }

    // Only the port decides, so that a frame from the wire cannot pose as the host's.
    state by_port {
        transition select(meta.carried.port) {
            FIRST_HOST_PORT &&& FIRST_HOST_PORT: from_host;
            default: by_phase;
        }
    }

    state from_host {
        packet.extract(hdr.from_host);
        meta.parsed.offset = FROM_HOST_BYTES;
        meta.parsed.ports_as_written = (bit<1>)(hdr.from_host.flags & CAPTURE_PORTS_AS_WRITTEN);
        transition by_phase;
    }

    state by_phase {
        transition select(meta.carried.phase) {
            phase_t.ARRIVE: by_layer;
            default: accept;
        }
    }

    state by_layer {
        transition select(meta.layer.kind) {
            OUTERMOST: ethernet;
            OUTERMOST_AGAIN: ethernet;
            default: tunnel_header;
        }
    }

    // These states must open nothing that the host's decoder leaves shut.
    state tunnel_header {
        packet.advance((meta.layer.start - meta.parsed.offset) << 3);
        meta.parsed.offset = meta.layer.start;
        word = packet.lookahead<bit<32>>();
        meta.parsed.ether_type = word[15:0];
        transition select(meta.layer.kind, word) {
            (TUNNEL_VXLAN, 0x08000000 &&& 0x08000000): vxlan;
            (TUNNEL_GENEVE, 0 &&& 0xC0000000): geneve;
            (TUNNEL_GRE, 0 &&& 0x40070000): gre;  // version 0, with no source route
            default: tunnel;
        }
    }

    state vxlan {
        skip = 8;
        transition bridging;
    }

    state geneve {
        skip = 8 + ((bit<32>)word[29:24] << 2);
        transition tunnel_body;
    }

    // A checksum, a key and a sequence number may follow.
    state gre {
        skip = (1 + (bit<32>)word[31:31] + (bit<32>)word[29:29] + (bit<32>)word[28:28]) << 2;
        transition select(meta.parsed.ether_type) {
            ETHER_ERSPAN: erspan_1_or_2;
            ETHER_ERSPAN_3: erspan_3;
            default: tunnel_body;
        }
    }

    // Type I has neither a sequence number nor a header of its own.
    state erspan_1_or_2 {
        skip = skip + ((bit<32>)word[28:28] << 3);
        transition bridging;
    }

    state erspan_3 {
        packet.advance(skip << 3);
        meta.parsed.offset = meta.parsed.offset + skip;
        erspan = packet.lookahead<bit<96>>();
        skip = 12 + ((bit<32>)erspan[0:0] << 3);
        transition bridging;
    }

    state bridging {
        meta.parsed.ether_type = ETHER_BRIDGED;
        transition tunnel_body;
    }

    state tunnel_body {
        packet.advance(skip << 3);
        meta.parsed.offset = meta.parsed.offset + skip;
        transition select(meta.parsed.ether_type) {
            ETHER_BRIDGED: ethernet;
            ETHER_IPV4: ipv4;
            ETHER_IPV6: ipv6;
            default: tunnel;
        }
    }

    state ethernet {
        packet.extract(hdr.ethernet);
        meta.parsed.offset = meta.parsed.offset + 14;
        meta.parsed.ether_type = hdr.ethernet.ether_type;
        transition by_ether_type;
    }

    state by_ether_type {
        transition select(meta.parsed.ether_type) {
            ETHER_IPV4: ipv4;
            ETHER_IPV6: ipv6;
            ETHER_VLAN: vlan;
            ETHER_QINQ: vlan;
            ETHER_QINQ_OLD: vlan;
            ETHER_MPLS: mpls;
            ETHER_MPLS_MULTICAST: mpls;
            ETHER_PPPOE: pppoe;
            ETHER_ARP: link_control;
            ETHER_SLOW_PROTOCOLS: link_control;
            ETHER_EAPOL: link_control;
            ETHER_LLDP: link_control;
            0 .. LONGEST_LLC_FRAME: llc;
            default: tunnel;
        }
    }

    state vlan {
        packet.extract(hdr.vlan);
        meta.parsed.offset = meta.parsed.offset + 4;
        meta.parsed.ether_type = hdr.vlan.ether_type;
        // The fourth ID and all later ones are shifted out.
        meta.parsed.vlans = meta.parsed.vlans | (hdr.vlan.id ++ 24w0) >> meta.parsed.tags * 12;
        meta.parsed.tags = meta.parsed.tags + 1;
        meta.parsed.skipped = meta.parsed.skipped + 1;
        transition select(meta.parsed.skipped) {
            MAX_LINK_HEADERS + 1: tunnel;
            default: by_ether_type;
        }
    }

    state mpls {
        label = packet.lookahead<bit<32>>();
        packet.advance(32);
        meta.parsed.offset = meta.parsed.offset + 4;
        meta.parsed.skipped = meta.parsed.skipped + 1;
        transition select(meta.parsed.skipped, label[8:8]) {
            (MAX_LINK_HEADERS + 1, _): tunnel;
            (_, 0): mpls;
            default: under_mpls;
        }
    }

    // The last label does not say what it carries. A pseudowire's control word starts with 0.
    state under_mpls {
        transition select(packet.lookahead<bit<8>>()) {
            0x40 &&& 0xF0: ipv4;
            0x60 &&& 0xF0: ipv6;
            0x00 &&& 0xF0: control_word;
            default: pseudowire;
        }
    }

    state control_word {
        packet.advance(32);
        meta.parsed.offset = meta.parsed.offset + 4;
        transition pseudowire;
    }

    // That it is Ethernet is a guess, so the packet stays uncertain.
    state pseudowire {
        meta.parsed.tunnel = 1;
        bridged = packet.lookahead<bit<112>>();
        packet.advance(112);
        meta.parsed.offset = meta.parsed.offset + 14;
        meta.parsed.ether_type = bridged[15:0];
        transition by_ether_type;
    }

    // The two ends may have agreed to leave out the protocol's leading zero.
    state pppoe {
        packet.advance(48);
        meta.parsed.offset = meta.parsed.offset + 7;
        transition select(packet.lookahead<bit<8>>()) {
            0: ppp_leading_zero;
            default: ppp;
        }
    }

    state ppp_leading_zero {
        packet.advance(8);
        meta.parsed.offset = meta.parsed.offset + 1;
        transition ppp;
    }

    state ppp {
        meta.parsed.ether_type = (bit<16>)packet.lookahead<bit<8>>();
        packet.advance(8);
        transition select(meta.parsed.ether_type) {
            PPP_IPV4: ipv4;
            PPP_IPV6: ipv6;
            default: tunnel;
        }
    }

    state llc {
        transition select(packet.lookahead<bit<24>>()) {
            LLC_SPANNING_TREE: link_control;
            LLC_SNAP: snap;
            default: tunnel;
        }
    }

    state snap {
        transition select(packet.lookahead<bit<64>>()) {
            SNAP_PER_VLAN_SPANNING_TREE: link_control;
            default: tunnel;
        }
    }

    state link_control {
        meta.parsed.link_control = 1;
        transition accept;
    }

    state ipv4 {
        packet.extract(hdr.ipv4);
        verify(hdr.ipv4.version == 4 && hdr.ipv4.words >= 5, error.BadHeader);
        meta.inner.ip = 1;
        meta.inner.source = hdr.ipv4.source ++ 96w0;
        meta.inner.destination = hdr.ipv4.destination ++ 96w0;
        meta.inner.protocol = hdr.ipv4.protocol;
        meta.parsed.ip_start = meta.parsed.offset;
        meta.parsed.ip_length = (bit<32>)hdr.ipv4.length;
        meta.parsed.fragment_id = (bit<32>)hdr.ipv4.id;
        skip = (bit<32>)hdr.ipv4.words << 2;
        meta.parsed.offset = meta.parsed.offset + skip;
        packet.advance((skip - 20) << 3);
        transition select(hdr.ipv4.more_fragments, hdr.ipv4.fragment_offset) {
            (0, 0): transport;
            (1, 0): first_ipv4_fragment;
            default: later_fragment;
        }
    }

    state first_ipv4_fragment {
        meta.parsed.fragment = 1;
        transition transport;
    }

    state later_fragment {
        meta.parsed.fragment = 1;
        meta.parsed.later_fragment = 1;
        transition accept;
    }

    state ipv6 {
        packet.extract(hdr.ipv6);
        verify(hdr.ipv6.version == 6, error.BadHeader);
        meta.inner.ip = 1;
        meta.inner.ipv6 = 1;
        meta.inner.source = hdr.ipv6.source;
        meta.inner.destination = hdr.ipv6.destination;
        meta.inner.protocol = hdr.ipv6.next_header;
        meta.parsed.offset = meta.parsed.offset + 40;
        meta.parsed.ip_start = meta.parsed.offset;
        meta.parsed.ip_length = (bit<32>)hdr.ipv6.payload_length;
        meta.parsed.skipped = 0;
        transition by_next_header;
    }

    state by_next_header {
        transition select(meta.parsed.ports_as_written, meta.inner.protocol) {
            (0, IP_HOP_BY_HOP): extension;
            (0, IP_ROUTING): extension;
            (0, IP_DESTINATION_OPTIONS): extension;
            (0, IP_AUTHENTICATION): extension;
            (0, IP_FRAGMENT): extension;
            (0, IP_MOBILITY): extension;
            (0, IP_HOST_IDENTITY): extension;
            (0, IP_SHIM6): extension;
            default: transport;
        }
    }

    state extension {
        verify(meta.parsed.skipped < MAX_EXTENSIONS, error.BadHeader);
        packet.extract(hdr.extension);
        meta.parsed.skipped = meta.parsed.skipped + 1;
        skip = (bit<32>)hdr.extension.length << 3;
        transition select(meta.inner.protocol) {
            IP_AUTHENTICATION: authentication;
            IP_FRAGMENT: ipv6_fragment;
            default: extension_body;
        }
    }

    state authentication {
        skip = skip >> 1;
        transition extension_body;
    }

    state ipv6_fragment {
        meta.parsed.fragment = 1;
        meta.parsed.fragment_id = hdr.extension.rest[31:0];
        meta.inner.protocol = hdr.extension.next_header;
        skip = 0;
        transition select(hdr.extension.fragment_offset) {
            0: extension_body;
            default: later_fragment;
        }
    }

    state extension_body {
        meta.inner.protocol = hdr.extension.next_header;
        meta.parsed.offset = meta.parsed.offset + 8 + skip;
        packet.advance(skip << 3);
        transition by_next_header;
    }

    state transport {
        transition select(meta.parsed.ports_as_written, meta.inner.protocol) {
            (1, _): ports;
            (_, IP_TCP): ports;
            (_, IP_UDP): ports;
            (_, IP_SCTP): ports;
            (_, IP_ICMP): long_icmp;
            (_, IP_ICMPV6): icmpv6;
            (_, IP_IPV4): tunnel;
            (_, IP_IPV6): tunnel;
            (_, IP_GRE): carries_gre;
            default: accept;
        }
    }

    state ports {
        packet.extract(hdr.ports);
        meta.parsed.offset = meta.parsed.offset + 4;
        meta.parsed.ports_end = meta.parsed.offset;
        meta.inner.has_ports = 1;
        meta.inner.source_port = hdr.ports.source;
        meta.inner.destination_port = hdr.ports.destination;
        transition select(meta.inner.protocol) {
            IP_TCP: tcp;
            IP_UDP: udp;
            IP_SCTP: eight_more_bytes;
            default: accept;
        }
    }

    // Rules see the payload of an error or an echo after eight bytes, and any other after four.
    state icmpv6 {
        transition select(packet.lookahead<bit<8>>()) {
            1 .. 4: long_icmp;
            128 .. 129: long_icmp;
            default: short_icmp;
        }
    }

    state long_icmp {
        skip = 8;
        transition icmp;
    }

    state short_icmp {
        skip = 4;
        transition icmp;
    }

    // From here on, a frame that ends early is no error.
    state icmp {
        room = std.packet_length - meta.parsed.offset;
        meta.parsed.offset = meta.parsed.offset + skip;
        transition select((bit<1>)(room >= 8)) {
            1: icmp_header;
            default: accept;
        }
    }

    state icmp_header {
        packet.extract(hdr.icmp);
        room = room - 8;
        skip = 28 + 20 * (bit<32>)meta.inner.ipv6;
        transition select((bit<1>)(room >= skip), meta.inner.ipv6, meta.inner.protocol,
                          hdr.icmp.kind) {
            (1, 0, IP_ICMP, 3 .. 5): quotes_ipv4;
            (1, 0, IP_ICMP, 11 .. 12): quotes_ipv4;
            (1, 1, IP_ICMPV6, 1 .. 4): quotes_ipv6;
            default: accept;
        }
    }

    state quotes_ipv4 {
        quoted_ipv4 = packet.lookahead<bit<160>>();
        meta.quoted.protocol = quoted_ipv4[87:80];
        meta.quoted.source = quoted_ipv4[63:32] ++ 96w0;
        meta.quoted.destination = quoted_ipv4[31:0] ++ 96w0;
        skip = (bit<32>)quoted_ipv4[155:152] << 2;
        transition select(quoted_ipv4[108:96]) {  // the fragment's offset
            0: past_quoted_header;
            default: accept;
        }
    }

    state quotes_ipv6 {
        quoted_ipv6 = packet.lookahead<bit<320>>();
        meta.quoted.ipv6 = 1;
        meta.quoted.protocol = quoted_ipv6[271:264];
        meta.quoted.source = quoted_ipv6[255:128];
        meta.quoted.destination = quoted_ipv6[127:0];
        skip = 40;
        transition past_quoted_header;
    }

    state past_quoted_header {
        transition select((bit<1>)(room >= skip + 8)) {
            1: quoted_header;
            default: accept;
        }
    }

    state quoted_header {
        packet.advance(skip << 3);
        room = room - skip;
        quoted = packet.lookahead<bit<64>>();
        transition select(meta.quoted.ipv6, meta.quoted.protocol) {
            (1, IP_HOP_BY_HOP): quoted_extension;
            (1, IP_ROUTING): quoted_extension;
            (1, IP_DESTINATION_OPTIONS): quoted_extension;
            (1, IP_FRAGMENT): quoted_extension;  // whose reserved byte reads as a length of 0
            default: quoted_ports;
        }
    }

    state quoted_extension {
        meta.quoted.protocol = quoted[63:56];
        skip = ((bit<32>)quoted[55:48] + 1) << 3;
        transition past_quoted_header;
    }

    state quoted_ports {
        meta.quoted.has_ports = 1;
        meta.quoted.source_port = quoted[63:48];
        meta.quoted.destination_port = quoted[47:32];
        meta.parsed.quoted_id = quoted[31:16];
        transition accept;
    }

    state eight_more_bytes {
        meta.parsed.offset = meta.parsed.offset + 8;
        transition accept;
    }

    state tcp {
        packet.extract(hdr.tcp);
        verify(hdr.tcp.words >= 5, error.BadHeader);
        meta.inner.tcp_flags = hdr.tcp.flags;
        skip = ((bit<32>)hdr.tcp.words << 2) - 20;
        meta.parsed.offset = meta.parsed.offset + 16 + skip;
        packet.advance(skip << 3);
        transition payload;
    }

    state udp {
        packet.extract(hdr.udp);
        meta.parsed.offset = meta.parsed.offset + 4;
        transition payload;
    }

    state payload {
        transition select((bit<1>)(std.packet_length >= meta.parsed.offset + 6)) {
            1: opening;
            default: accept;
        }
    }

    state opening {
        meta.parsed.opening = packet.lookahead<bit<48>>();
        transition accept;
    }

    state carries_gre {
        meta.parsed.carries = TUNNEL_GRE;
        transition accept;
    }

    state tunnel {
        meta.parsed.tunnel = 1;
        transition accept;
    }
}
