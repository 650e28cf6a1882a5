// Chooses the core of the packet's service. A flow hashes to one of the service's *bundles*, and
// the map gives each bundle a core. No state is kept, so every pipe chooses alike.

control Steer(inout headers_t hdr, inout metadata_t meta) {
    Hash<bit<8>>(HashAlgorithm_t.CRC32) flow_hash;
    Hash<bit<8>>(HashAlgorithm_t.CRC32) pair_hash;
    bit<8> flow_bundle;
    bit<8> pair_bundle;

    @hidden action hash_flow() { flow_bundle = flow_hash.get({ meta.key.pair, meta.key.ports }); }
    @hidden action hash_pair() { pair_bundle = pair_hash.get({ meta.key.pair }); }

#define SERVE(NAME, BUNDLE)                                                                  \
    action NAME(bit<8> manner, bit<8> flags, bit<8> sheds, bit<8> releases, bit<8> spares) { \
        meta.service = { BUNDLE, manner, sheds, releases, spares };                          \
        hdr.report.flags = flags;                                                            \
    }
    SERVE(by_flow, flow_bundle)
    SERVE(by_addresses, pair_bundle)
    table services {
        key = {
            BANK_KEY
            hdr.report.service       : exact @name("service");
            meta.parsed.fragment     : exact @name("fragment");  // it has no ports to go by
            meta.parsed.tunnel       : exact @name("tunnel");    // its ports differ by direction
            meta.parsed.link_control : exact @name("link_control");
        }
        actions = { by_flow; by_addresses; @defaultonly NoAction; }
        const default_action = NoAction;
        size = 16 * SERVICES;
    }

    action choose(bit<16> core, PortId_t device_port, QueueId_t queue, MirrorId_t session,
                  bit<8> way) {
        hdr.report.core = core;
        meta.core.chosen = 1;
        meta.core.port = device_port;
        meta.core.queue = queue;
        meta.core.session = session;
        meta.core.way = way;
    }
    table bundles {
        key = {
            BANK_KEY
            hdr.report.service  : exact @name("service");
            meta.service.bundle : exact @name("bundle");
        }
        actions = { choose; @defaultonly NoAction; }
        const default_action = NoAction;
        size = 2 * SERVICES * HASH_BUNDLES;
    }

    LEASE_ACTIONS(meta.core.chosen)
    @hidden table leases {
        key = { CARRIED.op : ternary; hdr.from_host.op : ternary; meta.core.chosen : ternary; }
        actions = { renew_lease; check_lease; NoAction; }
        const entries = {
            (OP_LIVE, _, 1): check_lease();
            (OP_ORDER, OP_LEASE, _): renew_lease();
        }
        const default_action = NoAction;
    }

    apply {
        hash_flow();
        hash_pair();
        if (CARRIED.op == OP_LIVE) { services.apply(); }
        if (CARRIED.op == OP_LIVE) { bundles.apply(); }
        leases.apply();
    }
}
