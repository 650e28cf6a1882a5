// The one source of IDs and sizes. P4 and C++ include this file, and `make p4` copies the values
// into mobius/pipeline/constants.py, so it holds only comments and `#define NAME NUMBER`.

// Ports from FIRST_HOST_PORT up are trusted: their frames start with a host header.
#define FIRST_HOST_PORT 256
#define LOOP_PORT 509
#define CPU_PORT 510
#define NO_PORT 511
#define HOST_ETHER_TYPE 0x88B5
#define FROM_HOST_BYTES 32
#define TO_HOST_BYTES 80

// from_host_t.op and to_host_t.op
#define OP_PACKET 1     // to the host: a packet. From the CPU port: a packet of a capture.
#define OP_HAND_BACK 2  // forward this packet without inspecting it again
#define OP_BARRIER 3    // answered when every earlier packet has left the switch
#define OP_SHUNT 4      // these three set the verdict of the enclosed packet's flow
#define OP_UNSHUNT 5
#define OP_DROP_FLOW 6
#define OP_PROGRESS 7   // `core` has finished its packets up to the sequence number `argument`
#define OP_TOP_FLOW 8   // answered with a top_flow_t for the detector's entry `argument`
#define OP_LEASE 9      // the sender's cores are alive for `argument` ms, and take `core` KiB
#define OP_RELEASE 10   // spare the workers this flow's ciphertext; `argument` is a SHED_ reason
#define OP_COLLECT 11   // answered with what a released flow's workers have been spared
#define OP_FLOW_STATE 12  // answered with a flow_state_t, if the enclosed packet's flow has an entry
// In an op that names a flow, `core` is the count of further tunnels that the flow lies in.

// from_host_t.flags
#define CAPTURE_PORTS_AS_WRITTEN 0x01  // any protocol's first four bytes are ports
#define WANT_ANSWER 0x02               // report the outcome of a verdict op
#define ON_EVERY_VLAN 0x04             // OP_SHUNT or OP_UNSHUNT is for the flow on any VLAN
#define NOT_JUDGED 0x08                // of OP_HAND_BACK: its plugin has hung, or is not loaded

// to_host_t.flags
#define FLAG_FLAGGED 0x01    // a signature may match
#define FLAG_TO_CORE 0x02    // a core is given this packet
#define FLAG_HELD 0x04       // and it is forwarded only if the core hands it back
#define FLAG_FORWARDED 0x08
#define FLAG_TO_SERVER 0x10
#define FLAG_SENSOR 0x20     // a stock sensor is given this packet
#define FLAG_RELEASED 0x40   // its flow was released, and `history` holds a spared_t

// to_host_t.history_length, from this bit up: how many tunnels the switch has looked into
#define DEPTH_SHIFT 6
#define MAX_DEPTH 3

// The tunnels that the switch looks into
#define TUNNEL_VXLAN 1
#define TUNNEL_GENEVE 2
#define TUNNEL_GRE 3

// to_host_t.uncertain: why the switch could not follow a packet; 0 if it could
#define UNCERTAIN_MALFORMED 1
#define UNCERTAIN_FRAGMENT 2
#define UNCERTAIN_TUNNEL 3
#define UNCERTAIN_OVERSIZE 4
#define UNCERTAIN_TRUNCATED 5
#define UNCERTAIN_BUDGET 6
#define UNCERTAIN_COLLISION 7
#define UNCERTAIN_HISTORY 8  // the bytes just before this segment were not seen
#define UNCERTAIN_OUT_OF_ORDER 9
#define UNCERTAIN_HOLE_FILL 10
#define UNCERTAIN_OVERLAP 11
#define UNCERTAIN_RETRANSMISSION 12

// to_host_t.dropped: why the switch dropped a packet; 0 if it did not
#define DROPPED_ACL 1
#define DROPPED_POLICY 2
#define DROPPED_SIGNATURE 3
#define DROPPED_FLOW 4
#define DROPPED_UNCERTAIN 5
#define DROPPED_NO_ROUTE 6
#define DROPPED_NO_CORE 7

// to_host_t.shed: why the cores were spared a packet; 0 if they were not. A released flow's
// ciphertext has its reason even when a worker is given it.
#define SHED_SHUNT 1
#define SHED_TLS 2
#define SHED_SSH 3
#define SHED_BYTE_LIMIT 4
#define SHED_QUIC 5

// to_host_t.handshake
#define HANDSHAKE_UNSEEN 0
#define HANDSHAKE_SYN 1
#define HANDSHAKE_SYN_ACK 2
#define HANDSHAKE_DONE 3

// Search
#define LANES 32
#define KEY_BYTES 32
#define HISTORY_BYTES 31
#define MAX_SEARCHED_BYTES 4194304  // a payload's length, times the passes that it has taken
#define CLASS_BITS 256

// What follows a classifier rule or a policy: a kind in the top byte, then a 16-bit ID.
#define NEXT_OUT 0
#define NEXT_POLICY 1
#define NEXT_DROP 2
#define NEXT_SHUNT 3
#define NEXT_PLUGIN 4
#define NEXT_DENY 5
#define NEXT_FLAG 6
#define NEXT_DROP_SIGNATURE 7

// The usual ports of UDP tunnels
#define UDP_GTP_U 2152
#define UDP_TEREDO 3544
#define UDP_VXLAN 4789
#define UDP_GENEVE 6081
#define UDP_TZSP 37008

// What a later fragment's datagram could be, a bit for each
#define COULD_BE_TCP 0x01
#define COULD_BE_UDP 0x02
#define COULD_BE_SCTP 0x04
#define COULD_HAVE_PORTS 0x08
#define COULD_BE_ANYTHING 0x10

// A packet's state for the ACL, a bit for each
#define STATE_NEW 0x01
#define STATE_ESTABLISHED 0x02
#define STATE_RELATED 0x04
#define STATE_INVALID 0x08
#define STATE_UNTRACKED 0x10
#define STATE_UNKNOWN 0x20  // a later fragment's

// The classifier's lists of tests from this number up test more than the five-tuple.
#define DETAILED_LISTS 0x800000

// Lists of addresses. An entry holds so many ranges, and matches the top bits exactly.
#define LISTS 32
#define IPV4_SLOTS 16
#define IPV6_SLOTS 8
#define LIST_TOP_BITS 12

// The most events that one ACL rule, and all together, log in a period of about a second
#define LOG_PERIOD_BITS 30
#define LOG_RULE_LIMIT 10
#define LOG_LIMIT 1000

// A TCP packet's place in its connection, for signatures' `flow` keyword
#define FLOW_STATE_UNKNOWN 0
#define FLOW_STATE_OPENING_TO_CLIENT 2
#define FLOW_STATE_OPENING_TO_SERVER 3
#define FLOW_STATE_OPEN_TO_CLIENT 4
#define FLOW_STATE_OPEN_TO_SERVER 5

// Cells of the `events` counter
#define EVENT_RECEIVED 0
#define EVENT_FORWARDED 1
#define EVENT_CONSUMED 2
#define EVENT_COPIED 3
#define EVENT_FLAGGED 4
#define EVENT_PASSES 5
#define EVENT_HANDED_BACK 6
#define EVENT_CONTROL 7
#define EVENT_REFUSED 8
#define EVENT_WAITS 9
#define EVENT_LOST 10
#define EVENT_UNJUDGED 11
#define EVENT_BLOCKED 12
#define EVENT_STATELESS 13  // a connection found no room, or lost its entry before it was assured
#define EVENT_LOGGED 14
#define COUNTER_CELLS 16

// Steering. A core's ID is its port, and then three bits for its queue.
#define CORE_IDS 4096
#define NO_CORE 4095
#define SERVICE_CORES 32
#define BUNDLES 4096       // of a service: the values that its flows hash to
#define SPARE_SLICES 64    // the parts in which a bucket with no core is shared out
#define TOP_FLOWS 16
#define AGEING_SAMPLES 8192  // the detector's counts halve after this many

// What a service may still send to a core. Each allows what the lower ones do.
#define STANDING_DRAINING 1  // flows that have a packet queued there
#define STANDING_LENT 2      // the live flows of a stateful service
#define STANDING_MEMBER 3

// Cells of the `core_events` counter, for each core ID
#define CORE_GIVEN 0
#define CORE_WAITED 1      // packets that found a backlog
#define CORE_OVERLOADED 2  // and one at the threshold
#define CORE_RELIEVED 3    // elephants moved off it
#define CORE_SHUNTED 4
#define CORE_CELLS 5

// Cells of the `priority_load` counter, for each priority
#define LOAD_PACKETS 0
#define LOAD_RECIRCULATED 1
#define LOAD_CUT 2
#define LOAD_CELLS 3

// Sizes. A table that policies fill holds two banks, so one policy may use half of it.
#define POLICY_IDS 65536
#define ACL_RULES 65536
#define ACL_WAYS 4
#define ACL_TABLE_SIZE 131072
#define LIST_TABLE_SIZE 1048576  // the embedded switch's
#define LANE_SIZE 65536
#define HEADER_TEST_SIZE 131072
#define ADDRESS_CLASS_SIZE 262144
#define RANGE_CLASS_SIZE 16384
#define STATIC_ROUTE_SIZE 8192
#define TUNNEL_PORT_SIZE 2048
#define SERVICES 16
#define PRIORITIES 4
#define FLOW_BUCKETS 524288  // these two are the embedded switch's: runtime/pipeline.py has BMv2's
#define STREAMS 524288
#define FLOW_WAYS 4
#define WILDCARDS 65536
#define LOOP_SLOTS 32
