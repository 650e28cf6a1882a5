// All that is decided once for a packet, before its first policy. In a tunnel, the ACL is asked
// about the outermost layer, and all the rest is about the innermost.

#define OP_REFUSED 0xFF

control NoteArrival(in from_host_t from_host, inout carried_t carried, in bit<48> microseconds) {
    apply {
        carried.ingress_port = carried.port;
        carried.time_ns = (bit<64>)microseconds * 1000;
        if (carried.port >= FIRST_HOST_PORT) {
            carried.op = OP_REFUSED;
            if (from_host.isValid() && from_host.ether_type == HOST_ETHER_TYPE &&
                from_host.op != 0 && from_host.ingress_port < FIRST_HOST_PORT &&
                (from_host.op != OP_PACKET || carried.port == CPU_PORT)) {
                carried.op = from_host.op;
                carried.ingress_port = (bit<9>)from_host.ingress_port;
                if (from_host.time_ns != 0 || from_host.op == OP_PACKET) {
                    carried.time_ns = from_host.time_ns;
                }
            }
        }
    }
}

control FindFlow(in headers_t hdr, inout metadata_t meta) {
    apply {
        meta.flow.side = sender_side(meta.inner);
        flow_key_t key = KEY_OF(meta);
        entry_t entry;
        FindEntry.apply(key, meta.sizes, entry);
        bool makes_entry = meta.carried.op < OP_RELEASE;
        if (!entry.found && makes_entry) {
            ClaimEntry.apply(key, meta.carried.time_ns, entry);
        }
        if (entry.found) {
            meta.flow.tracked = 1;
            meta.flow.index = entry.index;
            if (makes_entry) {
                TrackFlow.apply(hdr, meta);
            }
        } else if (meta.parsed.whole_tcp == 1 && meta.parsed.sent_length != 0) {
            mark_uncertain(meta.carried, UNCERTAIN_COLLISION);
        }
    }
}

control Arrive(in headers_t hdr, inout metadata_t meta, in standard_metadata_t std) {
    apply {
        if (std.instance_type == INSTANCE_NEW) {
            NoteArrival.apply(hdr.from_host, meta.carried, std.ingress_global_timestamp);
        }
        if (meta.layer.kind == OUTERMOST) {
            bool admitted;
            Admit.apply(meta, admitted);
            if (!admitted) {
                return;
            }
            Route.apply(hdr.ethernet, meta);
        }
        meta.carried.phase = phase_t.PASS;
        FindPayload.apply(hdr, meta, std);
        if (is_false_tunnel(meta)) {
            leave_tunnels(meta);
            return;
        }
        meta.flow.vlans = meta.settings.by_vlan == 1 ? meta.parsed.vlans : 0;

        bool data_packet = meta.carried.op <= OP_PACKET;
        bool names_flow = !data_packet && is_about_flow(meta.carried.op, hdr.from_host);
        if (meta.layer.kind == OUTERMOST) {
            meta.outer = meta.inner;
            if (data_packet) {
                events.count(EVENT_RECEIVED);
                Filter.apply(hdr, meta);
            } else if (names_flow) {
                meta.layer.depth = (bit<2>)hdr.from_host.core;
            }
        }
        FindTunnel.apply(hdr.udp, meta);
        bit<8> kind = meta.carried.next[23:16];
        bool permitted = data_packet && kind != NEXT_DENY && kind != NEXT_SHUNT;
        bool whole_packet = meta.inner.ip == 1 && meta.flow.fragment == 0 &&
                            meta.carried.uncertain != UNCERTAIN_MALFORMED;
        bool tracks = names_flow || (permitted && meta.settings.track_flows == 1);
        bool enters = tracks && meta.parsed.carries != 0;

        if (whole_packet && tracks) {
            if (!enters) {
                FindFlow.apply(hdr, meta);
            }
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
            enters = false;
        } else if (meta.settings.inspect_payloads == 0) {
            meta.carried.uncertain = 0;
        } else if (meta.settings.signatures == 1 && whole_packet) {
            FindClasses.apply(meta, enters || meta.flow.ciphertext != 0);
            if (meta.flow.ciphertext != 0 && meta.carried.classes == 0 &&
                meta.carried.next == meta.settings.when_out) {
                meta.carried.next = NEXT_OUT << 16;
            }
        }
        if (enters) {
            enter_tunnel(meta);
        }
    }
}
