// Long lists of addresses: those that ACL rules name, and the operator's blocks. Most of a list is
// single IPv4 addresses, which need no TCAM. No two rows of one end overlap.

#define LIST_TABLE(NAME, KEYS, ACTION, SIZE)         \
    table NAME {                                     \
        key = { KEYS }                               \
        actions = { ACTION; @defaultonly NoAction; } \
        const default_action = NoAction;             \
        size = SIZE;                                 \
    }
#define LIST_TABLES(NAME, BANK, ADDRESS, ACTION, NETWORKS)                                      \
    LIST_TABLE(NAME##_hosts, BANK ADDRESS[127:96] : exact @name("address");, ACTION, HOST_ROWS) \
    LIST_TABLE(NAME##_ipv4, BANK ADDRESS[127:96] : lpm @name("address");, ACTION, NETWORKS)     \
    LIST_TABLE(NAME##_ipv6, BANK ADDRESS : lpm @name("address");, ACTION, IPV6_LIST_ROWS)
#define APPLY_LISTS(NAME)                                       \
    if (meta.outer.version == 6) {                              \
        NAME##_ipv6.apply();                                    \
    } else if (meta.outer.version == 4) {                       \
        if (NAME##_hosts.apply().miss) { NAME##_ipv4.apply(); } \
    }

control FindLists(inout metadata_t meta) {
    action block_source() { meta.source_blocked = 1; }
    action block_destination() { meta.destination_blocked = 1; }
    LIST_TABLES(blocked_sources, , meta.outer.source, block_source, BLOCKED_NETWORK_ROWS)
    LIST_TABLES(blocked_destinations, , meta.outer.destination, block_destination,
                BLOCKED_NETWORK_ROWS)

    action add_lists(bit<8> lists) { meta.lists = meta.lists | lists; }
    LIST_TABLES(listed_sources, BANK_KEY, meta.outer.source, add_lists, LISTED_NETWORK_ROWS)
    LIST_TABLES(listed_destinations, BANK_KEY, meta.outer.destination, add_lists,
                LISTED_NETWORK_ROWS)

    apply {
        APPLY_LISTS(listed_sources)
        APPLY_LISTS(listed_destinations)
        APPLY_LISTS(blocked_sources)
        APPLY_LISTS(blocked_destinations)
    }
}
