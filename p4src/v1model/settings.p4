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
    action configure(bit<4> ways, next_t start, bit<16> plugin, bit<1> track_flows, bit<1> by_vlan,
                     bit<1> inspect_payloads, bit<1> signatures, bit<1> drop_uncertain,
                     bit<1> shed_tls, bit<1> shed_ssh, bit<48> byte_limit,
                     bit<64> open_timeout_ns, bit<64> other_timeout_ns, bit<32> slot_mask,
                     bit<32> max_waits) {
        meta.settings = {
            ways, start, plugin, track_flows, by_vlan, inspect_payloads, signatures,
            drop_uncertain, shed_tls, shed_ssh, byte_limit, open_timeout_ns, other_timeout_ns,
            slot_mask, max_waits
        };
    }
    @name(".settings") table settings {
        key = { meta.carried.bank : exact @name("bank"); }
        actions = { configure; @defaultonly NoAction; }
        size = 2;
    }

    apply {
        if (meta.carried.phase == phase_t.ARRIVE) {
            active.apply();
        }
        settings.apply();
    }
}
