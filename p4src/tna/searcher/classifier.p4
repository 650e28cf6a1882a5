// The ACL, for live and captured packets.

control Classify(inout headers_t hdr, inout metadata_t meta) {
    Counter<bit<64>, bit<13>>(2 * NUMBERS, CounterType_t.PACKETS_AND_BYTES) rule_hits;
    Hash<bit<13>>(HashAlgorithm_t.IDENTITY) rule_cell;

    ACL_ACTIONS
    ACL_TABLE(ipv4_acl, [127:96], IPV4_ACL_ROWS, )
    ACL_TABLE(ipv6_acl, , IPV6_ACL_ROWS, )
    DENY_TABLE(unreadable_frames)
    DENY_TABLE(foreign_frames)

    apply {
        DescribePorts.apply(hdr, meta);
        if (hdr.carried.op <= OP_PACKET) {
            if (meta.outer.version == 4) {
                ipv4_acl.apply();
            } else if (meta.outer.version == 6) {
                ipv6_acl.apply();
            } else if (meta.parsed.link_control == 0) {
                unreadable_frames.apply();
            }
            rule_hits.count(rule_cell.get({ hdr.carried.bank, hdr.report.rule[11:0] }));
        } else if (hdr.carried.op == OP_FOREIGN) {
            foreign_frames.apply();
        }
    }
}
