// Every table that a policy fills is keyed by a bank. The controller fills the idle bank and then
// changes the default action of `active`, which a packet reads only on arrival.

control ReadSettings(inout metadata_t meta) {
    @name(".activate") action activate(bit<1> bank, bit<32> epoch) {
        meta.carried.bank = bank;
        meta.carried.epoch = epoch;
    }
    @name(".active") table active {
        actions = { activate; }
        default_action = activate(0, 0);
    }

    @name(".configure")
    action configure(bit<4> ways, bit<1> details, bit<1> stateful, bit<1> logs, bit<2> lists,
                     next_t start, next_t when_out, bit<16> plugin, bit<1> track_flows,
                     bit<1> by_vlan, bit<1> inspect_payloads, bit<1> follow_released,
                     bit<1> signatures, bit<1> drop_uncertain, bit<1> fail_closed,
                     bit<1> plugins_fail_closed, bit<8> sheds, bit<8> releases, bit<8> spares,
                     bit<1> sheds_for_workers, bit<48> byte_limit, bit<64> open_timeout_ns,
                     bit<64> other_timeout_ns, bit<32> slot_mask, bit<32> max_waits) {
        meta.settings = {
            ways, details, stateful, logs, lists, start, when_out, plugin, track_flows, by_vlan,
            inspect_payloads, follow_released, signatures, drop_uncertain, fail_closed,
            plugins_fail_closed, sheds, releases, spares, sheds_for_workers, byte_limit,
            open_timeout_ns, other_timeout_ns, slot_mask, max_waits
        };
    }
    @name(".settings") table settings {
        key = { meta.carried.bank : exact @name("bank"); }
        actions = { configure; @defaultonly NoAction; }
        size = 2;
    }

    // The program has its sizes only from here, so that a target can be given smaller registers.
    @name(".size_flow_table") action size_flow_table(bit<32> buckets, bit<32> streams) {
        meta.sizes = { buckets, streams };
    }
    @name(".flow_table_size") table flow_table_size {
        actions = { size_flow_table; }
        const default_action = size_flow_table(FLOW_BUCKETS, STREAMS);
    }

    apply {
        if (meta.carried.phase == phase_t.ARRIVE && meta.layer.kind == OUTERMOST) {
            active.apply();
        }
        flow_table_size.apply();
        settings.apply();
    }
}
