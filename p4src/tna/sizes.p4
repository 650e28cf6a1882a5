// What the chip sets, and what fits in it. `make tofino` copies the values into
// mobius/pipeline/tna_constants.py, so this holds only comments and `#define NAME NUMBER`.

#define RECIRCULATION_PORT 68  // of each pipe

// The searcher's loop is pipe 0's recirculation port, and its front ports 4, 8 and so on.
#define MOST_LOOP_PORTS 16
#define LOOP_SESSIONS 300  // plus a loop port is the mirror session that leads there
#define LOOP_HEADER_BYTES 100
#define BARRIER_TRIPS 65535

// A packet's op, besides those of from_host_t
#define OP_LIVE 0
#define OP_FOREIGN 0xFE  // a frame from the wire that only looks like the host's
#define OP_REFUSED 0xFF

// Search
#define WINDOW_BYTES 12
#define LANE_KEY_BYTES 9
#define LONG_KEY_BYTES 28
#define MAX_SEARCHED_PAYLOAD 1535  // the parser visits at most 128 states
#define SKIM_WINDOWS 5
#define SKIM_KEY_BYTES 4
#define SKIM_LEFT_BITS 6           // a skim needs 2^6 bytes before the search's limit
#define SEARCHES 128
#define CLASS_COUNT 31
#define EVERY_PACKET 0x80000000    // the class of an operator's patterns

// What the classifier is told of a packet's ports
#define FIRST_HIGH_PORT 1024
#define HAS_PORTS 1
#define HIGH_SOURCE 2
#define HIGH_DESTINATION 4
#define LATER_FRAGMENT 8
#define UNREADABLE 16

// Time counts in ticks of 2^16 ns.
#define TICK_BITS 16
#define TICKS_PER_SECOND 15259
#define LONGEST_TIMEOUT 0x40000000

// How long a flow's entry lasts
#define LIFETIME_OTHER 0
#define LIFETIME_OPEN 1
#define LIFETIME_CLOSED 2

// Sizes. A table that policies fill holds two banks, so one policy may use half of it.
#define PATTERN_ROWS 2048
#define SKIM_ROWS 512
#define IPV4_ACL_ROWS 4096
#define IPV6_ACL_ROWS 512
#define HEADER_TEST_ROWS 512
#define IPV4_CLASS_ROWS 2048
#define IPV4_HOST_ROWS 32768
#define IPV6_CLASS_ROWS 512
#define PORT_CLASS_ROWS 1024
#define LENGTH_CLASS_ROWS 512
#define STANDING_ROWS 2048
#define NUMBERS 4096  // of policies, and of ACL rules
#define FLOW_ENTRIES 32768
#define ORDER_SLOTS 4096
#define HASH_BUNDLES 256

// The broker
#define OP_BARE 0x80  // in place of a report's op: the frame leaves with no header
#define BROKER_FLOWS 131072
#define BROKER_IPV6_FLOWS 16384
#define IDLE_PERIODS 8  // of 2^32 ns, after which another flow may claim an entry
#define BROKER_IPV6_ACL_ROWS 1024
#define HOST_ROWS 131072
#define BLOCKED_NETWORK_ROWS 4096
#define LISTED_NETWORK_ROWS 2048
#define IPV6_LIST_ROWS 512
#define LIST_BITS 8
#define REASONS 16  // is added to a reason for its cell among the events

// How the broker gives a service its packets
#define MIRRORS 1
#define HOLDS 2
#define FAILS_CLOSED 4
#define PLUGINS_FAIL_CLOSED 8
