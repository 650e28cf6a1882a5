// What a packet or an order does to its flow's entry. Handshakes are told by the first bytes of
// payloads, never by port, and both ends must take part.

// The cipher state. Its low bits say which sides have sent a hello, a banner or an Initial.
#define BOTH_GREETED 0x03
#define TLS_AGREED 0x04
#define ENCRYPTED 0x08
#define TOLD(SIDE) (SIDE << 4)  // that side has sent a packet since
#define NO_STATE 0xFF

// The verdict
#define DROPPED 0x80
#define SHUNTED 0x40
#define RELEASED 0x04
#define WAKES 0x02    // the next packet goes to the worker
#define CLOSING 0x01  // and so do all from now on
#define ALL 0xFF

#define FOR(REASON) (1 << REASON)
#define OVER_TCP (FOR(SHED_TLS) | FOR(SHED_SSH))

// event_t.opens
#define OPENS_IF_IDLE 1
#define OPENS 2

#define TLS_1 0x03000000 &&& 0xFFF80000
#define SSL2_HELLO 0x00010300 &&& 0x00FFFF00
#define TCP_OPENINGS(S)                                                                 \
    (S, 22, TLS_1, 1): greet(S, FOR(SHED_SSH));                    /* ClientHello */    \
    (S, 0x80 &&& 0x80, SSL2_HELLO, _): greet(S, OVER_TCP);                              \
    (S, 0x53, 0x53482D00 &&& 0xFFFFFF00, _): greet(S, OVER_TCP);   /* "SSH-" */         \
    (S, 22, TLS_1, 2): step(3 - S, TLS_AGREED | S, FOR(SHED_SSH)); /* ServerHello */    \
    (S, 23, TLS_1, _): step(TLS_AGREED | BOTH_GREETED, ENCRYPTED | TOLD(S), OVER_TCP);  \
    (S, 20 &&& 0xFC, TLS_1, _): step(NO_STATE, TOLD(S), FOR(SHED_SSH));                 \
    (S, 24, TLS_1, _): step(NO_STATE, TOLD(S), FOR(SHED_SSH));     /* a heartbeat */    \
    (S, 0, 0 &&& 0xFFFF0000, 21):                                  /* SSH's new keys */ \
        step(BOTH_GREETED, ENCRYPTED | TOLD(S), FOR(SHED_TLS));                         \
    (S, _, _, _): step(NO_STATE, TOLD(S), OVER_TCP);

#define NEGATIVE 0x8000 &&& 0x8000

// Only a client's Initial must fill its datagram.
#define QUIC_VERSION(S, VERSION)                       \
    (S, 0x80 &&& 0x80, VERSION, NEGATIVE): step(3 - S, S, 0); \
    (S, 0x80 &&& 0x80, VERSION, _): greet(S, 0);
#define UDP_OPENINGS(S)         \
    QUIC_VERSION(S, 0x00000001) \
    QUIC_VERSION(S, 0x6B3343CF) \
    QUIC_VERSION(S, 0xFF000000 &&& 0xFFFFFF00)

control FindEvents(inout headers_t hdr, inout metadata_t meta) {
    @hidden action step(bit<8> expected, bit<8> adds, bit<8> opaque) {
        meta.event.expected = expected;
        meta.event.adds = adds;
        meta.event.opaque = opaque;
    }
    @hidden action greet(bit<8> side, bit<8> opaque) {
        step(NO_STATE, side, opaque);
        meta.event.greets = 1;
        meta.event.claims = 1;
    }
    @hidden table tcp_openings {
        key = {
            meta.flow.side      : ternary;
            meta.opening.first  : ternary;
            meta.opening.middle : ternary;
            meta.opening.sixth  : ternary;
        }
        actions = { step; greet; }
        const entries = { TCP_OPENINGS(1) TCP_OPENINGS(2) }
    }
    @hidden table udp_openings {
        key = {
            meta.flow.side             : ternary;
            meta.opening.first         : ternary;
            meta.opening.middle        : ternary;
            meta.past_smallest_initial : ternary;
        }
        actions = { step; greet; }
        const entries = {
            UDP_OPENINGS(1)
            UDP_OPENINGS(2)
            (_, 0 &&& 0x80, _, _): step(NO_STATE, 0, FOR(SHED_QUIC));
        }
        const default_action = step(NO_STATE, 0, 0);
    }

    // A dropped flow outlives its FIN, RST or SYN: each could be forged to clear it.
    @hidden action change(bit<8> keeps, bit<8> sets, bit<8> opens) {
        meta.event.keeps = keeps;
        meta.event.sets = sets;
        meta.event.opens = opens;
    }
    @hidden table flag_events {
        key = { hdr.tcp.isValid() : ternary; meta.outer.tcp_flags : ternary; }
        actions = { change; }
        const entries = {
            (false, _): change(ALL - WAKES, 0, OPENS_IF_IDLE);
            (true, TCP_SYN &&& TCP_SYN): change(DROPPED, 0, OPENS);
            (true, 0 &&& TCP_FIN | TCP_RST): change(ALL - WAKES, 0, 0);
        }
        const default_action = change(ALL - WAKES, CLOSING, 0);
    }

    @hidden action order(bit<8> keeps, bit<8> sets, bit<8> claims) {
        meta.event.keeps = keeps;
        meta.event.sets = sets;
        meta.event.claims = claims;
    }
    @hidden action lease() {
        CARRIED.time = CARRIED.time |+| meta.lease;
        hdr.report.core = hdr.from_host.core;
        meta.event.keeps = ALL;
    }
    @hidden table orders {
        key = { hdr.from_host.op : exact; }
        actions = { order; lease; }
        const entries = {
            OP_SHUNT: order(ALL, SHUNTED, 1);
            OP_UNSHUNT: order(ALL - SHUNTED, 0, 0);
            OP_DROP_FLOW: order(ALL, DROPPED, 1);
            OP_RELEASE: order(ALL, RELEASED | WAKES, 0);
            OP_COLLECT: order(ALL, WAKES, 0);
            OP_LEASE: lease();
        }
        const default_action = order(ALL, 0, 0);
    }

    apply {
        if (hdr.from_host.isValid()) {
            orders.apply();
        } else {
            flag_events.apply();
            if (hdr.tcp.isValid()) {
                tcp_openings.apply();
            } else {
                udp_openings.apply();
            }
        }
    }
}
