// Finds the payload, and says why when it cannot be searched.
//
// An ALU cannot subtract action data, so each length comes with its negative.

#define BYTES(N) N, 65536 - (N)
#define EACH_HEADER_LENGTH(F) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15)
#define IPV4_LENGTH(WORDS) (4, WORDS, _): after_ipv4(BYTES(4 * WORDS));
#define TCP_LENGTH(WORDS) (IP_TCP, WORDS, _): after_tcp(BYTES(4 * WORDS));

control FindPayload(inout headers_t hdr, inout metadata_t meta, in parsing_t parsing) {
    bit<16> udp_error = 0;

    @hidden action after_ipv4(bit<16> bytes, bit<16> negative) {
        hdr.window.start = bytes;
        hdr.carried.sent_length = hdr.ipv4.length + negative;
        hdr.carried.protocol = hdr.ipv4.protocol;
    }
    @hidden action after_ipv6() {
        hdr.window.start = 40;
        hdr.carried.sent_length = hdr.ipv6.payload_length;
        hdr.carried.protocol = hdr.ipv6.next_header;
    }
    @hidden action after_extension() {
        hdr.window.start = 48;
        hdr.carried.sent_length = hdr.ipv6.payload_length - 8;
        hdr.carried.protocol = hdr.extension.next_header;
    }
    @hidden table network_length {
        key = {
            meta.outer.version      : ternary;
            hdr.ipv4.words          : ternary;
            hdr.extension.isValid() : ternary;
        }
        actions = { after_ipv4; after_ipv6; after_extension; NoAction; }
        const entries = {
            EACH_HEADER_LENGTH(IPV4_LENGTH)
            (6, _, false): after_ipv6();
            (6, _, true): after_extension();
        }
        const default_action = NoAction;
    }

    @hidden action after_transport(bit<16> bytes, bit<16> negative) {
        hdr.window.start = hdr.window.start + bytes;
        hdr.carried.sent_length = hdr.carried.sent_length + negative;
    }
    @hidden action after_tcp(bit<16> bytes, bit<16> negative) {
        after_transport(bytes, negative);
        hdr.carried.segment = 1;
    }
    @hidden action after_udp() {
        udp_error = hdr.udp.length ^ hdr.carried.sent_length;
        hdr.window.start = hdr.window.start + 8;
        hdr.carried.sent_length = hdr.carried.sent_length - 8;
    }
    @hidden table transport_length {
        key = {
            hdr.carried.protocol     : ternary;
            hdr.tcp.words            : ternary;
            meta.parsed.short_icmpv6 : ternary;
        }
        actions = { after_transport; after_tcp; after_udp; NoAction; }
        const entries = {
            EACH_HEADER_LENGTH(TCP_LENGTH)
            (IP_UDP, _, _): after_udp();
            (IP_SCTP, _, _): after_transport(BYTES(12));
            (IP_ICMP, _, _): after_transport(BYTES(8));
            (IP_ICMPV6, _, 0): after_transport(BYTES(8));
            (IP_ICMPV6, _, 1): after_transport(BYTES(4));
        }
        const default_action = NoAction;
    }

    @hidden action after_link(bit<16> bytes) { hdr.window.start = hdr.window.start + bytes; }
    @hidden table link_length {
        key = {
            hdr.from_host.isValid()  : exact;
            hdr.outer_vlan.isValid() : exact;
            hdr.inner_vlan.isValid() : exact;
        }
        actions = { after_link; }
        const entries = {
            (false, true, false): after_link(18);
            (false, true, true): after_link(22);
            (true, false, false): after_link(FROM_HOST_BYTES + 14);
            (true, true, false): after_link(FROM_HOST_BYTES + 18);
            (true, true, true): after_link(FROM_HOST_BYTES + 22);
        }
        const default_action = after_link(14);
    }

    @hidden action broken(bit<8> reason) {
        hdr.window.uncertain = reason;
        hdr.carried.segment = 0;
    }
    @hidden action unsearchable(bit<8> reason) {
        hdr.window.uncertain = reason;
        hdr.carried.whole = 1;
    }
    @hidden action searchable(bit<8> reason) {
        unsearchable(reason);
        hdr.carried.length = hdr.carried.sent_length;
    }
    @hidden action tunnelled() {
        searchable(UNCERTAIN_TUNNEL);
        hdr.carried.host_decides = 1;
    }
    @hidden table searchability {
        key = {
            meta.parsed.fragment    : ternary;
            meta.parsed.malformed   : ternary;
            meta.parsed.tunnel      : ternary;
            parsing.parser_err[1:1] : ternary;  // the frame ends inside a header
            meta.outer.version      : ternary;
            udp_error               : ternary;
            hdr.carried.sent_length : ternary;
        }
        actions = { searchable; tunnelled; unsearchable; broken; }
        const entries = {
            (1, _, _, _, _, _, _): broken(UNCERTAIN_FRAGMENT);
            (_, 1, _, _, _, _, _): broken(UNCERTAIN_MALFORMED);
            (_, _, _, 1, _, _, _): broken(UNCERTAIN_MALFORMED);
            (_, _, 1, _, 0, _, _): broken(UNCERTAIN_TUNNEL);
            (_, _, _, _, 0, _, _): broken(0);
            (_, _, 0, _, _, 0, 0x0000 &&& 0xFC00): searchable(0);  // up to MAX_SEARCHED_PAYLOAD
            (_, _, 0, _, _, 0, 0x0400 &&& 0xFE00): searchable(0);
            (_, _, 1, _, _, 0, 0x0000 &&& 0xFC00): tunnelled();
            (_, _, 1, _, _, 0, 0x0400 &&& 0xFE00): tunnelled();
            (_, _, _, _, _, 0, 0x0000 &&& 0x8000): unsearchable(UNCERTAIN_OVERSIZE);
        }
        const default_action = broken(UNCERTAIN_MALFORMED);
    }

    apply {
        network_length.apply();
        transport_length.apply();
        link_length.apply();
        searchability.apply();
    }
}
