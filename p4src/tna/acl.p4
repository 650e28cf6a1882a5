// First-match classification. A TCAM gives the first match in one lookup, where the three levels
// of v1model would take twelve tables. The controller writes port ranges as masks, and ends each
// table with an entry for packets that match no rule.

#define ACL_TABLE(NAME, BITS, SIZE, MORE_KEYS)                               \
    table NAME {                                                             \
        key = {                                                              \
            BANK_KEY                                                         \
            meta.outer.source BITS      : ternary @name("source");           \
            meta.outer.destination BITS : ternary @name("destination");      \
            CARRIED.protocol            : ternary @name("protocol");         \
            meta.outer.source_port      : ternary @name("source_port");      \
            meta.outer.destination_port : ternary @name("destination_port"); \
            meta.outer.traits           : ternary @name("port_traits");      \
            MORE_KEYS                                                        \
        }                                                                    \
        actions = { answer; @defaultonly NoAction; }                         \
        const default_action = NoAction;                                     \
        size = SIZE;                                                         \
    }
// It has an entry if the ACL ends in a deny.
#define DENY_TABLE(NAME)                           \
    table NAME {                                   \
        key = { BANK_KEY }                         \
        actions = { deny; @defaultonly NoAction; } \
        const default_action = NoAction;           \
        size = 2;                                  \
    }
#define ACL_ACTIONS                                                                             \
    action answer(bit<32> rule, next_t next, bit<8> service, bit<16> plugin, bit<8> priority) { \
        hdr.report.rule = rule;                                                                 \
        CARRIED.next_kind = next[23:16];                                                        \
        CARRIED.next_id = next[15:0];                                                           \
        hdr.report.service = service;                                                           \
        hdr.report.plugin = plugin;                                                             \
        CARRIED.priority = priority;                                                            \
    }                                                                                           \
    action deny(bit<32> rule) {                                                                 \
        hdr.report.rule = rule;                                                                 \
        CARRIED.next_kind = NEXT_DENY;                                                          \
    }
#define LOW_PORT 0 &&& 65536 - FIRST_HIGH_PORT

// The commonest range, all high ports, would otherwise take six rows, or 36 for both ends.
control DescribePorts(inout headers_t hdr, inout metadata_t meta) {
    @hidden action describe(bit<8> traits) { meta.outer.traits = meta.outer.traits | traits; }
    @hidden table port_ranges {
        key = {
            hdr.ports.isValid()         : ternary;
            meta.outer.source_port      : ternary;
            meta.outer.destination_port : ternary;
        }
        actions = { describe; }
        const entries = {
            (true, LOW_PORT, LOW_PORT): describe(HAS_PORTS);
            (true, _, LOW_PORT): describe(HAS_PORTS | HIGH_SOURCE);
            (true, LOW_PORT, _): describe(HAS_PORTS | HIGH_DESTINATION);
            (true, _, _): describe(HAS_PORTS | HIGH_SOURCE | HIGH_DESTINATION);
        }
        const default_action = describe(0);
    }

    apply { port_ranges.apply(); }
}
