// All that is decided once for a packet, before its first policy.

#define OP_REFUSED 0xFF

control Arrive(in headers_t hdr, inout metadata_t meta, in standard_metadata_t std) {
    apply {
        if (std.instance_type == INSTANCE_NEW) {
            meta.carried.ingress_port = meta.carried.port;
            meta.carried.time_ns = (bit<64>)std.ingress_global_timestamp * 1000;
            if (meta.carried.port >= FIRST_HOST_PORT) {
                meta.carried.op = OP_REFUSED;
                if (hdr.from_host.isValid() && hdr.from_host.ether_type == HOST_ETHER_TYPE &&
                    hdr.from_host.op != 0 && hdr.from_host.ingress_port < FIRST_HOST_PORT &&
                    (hdr.from_host.op != OP_PACKET || meta.carried.port == CPU_PORT)) {
                    meta.carried.op = hdr.from_host.op;
                    meta.carried.ingress_port = (bit<9>)hdr.from_host.ingress_port;
                    if (hdr.from_host.time_ns != 0 || hdr.from_host.op == OP_PACKET) {
                        meta.carried.time_ns = hdr.from_host.time_ns;
                    }
                }
            }
        }

        bool admitted;
        Admit.apply(meta, admitted);
        if (!admitted) {
            return;
        }
        meta.carried.phase = phase_t.PASS;
        Route.apply(hdr.ethernet, meta);
        FindPayload.apply(hdr, meta, std);
        FindTunnel.apply(hdr.udp, meta);
        meta.flow.fragment = meta.parsed.fragment;
        if (meta.settings.by_vlan == 1) {
            meta.flow.vlans = meta.parsed.vlans;
        }

        bool data_packet = meta.carried.op <= OP_PACKET;
        bool sets_verdict = false;
        if (data_packet) {
            events.count(EVENT_RECEIVED);
            Classify.apply(meta);
        } else {
            sets_verdict = meta.carried.op >= OP_SHUNT && meta.carried.op <= OP_DROP_FLOW &&
                           !is_wildcard(hdr.from_host);
        }
        bit<8> kind = meta.carried.next[23:16];
        bool permitted = data_packet && kind != NEXT_DENY && kind != NEXT_SHUNT;
        bool whole_packet = meta.outer.ip == 1 && meta.parsed.fragment == 0 &&
                            meta.carried.uncertain != UNCERTAIN_MALFORMED;

        if (whole_packet && (sets_verdict || (permitted && meta.settings.track_flows == 1))) {
            TrackFlow.apply(hdr, meta);
            if (data_packet) {
                ApplyWildcard.apply(meta);
            }
        }
        if (!permitted) {
            meta.carried.uncertain = 0;
        } else if (meta.flow.verdict == verdict_t.DROPPED) {
            meta.carried.dropped = DROPPED_FLOW;
            meta.carried.next = NEXT_DROP << 16;
            meta.carried.uncertain = 0;
        } else if (meta.flow.verdict == verdict_t.SHUNTED) {
            meta.carried.next = NEXT_SHUNT << 16;
            meta.carried.uncertain = 0;
        } else if (meta.settings.inspect_payloads == 0) {
            meta.carried.uncertain = 0;
        } else if (meta.settings.signatures == 1 && whole_packet) {
            FindClasses.apply(meta);
        }
    }
}
