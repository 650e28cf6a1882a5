// The firewall: the operator's blocks, then the ACL, with what its rules need to know.

control NoteDetails(in headers_t hdr, inout metadata_t meta) {
    apply {
        bit<16> kind = hdr.ethernet.ether_type;  // a tag inside a pseudowire is not the link's
        if (kind == ETHER_VLAN || kind == ETHER_QINQ || kind == ETHER_QINQ_OLD) {
            meta.carried.vlan = meta.parsed.vlans[35:24];
        }
        meta.details.extensions = (bit<1>)(meta.outer.ipv6 == 1 && meta.parsed.skipped != 0);
        meta.details.state = STATE_UNKNOWN;
        if (hdr.tcp.isValid() && meta.parsed.ports_end + 16 <= meta.parsed.end) {
            meta.details.has_flags = 1;
        } else if (hdr.icmp.isValid() && meta.parsed.broken == 0) {
            meta.carried.has_icmp = 1;
            meta.carried.icmp = hdr.icmp.kind ++ hdr.icmp.code;
        }
        // A later fragment that starts eight bytes in could overwrite TCP's flags.
        bool hides = meta.parsed.later_fragment == 0 ||
                     (hdr.ipv4.isValid() && hdr.ipv4.fragment_offset == 1);
        meta.details.lacks_flags = (bit<1>)(meta.outer.protocol == IP_TCP && hides &&
                                            meta.details.has_flags == 0);
    }
}

control Filter(in headers_t hdr, inout metadata_t meta) {
    apply {
        bool blocked;
        FindBlocked.apply(meta.outer, meta.details.block_bank, blocked);
        if (blocked) {
            meta.carried.next = NEXT_DENY << 16;
            events.count(EVENT_BLOCKED);
            return;
        }

        if (meta.outer.ip == 1) {
            FindListed.apply(meta);
            if (meta.settings.details == 1) {
                NoteDetails.apply(hdr, meta);
                if (meta.settings.stateful == 1 && meta.parsed.later_fragment == 0) {
                    FindState.apply(hdr, meta);
                }
            }
        }
        Classify.apply(meta);
        bit<8> kind = meta.carried.next[23:16];
        if (meta.details.opens == 1 && kind != NEXT_DENY && kind != NEXT_DROP) {
            OpenConnection.apply(hdr, meta);
        }
    }
}
