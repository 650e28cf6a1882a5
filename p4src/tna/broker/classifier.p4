// The ACL. IPv4's rows fill the TCAM of two stages, and the later table has the earlier rules.

#define LISTS_KEY meta.lists : ternary @name("lists");

control Classify(inout headers_t hdr, inout metadata_t meta) {
    Counter<bit<64>, bit<13>>(2 * NUMBERS, CounterType_t.PACKETS_AND_BYTES) rule_hits;
    Hash<bit<13>>(HashAlgorithm_t.IDENTITY) rule_cell;

    ACL_ACTIONS
    ACL_TABLE(ipv4_acl_rest, [127:96], IPV4_ACL_ROWS, LISTS_KEY)
    ACL_TABLE(ipv4_acl, [127:96], IPV4_ACL_ROWS, LISTS_KEY)
    ACL_TABLE(ipv6_acl, , BROKER_IPV6_ACL_ROWS, LISTS_KEY)
    DENY_TABLE(unreadable_frames)
    DENY_TABLE(foreign_frames)

    apply {
        DescribePorts.apply(hdr, meta);
        if (CARRIED.op == OP_FOREIGN) {
            foreign_frames.apply();
        } else if (CARRIED.op == OP_LIVE) {
            if (meta.outer.version == 6) {
                ipv6_acl.apply();
            } else if (meta.outer.version == 0 && meta.parsed.link_control == 0) {
                unreadable_frames.apply();
            }
        }
        if (CARRIED.op == OP_LIVE && meta.outer.version == 4) {
            ipv4_acl_rest.apply();
        }
        if (CARRIED.op == OP_LIVE && meta.outer.version == 4) {
            ipv4_acl.apply();
        }
        if (CARRIED.op == OP_LIVE) {
            rule_hits.count(rule_cell.get({ CARRIED.bank, hdr.report.rule[11:0] }));
        }
    }
}
