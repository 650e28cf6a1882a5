// Every table that a policy fills is keyed by a bank. The controller fills the idle bank and then
// changes the default action of `active`, which a packet reads only on arrival.

control ReadSettings(inout headers_t hdr, in arrival_t arrival) {
    // It also makes the loop's headers, which saves a stage.
    action activate(bit<1> bank, bit<32> epoch) {
        hdr.window = { WAY_AROUND, PHASE_TRACK, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 };
        hdr.carried = {
            TICKS(arrival.ingress_mac_tstamp), epoch, EVERY_PACKET, 0,
            0, 0, 0, 0, 0, 0, 0, 0,
            OP_LIVE, NEXT_OUT, 0, 1, VERDICT_NONE, 0, FLOW_STATE_UNKNOWN, 0, LIFETIME_OTHER,
            bank, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
        };
        hdr.report = { OP_PACKET, 0, 0, 0, 0, 0, 0, 0, 0, HOST_ETHER_TYPE, 0, 0, 0, 0, 0, 0 };
    }
    table active {
        actions = { activate; }
        default_action = activate(0, 0);
        size = 1;
    }

    action configure(bit<16> plugin, bit<1> track_flows, bit<1> inspect_payloads,
                     bit<1> signatures, bit<1> unclassed, bit<1> drop_uncertain,
                     bit<16> max_waits) {
        hdr.report.plugin = plugin;
        hdr.carried.track_flows = track_flows;
        hdr.carried.inspect_payloads = inspect_payloads;
        hdr.carried.signatures = signatures;
        hdr.carried.unclassed = unclassed;
        hdr.carried.drop_uncertain = drop_uncertain;
        hdr.carried.waits = max_waits;
    }
    table settings {
        key = { BANK_KEY }
        actions = { configure; @defaultonly NoAction; }
        const default_action = NoAction;
        size = 2;
    }

    apply {
        active.apply();
        settings.apply();
    }
}
