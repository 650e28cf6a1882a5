// What the stages know about a packet.
//
// In the loop a frame has three headers before it: window_t, carried_t and report_t.

#define EIGHT(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7)
#define EACH_LANE(F) EIGHT(F) F(8) F(9) F(10) F(11)

// window_t.way: what the egress is to do
#define WAY_AROUND 1
#define WAY_AGAIN 2   // around, as a mirrored copy, which still has its old window_t
#define WAY_BARE 3    // out, with no header
#define WAY_COPY 4    // the same, as a mirrored copy
#define WAY_HOST 5    // out, with to_host_t
#define WAY_ANSWER 6  // the same, repeating parts of from_host_t

// window_t.phase: what the next trip is for
#define PHASE_TRACK 1
#define PHASE_PASS 2
#define PHASE_SEARCHED 3
#define PHASE_LEAVE 4
#define PHASE_RENEW 5
#define PHASE_DEEP 8  // a bit that these four share
#define PHASE_REMEMBER 8
#define PHASE_WINDOW 9
#define PHASE_VERIFY 10
#define PHASE_SKIM 11

#define OP_BACKLOG 0xFD  // OP_PROGRESS on its second trip

// A verdict gives way only to a higher one.
#define VERDICT_NONE 0
#define VERDICT_WATCHED 1
#define VERDICT_SHUNTED 2
#define VERDICT_DROPPED 3

#define MIRROR_AGAIN 1
#define MIRROR_COPY 2

typedef bit<32> classes_t;
typedef bit<15> flow_index_t;

#define CARRIED hdr.carried
#define FLOW_INDEX hdr.carried.index[14:0]

// window_t.aim is an offset from the front of the frame, shifted so that its high byte counts
// blocks of 64 bytes. Then come three bits for words, three for bytes, and two for flags.
#define AIM_LONG_KEY 1
#define AIM_SKIM 2

// All that a deep trip can change, because a mirrored copy takes at most 32 new bytes.
header window_t {
    bit<8>  way;
    bit<8>  phase;
    bit<16> aim;    // where the parser is to read
    bit<32> older;  // the stream's eight bytes before this payload; zeros where there are none
    bit<32> newer;
    bit<16> start;  // of the payload
    bit<16> done;   // payload bytes before this window's block
    bit<16> left;   // and from there to the search's limit
    bit<16> end;    // of the bytes that the parser reads before a block, in the payload
    bit<8>  candidates0;  // lanes that saw the end of a long pattern, three to a field
    bit<8>  candidates1;
    bit<8>  candidates2;
    bit<8>  candidates3;
    bit<8>  matched;
    bit<7>  skims;  // 1 if `skim` has this search's patterns
    bit<1>  congested;
    bit<8>  uncertain;
    bit<8>  history_length;
}

header copy_t {
    bit<8> way;
}

header carried_t {
    bit<32>   time;
    bit<32>   epoch;
    classes_t classes;
    bit<32>   sequence;  // of a segment's first byte; or the argument of a progress report
    bit<16>   port;      // of the switch, as the policy numbers it
    bit<16>   next_id;
    bit<16>   length;    // of the payload, or 0 if it cannot be searched
    bit<16>   sent_length;
    bit<16>   index;     // in the flow table
    bit<16>   slot;
    bit<16>   ticket;
    bit<16>   waits;
    bit<8>    op;
    bit<8>    next_kind;
    bit<8>    protocol;
    bit<8>    side;      // 2 if the sender is the higher of the two endpoints, else 1
    bit<8>    verdict;
    bit<8>    seen;      // not 0 if the registers hold this side's stream
    bit<8>    flow_state;
    bit<8>    priority;
    bit<8>    lifetime;
    bit<1>    bank;
    bit<7>    search;
    bit<1>    track_flows;
    bit<1>    inspect_payloads;
    bit<1>    signatures;
    bit<1>    unclassed;
    bit<1>    drop_uncertain;
    bit<1>    content_matched;
    bit<1>    syn;
    bit<1>    announced;  // the start or end of a shunted flow, which its core is told of
    bit<1>    host_decides;  // a signature may flag its payload, but not drop for it
    bit<1>    whole;      // an IP packet that is neither a fragment nor malformed
    bit<1>    segment;
    bit<1>    tracked;
    bit<1>    fresh;
    bit<3>    unused;
}

header before_t {
    bit<32> older;
    bit<32> newer;
}

header byte_t {
    bit<8> value;
}

header long_key_t {
    bit<(8 * LONG_KEY_BYTES)> bytes;
}

header skim_t {
    bit<32> before;
    bit<96> window0;
    bit<96> window1;
    bit<96> window2;
    bit<96> window3;
    bit<96> window4;
}

#define DECLARE_BYTE(N) byte_t byte##N;

struct headers_t {
    window_t         window;
    carried_t        carried;
    report_t         report;
    FRAME_HEADERS
    long_key_t       long_key;
    skim_t           skim;
    before_t         before;
    EACH_LANE(DECLARE_BYTE)
}

struct flow_t {
    bit<32> time;
    bit<8>  waits;    // for an earlier packet of its slot
    bit<8>  expired;
    bit<8>  same;     // the entry has this flow's key
    bit<8>  wish;     // the verdict that this packet asks for
    bit<8>  lifts;    // whether it ends a shunt
    bit<8>  follows;  // its side, if it goes on to REMEMBER
}

// How a packet leaves the loop, or passes it by.
struct exit_t {
    bit<1>  leaves;
    bit<1>  answers;
    bit<1>  to_core;
    bit<1>  to_wire;
    bit<1>  copied;
    bit<1>  direct;
    bit<16> port;
}

struct metadata_t {
    tuple_t    outer;
    parsed_t   parsed;
    flow_t     flow;
    exit_t     way_out;
    bit<8>     event;  // the cell of `events` that this trip adds to; 0 for none
    bit<8>     copy_way;
    MirrorId_t session;
}
