// What the stages know about a packet, and the counters that several of them share.

#define CARRIED 1       // field lists: what survives a resubmit or a recirculation,
#define CARRIED_COPY 2  // and a clone

#define INSTANCE_NEW 0
#define INSTANCE_CLONE 2

typedef bit<CLASS_BITS> classes_t;
typedef bit<24>  next_t;
typedef bit<248> history_t;  // HISTORY_BYTES, newest first; zeros where there are none

enum bit<3> phase_t { ARRIVE = 0, REMEMBER = 1, PASS = 2, WINDOW = 3, SEARCHED = 4, LEAVE = 5 }

enum bit<2> verdict_t { NONE = 0, WATCHED = 1, SHUNTED = 2, DROPPED = 3 }

// LANES bytes of the frame, as words: a target with 64-bit arithmetic needs no carries.
header block_t {
    bit<64> first;
    bit<64> second;
    bit<64> third;
    bit<64> fourth;
}

struct headers_t {
    to_host_t        to_host;
    top_flow_t       top_flow;
    from_host_t      from_host;
    ethernet_t       ethernet;
    vlan_t           vlan;
    ipv4_t           ipv4;
    ipv6_t           ipv6;
    ipv6_extension_t extension;
    ports_t          ports;
    tcp_t            tcp;
    udp_t            udp;
    block_t          block;
}

// The outer headers. An IPv4 address takes the top 32 bits.
struct tuple_t {
    bit<1>   ip;
    bit<1>   ipv6;
    bit<1>   has_ports;
    bit<1>   segment;  // a whole TCP header that a receiver would take data from, in no fragment
    bit<128> source;
    bit<128> destination;
    bit<8>   protocol;
    bit<16>  source_port;
    bit<16>  destination_port;
    bit<8>   tcp_flags;
}

// The bytes that searches see. `start` counts from the front of the frame, host header included.
struct payload_t {
    bit<32>   start;
    bit<32>   length;
    history_t history;
    bit<8>    history_length;
    bit<1>    host_decides;  // a signature may flag these bytes, but not drop for them
}

struct flow_t {
    bit<1>    tracked;  // the flow table's entry `index` is this flow's
    bit<32>   index;
    bit<1>    side;     // 1 if the sender is the higher of the two endpoints
    bit<1>    to_server;
    bit<2>    handshake;
    verdict_t verdict;
    bit<1>    fragment;
    bit<1>    reopens;  // the SYN or SYN-ACK of a connection on a dropped flow's ports
    bit<36>   vlans;    // as in the flow's key
}

struct search_t {
    bit<17>   group;        // bank and policy ID
    bit<1>    fold;
    bit<1>    exact;        // an operator's patterns, which apply to every class
    bit<32>   done;
    bit<32>   limit;
    bit<32>   block_start;
    history_t previous;
    next_t    on_match;
    next_t    on_mismatch;
    bit<1>    matched;
}

struct carried_t {
    phase_t   phase;
    bit<9>    port;          // of the switch: BMv2 forgets it at a resubmit
    bit<9>    ingress_port;  // where the frame came from, as a host header may say
    bit<8>    op;            // 0 for a frame from a data port
    bit<64>   time_ns;
    bit<32>   waits;
    bit<1>    bank;
    bit<32>   epoch;
    bit<9>    out_port;
    bit<32>   rule;
    bit<8>    service;
    bit<16>   plugin;
    bit<2>    priority;
    next_t    next;
    bit<16>   policy;
    bit<8>    passes;
    bit<1>    content_matched;
    classes_t classes;
    bit<8>    uncertain;
    bit<8>    dropped;
    bit<8>    shed;
}

// What the parser hands to ARRIVE.
struct parsed_t {
    bit<16> ether_type;
    bit<36> vlans;    // the first three IDs, outermost first; zeros where there are none
    bit<8>  tags;
    bit<8>  skipped;  // link headers, then IPv6 extension headers
    bit<32> offset;
    bit<32> ip_length;
    bit<32> ip_start;
    bit<32> ports_end;
    bit<1>  link_control;  // ARP, LLDP, LACP, spanning tree or EAPOL
    bit<1>  fragment;
    bit<1>  later_fragment;
    bit<1>  tunnel;
    bit<1>  broken;        // its headers are cut, or end after its IP length
    bit<1>  whole_tcp;     // as tuple_t.segment, whatever its flags
    bit<1>  whole_handshake;  // the switch saw both the SYN and the SYN-ACK
    bit<1>  ports_as_written;
    bit<48> opening;  // a segment's first bytes
    bit<32> sent_length;  // of the payload, by the IP header
}

struct settings_t {
    bit<4>  ways;
    next_t  start;
    bit<16> plugin;
    bit<1>  track_flows;
    bit<1>  by_vlan;
    bit<1>  inspect_payloads;
    bit<1>  signatures;
    bit<1>  drop_uncertain;
    bit<1>  shed_tls;
    bit<1>  shed_ssh;
    bit<48> byte_limit;
    bit<64> open_timeout_ns;
    bit<64> other_timeout_ns;
    bit<32> slot_mask;
    bit<32> max_waits;
}

struct core_t {
    bit<1>  chosen;
    bit<12> id;  // port and queue
    bit<32> sequence;
}

struct metadata_t {
    @field_list(CARRIED) carried_t carried;
    @field_list(CARRIED) tuple_t   outer;
    @field_list(CARRIED) payload_t payload;
    @field_list(CARRIED) flow_t    flow;
    @field_list(CARRIED) search_t  search;
    @field_list(CARRIED, CARRIED_COPY) bit<32> slot;
    parsed_t   parsed;
    settings_t settings;
    core_t     core;
    bit<8>     flags;  // as in to_host_t
    bit<1>     copy_to_wire;
}

counter(COUNTER_CELLS, CounterType.packets_and_bytes) events;

// The first reason found is the one reported.
void mark_uncertain(inout carried_t carried, in bit<8> reason) {
    if (carried.uncertain == 0) {
        carried.uncertain = reason;
    }
}

bool any_flag(in tuple_t outer, in bit<8> flags) {
    return (outer.tcp_flags & flags) != 0;
}

// Whether `drop_uncertain` applies. Repeated bytes are let through: they were searched the first
// time, and a sender whose segment was lost further on has no other way to deliver them.
bool must_refuse(in bit<8> uncertain) {
    return uncertain != 0 && uncertain != UNCERTAIN_OVERLAP &&
           uncertain != UNCERTAIN_RETRANSMISSION;
}
