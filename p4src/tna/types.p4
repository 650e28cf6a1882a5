// What both programs know about a packet. Each says where it keeps the fields that are CARRIED.

#define BANK_KEY CARRIED.bank : exact @name("bank");
#define TICKS(NANOSECONDS) NANOSECONDS[TICK_BITS + 31:TICK_BITS]

typedef bit<24> next_t;

// What a register's cell can be, besides one number.
struct words_t { bit<32> first; bit<32> second; }
struct halves_t { bit<16> first; bit<16> second; }
struct bytes_t { bit<8> first; bit<8> second; }

// The fields of to_host_t that the ingress fills, in their order.
header report_t {
    bit<8>  op;
    bit<8>  flags;
    bit<16> ingress_port;
    bit<16> plugin;
    bit<16> policy;
    bit<8>  uncertain;
    bit<8>  dropped;
    bit<8>  handshake;
    bit<8>  passes;
    bit<16> ether_type;
    bit<16> out_port;
    bit<32> rule;
    bit<16> core;
    bit<8>  service;
    bit<8>  shed;
    bit<32> core_sequence;
}

// to_host_t is made of pieces that are already in the packet, so most of it needs no ALU.
header report_head_t { bit<128> bits; }  // op to out_port
header stamp_t { bit<128> bits; }        // time_ns and number
header wire_length_t { bit<32> bits; }
header report_tail_t { bit<96> bits; }   // rule to core_sequence
header history_t {
    bit<8>   length;
    bit<32>  newer;
    bit<32>  older;
    bit<184> none;
}

struct nothing_t {}

header options_t {
    varbit<320> bytes;
}

#define FRAME_HEADERS              \
    from_host_t      from_host;    \
    ethernet_t       ethernet;     \
    vlan_t           outer_vlan;   \
    vlan_t           inner_vlan;   \
    ipv4_t           ipv4;         \
    options_t        ipv4_options; \
    ipv6_t           ipv6;         \
    ipv6_extension_t extension;    \
    ports_t          ports;        \
    tcp_t            tcp;          \
    udp_t            udp;
#define EMIT_FRAME_HEADERS         \
    packet.emit(hdr.from_host);    \
    packet.emit(hdr.ethernet);     \
    packet.emit(hdr.outer_vlan);   \
    packet.emit(hdr.inner_vlan);   \
    packet.emit(hdr.ipv4);         \
    packet.emit(hdr.ipv4_options); \
    packet.emit(hdr.ipv6);         \
    packet.emit(hdr.extension);    \
    packet.emit(hdr.ports);        \
    packet.emit(hdr.tcp);          \
    packet.emit(hdr.udp);

// The outer headers. An IPv4 address takes the top 32 bits.
struct tuple_t {
    bit<128> source;
    bit<128> destination;
    bit<16>  source_port;
    bit<16>  destination_port;
    bit<16>  outer_vlan;
    bit<16>  inner_vlan;
    bit<8>   version;
    bit<8>   tcp_flags;
    bit<8>   traits;  // for the classifier
}

struct parsed_t {
    bit<1> fragment;
    bit<1> tunnel;
    bit<1> malformed;
    bit<1> short_icmpv6;
    bit<1> link_control;  // ARP, LLDP, LACP, spanning tree or EAPOL
}

typedef ingress_intrinsic_metadata_t arrival_t;
typedef ingress_intrinsic_metadata_from_parser_t parsing_t;
typedef ingress_intrinsic_metadata_for_deparser_t deparsing_t;
typedef ingress_intrinsic_metadata_for_tm_t queueing_t;
