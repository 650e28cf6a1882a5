// First-match classification by hierarchical prefix search: the longest source prefix, the longest
// destination prefix under it, then a short list of port and protocol tests.
//
// Rules are split four ways by whether their source and destination are wide, so that a wide rule
// is not copied under every narrow prefix. The lowest rule number of the four answers wins. Each
// level tells the first rule that lies under it, and a way is given up once that cannot win.

#define COULD_WIN(RULE) (RULE <= meta.carried.rule - 1)  // any rule beats none, which is 0

control BySource(in metadata_t meta, inout bit<24> source_node, inout bit<32> first_rule) {
    action under_source(bit<24> node, bit<16> first) {
        source_node = node;
        first_rule = (bit<32>)first;
    }
    table sources {
        key = {
            meta.carried.bank : exact @name("bank");
            meta.outer.ipv6   : exact @name("ipv6");
            meta.outer.source : lpm   @name("address");
        }
        actions = { under_source; @defaultonly NoAction; }
        size = ACL_TABLE_SIZE;
    }
    apply { sources.apply(); }
}

control ByDestination(in metadata_t meta, in bit<24> source_node, inout bit<24> test_list,
                      inout bit<32> first_rule) {
    action under_destination(bit<24> tests, bit<16> first) {
        test_list = tests;
        first_rule = (bit<32>)first;
    }
    table destinations {
        key = {
            meta.carried.bank      : exact @name("bank");
            source_node            : exact @name("node");
            meta.outer.destination : lpm   @name("address");
        }
        actions = { under_destination; @defaultonly NoAction; }
        size = ACL_TABLE_SIZE;
    }
    apply { destinations.apply(); }
}

#define ANSWER(NAME)                                                                            \
    action NAME(bit<32> rule, next_t next, bit<8> service, bit<16> plugin, bit<2> priority) {   \
        if (COULD_WIN(rule)) {                                                                  \
            meta.carried.rule = rule;                                                           \
            meta.carried.next = next;                                                           \
            meta.carried.service = service;                                                     \
            meta.carried.plugin = plugin;                                                       \
            meta.carried.priority = priority;                                                   \
        }                                                                                       \
    }

// What every fragment of a datagram has.
#define FRAGMENT_KEYS                                                       \
    meta.carried.ingress_port      : range   @name("ingress_port");         \
    meta.carried.out_port          : range   @name("egress_port");          \
    meta.carried.vlan              : range   @name("vlan");                 \
    meta.details.extensions        : ternary @name("extensions");           \
    meta.details.source_lists      : ternary @name("source_lists");         \
    meta.details.destination_lists : ternary @name("destination_lists");

// A list that tests only the five-tuple has a narrow table, which is quicker to search.
control ByTests(inout metadata_t meta, in bit<24> test_list) {
    ANSWER(answer)
    table tests {
        key = {
            meta.carried.bank           : exact   @name("bank");
            test_list                   : exact   @name("tests");
            meta.outer.protocol         : ternary @name("protocol");
            meta.outer.has_ports        : ternary @name("has_ports");
            meta.outer.source_port      : range   @name("source_port");
            meta.outer.destination_port : range   @name("destination_port");
        }
        actions = { answer; @defaultonly NoAction; }
        size = ACL_TABLE_SIZE;
    }
    table detailed_tests {
        key = {
            meta.carried.bank           : exact   @name("bank");
            test_list                   : exact   @name("tests");
            meta.outer.protocol         : ternary @name("protocol");
            meta.outer.has_ports        : ternary @name("has_ports");
            meta.outer.source_port      : range   @name("source_port");
            meta.outer.destination_port : range   @name("destination_port");
            meta.details.has_flags      : ternary @name("has_flags");
            meta.outer.tcp_flags        : ternary @name("tcp_flags");
            meta.carried.has_icmp       : ternary @name("has_icmp");
            meta.carried.icmp           : range   @name("icmp");
            meta.details.state          : ternary @name("state");
            FRAGMENT_KEYS
        }
        actions = { answer; @defaultonly NoAction; }
        size = ACL_TABLE_SIZE;
    }
    apply {
        if (test_list < DETAILED_LISTS) {
            tests.apply();
        } else {
            detailed_tests.apply();
        }
    }
}

// A later fragment has no ports, so it is permitted if its datagram could be. That needs no state
// and so no order, and a denied datagram still lacks its first fragment.
control AsFragment(inout metadata_t meta, in bit<24> test_list, in bit<5> could_be) {
    ANSWER(permit)
    table fragments {
        key = {
            meta.carried.bank   : exact   @name("bank");
            test_list           : exact   @name("tests");
            could_be            : ternary @name("could_be");
            meta.outer.protocol : ternary @name("protocol");
            FRAGMENT_KEYS
        }
        actions = { permit; @defaultonly NoAction; }
        size = ACL_TABLE_SIZE;
    }
    apply { fragments.apply(); }
}

// In IPv6 a fragment may name an extension header, which hides the protocol behind it.
bit<5> possible_protocols(in tuple_t outer) {
    bit<8> named = outer.protocol;
    bool hidden = outer.ipv6 == 1 &&
                  (named == IP_HOP_BY_HOP || named == IP_ROUTING || named == IP_AUTHENTICATION ||
                   named == IP_DESTINATION_OPTIONS || named == IP_MOBILITY ||
                   named == IP_HOST_IDENTITY || named == IP_SHIM6);
    bit<5> possible = 0;
    if (hidden) {
        possible = ~5w0;
    } else if (named == IP_TCP) {
        possible = (bit<5>)COULD_HAVE_PORTS | COULD_BE_TCP;
    } else if (named == IP_UDP) {
        possible = (bit<5>)COULD_HAVE_PORTS | COULD_BE_UDP;
    } else if (named == IP_SCTP) {
        possible = (bit<5>)COULD_HAVE_PORTS | COULD_BE_SCTP;
    }
    return possible;
}

#define EACH_WAY(F) F(0) F(1) F(2) F(3)
#define QUOTED(TEXT) #TEXT
#define DECLARE_WAY(N)                                        \
    bit<24> node##N = 0;                                      \
    bit<24> list##N = 0;                                      \
    bit<32> first##N = 0;                                     \
    @name(QUOTED(.way##N)) BySource() by_source##N;           \
    @name(QUOTED(.way##N)) ByDestination() by_destination##N; \
    @name(QUOTED(.way##N)) ByTests() by_tests##N;             \
    @name(QUOTED(.way##N)) AsFragment() as_fragment##N;
#define BY_SOURCE(N) \
    if (meta.settings.ways[N:N] == 1) { by_source##N.apply(meta, node##N, first##N); }
#define UNDER_SOURCE(N)                                                 \
    if (node##N != 0 && COULD_WIN(first##N)) {                          \
        by_destination##N.apply(meta, node##N, list##N, first##N);      \
        if (list##N != 0 && COULD_WIN(first##N)) {                      \
            by_tests##N.apply(meta, list##N);                           \
        }                                                               \
    }
#define AS_FRAGMENT(N) if (list##N != 0) { as_fragment##N.apply(meta, list##N, could_be); }

control Classify(inout metadata_t meta) {
    @name(".rule_hits") counter(2 * ACL_RULES, CounterType.packets_and_bytes) rule_hits;
    EACH_WAY(DECLARE_WAY)

    @name(".deny") action deny(bit<32> rule) {
        meta.carried.rule = rule;
        meta.carried.next = NEXT_DENY << 16;
    }
    // It has an entry if the ACL ends in a deny.
    @name(".unreadable_frames") table unreadable_frames {
        key = { meta.carried.bank : exact @name("bank"); }
        actions = { deny; @defaultonly NoAction; }
        size = 2;
    }
    // And this one if a rule denies by TCP's flags, which must then not be hidden from it.
    @name(".hidden_flags") table hidden_flags {
        key = { meta.carried.bank : exact @name("bank"); }
        actions = { deny; @defaultonly NoAction; }
        size = 2;
    }

    apply {
        meta.carried.plugin = meta.settings.plugin;
        if (meta.outer.ip == 1) {
            meta.carried.next = meta.settings.start;
            EACH_WAY(BY_SOURCE)  // all first, so that a processor waits for their memory together
            EACH_WAY(UNDER_SOURCE)
        }
        if (meta.outer.has_ports == 0) {
            bit<8> kind = meta.carried.next[23:16];
            if (meta.parsed.later_fragment == 1 && (kind == NEXT_DENY || kind == NEXT_DROP)) {
                bit<5> could_be = possible_protocols(meta.outer);
                EACH_WAY(AS_FRAGMENT)
            } else if (kind != NEXT_DENY && meta.parsed.link_control == 0 &&
                       (meta.parsed.broken == 1 || meta.outer.ip == 0)) {
                unreadable_frames.apply();
            }
        }
        if (meta.details.lacks_flags == 1) {
            hidden_flags.apply();
        }
        rule_hits.count((bit<32>)(meta.carried.bank ++ meta.carried.rule[15:0]));
    }
}
