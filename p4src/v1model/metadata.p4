// What the stages know about a packet, and the counters that several of them share.

#define CARRIED 1       // field lists: what survives a resubmit or a recirculation,
#define CARRIED_COPY 2  // and a clone

#define INSTANCE_NEW 0
#define INSTANCE_CLONE 2

typedef bit<CLASS_BITS> classes_t;
typedef bit<LISTS> lists_t;
typedef bit<6>   state_t;  // one of the STATE_ bits
typedef bit<24>  next_t;
typedef bit<248> history_t;  // HISTORY_BYTES, newest first; zeros where there are none

enum bit<3> phase_t {
    ARRIVE = 0, REMEMBER = 1, PASS = 2, WINDOW = 3, SEARCHED = 4, LEAVE = 5, SHARE = 6
}

enum bit<2> verdict_t { NONE = 0, WATCHED = 1, SHUNTED = 2, DROPPED = 3 }

// LANES bytes of the frame, as words: a target with 64-bit arithmetic needs no carries.
header block_t {
    bit<64> first;
    bit<64> second;
    bit<64> third;
    bit<64> fourth;
}

header icmp_t {
    bit<8>  kind;
    bit<8>  code;
    bit<16> checksum;
    bit<16> id;
    bit<16> sequence;
}

struct headers_t {
    to_host_t        to_host;
    top_flow_t       top_flow;
    flow_state_t     flow_state;
    from_host_t      from_host;
    ethernet_t       ethernet;
    vlan_t           vlan;
    ipv4_t           ipv4;
    ipv6_t           ipv6;
    ipv6_extension_t extension;
    ports_t          ports;
    tcp_t            tcp;
    udp_t            udp;
    icmp_t           icmp;
    block_t          block;
}

// The headers of one layer. An IPv4 address takes the top 32 bits.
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

// Which part of the frame is parsed on arrival. Offsets count as payload_t's do.
#define OUTERMOST 0
#define OUTERMOST_AGAIN 4  // its tunnel held nothing that the switch can read
struct layer_t {
    bit<3>  kind;  // one of those two, or a TUNNEL_ whose header is at `start`
    bit<2>  depth;
    bit<32> start;
    bit<32> end;
    bit<32> ip_bytes;       // of the packet in that tunnel, with its header
    bit<1>  outer_flagged;  // a signature may match a tunnel's own headers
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
    bit<19>   stream;   // its direction's place in the table of streams
    bit<32>   datagram;    // in a fragment of what may be a tunnel, a hash that its others share
    bit<1>    released;    // workers are told what they have been spared
    bit<3>    ciphertext;  // a SHED_ reason, if it is released and no worker can read this packet
    bit<1>    awaited;     // a worker needs this packet all the same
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
    bit<12>   vlan;  // these three for the ACL and its events
    bit<1>    has_icmp;
    bit<16>   icmp;  // type and code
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
    bit<8>    sensor_shed;  // these two in SHARE
    bit<1>    sensor_given;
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
    bit<32> end;           // of the IP packet, or of as much of it as is there
    bit<32> fragment_id;
    bit<1>  link_control;  // ARP, LLDP, LACP, spanning tree or EAPOL
    bit<1>  fragment;
    bit<1>  later_fragment;
    bit<1>  tunnel;        // it may carry a packet that only the host can find
    bit<2>  carries;       // a TUNNEL_, by its protocol or port
    bit<1>  broken;        // its headers are cut, or end after its IP length
    bit<1>  whole_tcp;     // as tuple_t.segment, whatever its flags
    bit<1>  whole_handshake;  // the switch saw both the SYN and the SYN-ACK
    bit<1>  ports_as_written;
    bit<16> quoted_id;  // if an ICMP error quotes a query
    bit<48> opening;  // the payload's first bytes
    bit<32> sent_length;  // of the payload, by the IP header
}

// What ACL rules may test beyond the five-tuple.
struct details_t {
    bit<1>  has_flags;
    bit<1>  lacks_flags;  // though it is TCP, and decides what they are
    bit<1>  extensions;
    state_t state;
    bit<1>  opens;  // a connection, if it is permitted
    lists_t source_lists;
    lists_t destination_lists;
    bit<1>  block_bank;  // always 0; a key cannot be a constant
}

struct settings_t {
    bit<4>  ways;
    bit<1>  details;   // an ACL rule needs details_t for more than lists
    bit<1>  stateful;
    bit<1>  logs;
    bit<2>  lists;     // a bit each for the source's and the destination's
    next_t  start;
    next_t  when_out;  // the first search for signatures, if there is one
    bit<16> plugin;
    bit<1>  track_flows;
    bit<1>  by_vlan;
    bit<1>  inspect_payloads;
    bit<1>  follow_released;  // their streams are still followed
    bit<1>  signatures;
    bit<1>  drop_uncertain;
    bit<1>  fail_closed;  // for a held packet that nobody judges,
    bit<1>  plugins_fail_closed;  // and for one that a policy sends to a plugin with no core
    bit<8>  sheds;     // a bit for each SHED_ reason: what the switch sheds by itself,
    bit<8>  releases;  // what a worker may release,
    bit<8>  spares;    // and of that, what no plugin needs
    bit<1>  sheds_for_workers;  // `sheds` is not for sensors alone
    bit<48> byte_limit;
    bit<64> open_timeout_ns;
    bit<64> other_timeout_ns;
    bit<32> slot_mask;
    bit<32> max_waits;
}

struct sizes_t {
    bit<32> buckets;
    bit<32> streams;
}

struct core_t {
    bit<1>  chosen;
    bit<12> id;  // port and queue
    bit<32> sequence;
}

struct metadata_t {
    @field_list(CARRIED) carried_t carried;
    @field_list(CARRIED) layer_t   layer;
    @field_list(CARRIED) tuple_t   outer;  // for the ACL and a policy's header tests
    @field_list(CARRIED) tuple_t   inner;  // for all else; the same, but in a tunnel
    @field_list(CARRIED) payload_t payload;
    @field_list(CARRIED) flow_t    flow;
    @field_list(CARRIED) search_t  search;
    @field_list(CARRIED, CARRIED_COPY) bit<32> slot;
    @field_list(CARRIED_COPY) bit<1> copy_to_sensor;
    parsed_t   parsed;
    tuple_t    quoted;  // by an ICMP error; whatever its protocol, four bytes count as ports
    details_t  details;
    settings_t settings;
    sizes_t    sizes;
    bit<192>   spared;  // a spared_t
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

bool any_flag(in tuple_t headers, in bit<8> flags) {
    return (headers.tcp_flags & flags) != 0;
}

bool has_reason(in bit<8> reasons, in bit<3> reason) {
    return (reasons >> reason & 1) == 1;
}

// Whether `drop_uncertain` applies. Repeated bytes are let through: they were searched the first
// time, and a sender whose segment was lost further on has no other way to deliver them.
bool must_refuse(in bit<8> uncertain) {
    return uncertain != 0 && uncertain != UNCERTAIN_OVERLAP &&
           uncertain != UNCERTAIN_RETRANSMISSION;
}
