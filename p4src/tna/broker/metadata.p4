// What the broker's stages know about a packet.

#define CARRIED meta.carried

#define OP_ORDER 0xFD  // CARRIED.op of a host's frame, whose own op is in its header

#define MIRROR_COPY 1
#define QUIC_SMALLEST_INITIAL 1200

struct headers_t {
    report_t         report;
    FRAME_HEADERS
    options_t        tcp_options;
}

struct carried_t {
    bit<32> time;
    bit<16> next_id;
    bit<8>  op;
    bit<8>  next_kind;
    bit<8>  protocol;
    bit<8>  priority;
    bit<1>  bank;
}

// A payload's first bytes. As a TLS record's, they are its type, version, length and first byte.
struct opening_t {
    bit<8>  first;
    bit<32> middle;
    bit<8>  sixth;
}

// A flow's two ends, in an order that both directions agree on.
struct key_t {
    bit<128> lower;
    bit<128> higher;
    bit<16>  port;   // the lower end's
    bit<16>  ports;  // the two, XORed
    bit<16>  link;   // a KIND_, and then the VLAN ID
    bit<32>  pair;   // a word of each address, XORed
}

// What a packet does to its flow's entry.
struct event_t {
    bit<8> claims;    // it may take an idle entry
    bit<8> opens;     // it may be another connection's first
    bit<8> greets;
    bit<8> expected;  // the cipher state that it takes further
    bit<8> adds;      // to the cipher state
    bit<8> opaque;    // a bit for each SHED_ reason for which it would be ciphertext
    bit<8> keeps;     // of the verdict
    bit<8> sets;
}

struct flow_t {
    int<16> now;
    bit<17> index;
    bit<8>  side;     // 2 if the sender is the higher end, else 1
    bit<8>  whole;    // it has a key that the table can hold
    bit<8>  finding;  // a FOUND_, or 0 if the table was not asked
    bit<8>  differs0;  // each is 1 if a part of the entry's key is another flow's
    bit<8>  differs1;
    bit<8>  differs2;
    bit<8>  differs3;
    bit<8>  differs4;
    bit<8>  differs5;
    bit<8>  tracked;
    bit<8>  cipher;   // these two as they were before this packet
    bit<8>  verdict;
    bit<8>  spared;   // the cores are not given this packet
}

struct service_t {
    bit<8> bundle;
    bit<8> manner;    // MIRRORS, HOLDS and the like
    bit<8> sheds;     // these three have a bit for each SHED_ reason
    bit<8> releases;
    bit<8> spares;
}

struct core_t {
    bit<8>     chosen;
    bit<8>     way;
    PortId_t   port;
    QueueId_t  queue;
    MirrorId_t session;
}

struct metadata_t {
    carried_t carried;
    tuple_t   outer;
    parsed_t  parsed;
    opening_t opening;
    key_t     key;
    event_t   event;
    flow_t    flow;
    service_t service;
    core_t    core;
    bit<32>   lease;
    bit<16>   past_smallest_initial;  // negative if the datagram is shorter
    bit<8>    lists;  // a bit for each of the ACL's lists that has its end's address
    bit<8>    source_blocked;
    bit<8>    destination_blocked;
    PortId_t  wire_port;
    PortId_t  next_stop;  // of an order; 0 after its last
}
