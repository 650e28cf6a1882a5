// A packet's state for the ACL, as a Linux firewall would give it. It is asked of the flow table
// before the ACL, and only a packet that the ACL then permits opens a connection. TCP is followed
// by its flags, and not by its sequence numbers.

const bit<8> TCP_URG = 0x20;
const bit<8> CONTROL_FLAGS = TCP_FIN | TCP_SYN | TCP_RST | TCP_ACK | TCP_URG;

// What a packet is to its connection.
enum bit<3> role_t { DATA = 0, SYN = 1, SYN_ACK = 2, FIN = 3, RST = 4, ANSWER = 5, NONE = 6 }

struct timeouts_t {
    bit<64> stream_ns;     // an assured TCP connection holds its entry for this long,
    bit<64> lingering_ns;  // and keeps it for this much longer, unless another flow needs it
    bit<64> datagrams_ns;  // an assured connection of another protocol
}

role_t tcp_role(in bit<8> all_flags) {
    bit<8> flags = all_flags & CONTROL_FLAGS;
    bit<8> calm = flags & ~TCP_URG;
    role_t role = role_t.NONE;
    if (calm == TCP_ACK) {
        role = role_t.DATA;
    } else if (calm == TCP_SYN) {
        role = role_t.SYN;
    } else if (calm == (TCP_FIN | TCP_ACK)) {
        role = role_t.FIN;
    } else if (flags == (TCP_SYN | TCP_ACK)) {
        role = role_t.SYN_ACK;
    } else if ((flags & ~TCP_ACK) == TCP_RST) {
        role = role_t.RST;
    }
    return role;
}

// An ICMP query and its answer get ports: the asker's is the ID, and the other's names the query.
role_t query_role(inout tuple_t ends, in bit<8> kind, in bit<16> id) {
    bool v6 = ends.protocol == IP_ICMPV6;
    bit<8> asked = kind == 0 ? 8 : kind - 1;  // if this is an answer
    role_t role = role_t.NONE;
    if (v6 ? kind == 128 || kind == 139 : kind == 8 || kind == 13 || kind == 15 || kind == 17) {
        role = role_t.DATA;
        ends.source_port = id;
        ends.destination_port = 8w1 ++ kind;
    } else if (v6 ? kind == 129 || kind == 140
                  : kind == 0 || kind == 14 || kind == 16 || kind == 18) {
        role = role_t.ANSWER;
        ends.source_port = 8w1 ++ asked;
        ends.destination_port = id;
    }
    return role;
}

bool is_icmp(in bit<8> protocol) {
    return protocol == IP_ICMP || protocol == IP_ICMPV6;
}

// Gives the ends of the connection that a packet is of or, for an ICMP error, that it tells of.
control NameConnection(in headers_t hdr, inout metadata_t meta, out tuple_t ends, out role_t role) {
    apply {
        ends = meta.outer;
        role = role_t.DATA;
        bit<8> protocol = ends.protocol;
        if (protocol == IP_TCP) {
            bool whole = meta.details.has_flags == 1 && hdr.tcp.words >= 5;
            role = whole ? tcp_role(ends.tcp_flags) : role_t.NONE;
        } else if (protocol == IP_UDP || protocol == IP_SCTP) {
            role = ends.has_ports == 1 ? role_t.DATA : role_t.NONE;
        } else if (is_icmp(protocol)) {
            bit<8> kind = hdr.icmp.kind;
            bit<16> id = hdr.icmp.id;
            if (meta.quoted.has_ports == 1 && meta.quoted.source == ends.destination) {
                ends = meta.quoted;
                protocol = ends.protocol;
                kind = ends.source_port[15:8];
                id = meta.parsed.quoted_id;
                meta.details.state = STATE_RELATED;
            }
            if (meta.carried.has_icmp == 0) {
                role = role_t.NONE;
            } else if (is_icmp(protocol)) {
                role = query_role(ends, kind, id);
            } else if (protocol != IP_TCP && protocol != IP_UDP && protocol != IP_SCTP) {
                ends.source_port = 0;
                ends.destination_port = 0;
            }
        } else if (meta.parsed.broken == 1) {
            role = role_t.NONE;
        }
    }
}

// Leaves `sound` false for a segment that cannot come at this point.
control FollowTcp(in role_t role, in bit<1> side, inout connection_t known, out bool sound) {
    apply {
        bool is_reply = side != known[OPENER];
        sound = true;
        if (role == role_t.RST) {
            known[RESET] = 1;
        } else if (role == role_t.SYN) {
            sound = !is_reply || known[OPEN] == 0;
            known[CROSSED] = known[CROSSED] | (bit<1>)is_reply;
        } else if (role == role_t.SYN_ACK) {
            sound = is_reply || known[CROSSED] == 1;
            known[OPEN] = 1;
        } else if (known[OPEN] == 0) {
            sound = is_reply && role == role_t.DATA;
        } else if (role == role_t.FIN) {
            known[ENDED] = known[ENDED] | (side ++ ~side);
        }
    }
}

control FindState(in headers_t hdr, inout metadata_t meta) {
    timeouts_t timeouts = { 0, 0, 0 };
    @name(".keep_connections")
    action keep_connections(bit<64> stream_ns, bit<64> lingering_ns, bit<64> datagrams_ns) {
        timeouts = { stream_ns, lingering_ns, datagrams_ns };
    }
    @name(".connection_timeouts") table connection_timeouts {
        key = { meta.carried.bank : exact @name("bank"); }
        actions = { keep_connections; @defaultonly NoAction; }
        size = 2;
    }

    apply {
        tuple_t ends;
        role_t role;
        NameConnection.apply(hdr, meta, ends, role);
        bool is_error = meta.details.state == STATE_RELATED;
        meta.details.state = STATE_INVALID;
        if (role == role_t.NONE) {
            bit<8> kind = hdr.icmp.kind;  // neighbours and multicast listeners have no connections
            if (meta.carried.has_icmp == 1 && meta.outer.protocol == IP_ICMPV6 &&
                ((kind >= 130 && kind <= 137) || kind == 143)) {
                meta.details.state = STATE_UNTRACKED;
            }
            return;
        }

        connection_timeouts.apply();
        bit<1> side = sender_side(ends);
        bit<64> now = meta.carried.time_ns;
        connection_t known = 0;
        entry_t entry;
        FindEntry.apply(symmetric_key(ends, side, meta.flow.vlans, 0), meta.sizes, entry);
        if (entry.found) {
            flow_connection.read(known, entry.index);
        }
        bool live = now < expiry_of(known) + (known[LINGERS] == 1 ? timeouts.lingering_ns : 0);

        if (is_error) {
            meta.details.state = live ? (state_t)STATE_RELATED : STATE_INVALID;
        } else if (!live || (role == role_t.SYN && is_closed(known))) {
            if (role == role_t.DATA || role == role_t.SYN) {
                meta.details.state = STATE_NEW;
                meta.details.opens = 1;
            }
        } else {
            bool is_tcp = ends.protocol == IP_TCP;
            bool sound = true;
            if (is_tcp) {
                FollowTcp.apply(role, side, known, sound);
            }
            if (sound) {
                bool aborted = known[RESET] == 1 && known[REPLIED] == 0;
                if (side != known[OPENER]) {
                    known[REPLIED] = 1;
                } else if (role == role_t.DATA) {
                    known[ASSURED] = known[REPLIED];
                }
                meta.details.state = known[REPLIED] == 1 ? (state_t)STATE_ESTABLISHED : STATE_NEW;
                bit<64> timeout = meta.settings.other_timeout_ns;
                bool lasts = known[ASSURED] == 1 && !is_closed(known) && !is_icmp(ends.protocol);
                if (lasts) {
                    timeout = is_tcp ? timeouts.stream_ns : timeouts.datagrams_ns;
                }
                known[LINGERS] = (bit<1>)(lasts && is_tcp);
                known = expiring_at(now + timeout) | (connection_t)known[PROGRESS];
                flow_connection.write(entry.index, aborted ? 0 : known);
            }
        }
    }
}

// Few packets come here, so it finds the entry again rather than have all carry it past the ACL.
control OpenConnection(in headers_t hdr, in metadata_t meta) {
    apply {
        tuple_t ends = meta.outer;
        if (is_icmp(ends.protocol)) {
            query_role(ends, hdr.icmp.kind, hdr.icmp.id);
        }
        bit<1> side = sender_side(ends);
        flow_key_t key = symmetric_key(ends, side, meta.flow.vlans, 0);
        entry_t entry;
        FindEntry.apply(key, meta.sizes, entry);
        if (!entry.found) {
            ClaimEntry.apply(key, meta.carried.time_ns, entry);
        }
        if (entry.found) {
            connection_t made = expiring_at(meta.carried.time_ns + meta.settings.other_timeout_ns);
            made[OPENER] = side;
            made[OPEN] = (bit<1>)!any_flag(ends, TCP_SYN);
            flow_connection.write(entry.index, made);
        } else {
            events.count(EVENT_STATELESS);
        }
    }
}
