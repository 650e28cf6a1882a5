// Tells the controller of the packets that match a rule with `log`, up to a rate.

struct acl_event_t {
    bit<32>  epoch;
    bit<32>  rule;
    bit<64>  time_ns;
    bit<64>  number;  // in a capture
    bit<8>   count;   // in its period, so that no two events are equal and merged
    bit<16>  ingress_port;
    bit<16>  vlan;
    bit<8>   version;  // of IP; 0 for none
    bit<128> source;
    bit<128> destination;
    bit<8>   protocol;
    bit<8>   has;  // a bit each for ports, and for an ICMP type
    bit<16>  source_port;
    bit<16>  destination_port;
    bit<16>  icmp;
}

// A period of time, and the events in it: for each rule, and last for all of them.
register<bit<64>>(ACL_RULES + 1) event_counts;

control CountEvent(in bit<32> cell, in bit<64> time_ns, out bit<16> count) {
    apply {
        bit<64> stored;
        bit<48> period = (bit<48>)(time_ns >> LOG_PERIOD_BITS);
        event_counts.read(stored, cell);
        count = stored[63:16] == period ? stored[15:0] |+| 1 : 1;
        event_counts.write(cell, period ++ count);
    }
}

control LogRule(in from_host_t from_host, in metadata_t meta) {
    @name(".log_rule") action log_rule() {}
    @name(".logged_rules") table logged_rules {
        key = {
            meta.carried.bank       : exact @name("bank");
            meta.carried.rule[15:0] : exact @name("rule");
        }
        actions = { log_rule; @defaultonly NoAction; }
        size = 2 * ACL_RULES;
    }

    apply {
        if (logged_rules.apply().hit) {
            bit<16> own;
            bit<16> all = 0xFFFF;
            CountEvent.apply(meta.carried.rule, meta.carried.time_ns, own);
            if (own <= LOG_RULE_LIMIT) {
                CountEvent.apply(ACL_RULES, meta.carried.time_ns, all);
            }
            if (all <= LOG_LIMIT) {
                events.count(EVENT_LOGGED);
                bit<64> number = from_host.isValid() ? from_host.number : 0;
                bit<8> version = meta.outer.ipv6 == 1 ? 6 : (bit<8>)meta.outer.ip << 2;
                bit<8> has = 6w0 ++ meta.carried.has_icmp ++ meta.outer.has_ports;
                digest<acl_event_t>(1, {
                    meta.carried.epoch, meta.carried.rule, meta.carried.time_ns, number,
                    (bit<8>)own, (bit<16>)meta.carried.ingress_port, (bit<16>)meta.carried.vlan,
                    version, meta.outer.source, meta.outer.destination, meta.outer.protocol, has,
                    meta.outer.source_port, meta.outer.destination_port, meta.carried.icmp
                });
            }
        }
    }
}
