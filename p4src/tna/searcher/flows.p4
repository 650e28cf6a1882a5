// The flow table: one entry for each value of a symmetric hash, with the whole key stored, so that
// a colliding flow never inherits another's state. An entry is free once its deadline has passed.
//
// A trip can touch a register once, so a packet comes here twice. TRACK claims the entry and
// follows the handshake. After the last policy, it returns to store its verdict and deadline.

// One part of the key. A free entry takes it; either way, `same` says whether it was there.
#define KEY_PART(NAME, TYPE, FIRST, SECOND)                                       \
    bit<8> same_##NAME;                                                           \
    Register<TYPE, flow_index_t>(FLOW_ENTRIES) flow_##NAME;                       \
    RegisterAction<TYPE, flow_index_t, bit<8>>(flow_##NAME) peek_##NAME = {       \
        void apply(inout TYPE stored, out bit<8> same) {                          \
            same = 0;                                                             \
            if (stored.first == FIRST && stored.second == SECOND) { same = 1; }   \
        }                                                                         \
    };                                                                            \
    RegisterAction<TYPE, flow_index_t, bit<8>>(flow_##NAME) swap_##NAME = {       \
        void apply(inout TYPE stored, out bit<8> same) {                          \
            same = 0;                                                             \
            if (stored.first == FIRST && stored.second == SECOND) { same = 1; }   \
            stored.first = FIRST;                                                 \
            stored.second = SECOND;                                               \
        }                                                                         \
    };                                                                            \
    @hidden action compare_##NAME() { same_##NAME = peek_##NAME.execute(FLOW_INDEX); } \
    @hidden action store_##NAME() { same_##NAME = swap_##NAME.execute(FLOW_INDEX); }   \
    @hidden table key_##NAME {                                                    \
        key = { meta.flow.expired : exact; }                                      \
        actions = { compare_##NAME; store_##NAME; }                               \
        const entries = { 0: compare_##NAME(); 1: store_##NAME(); }               \
    }
#define ADDRESS_PART(N)                                                           \
    KEY_PART(addresses##N, words_t, meta.outer.source[32 * N + 31:32 * N],        \
             meta.outer.destination[32 * N + 31:32 * N])
#define SAME(NAME) (same_##NAME[0:0] == 1)

control FindEntry(inout headers_t hdr, inout metadata_t meta) {
    Register<bit<32>, flow_index_t>(FLOW_ENTRIES) flow_deadline;

    // A deadline that is too far ahead was set before the clock wrapped.
    RegisterAction<bit<32>, flow_index_t, bit<8>>(flow_deadline) claim = {
        void apply(inout bit<32> deadline, out bit<8> expired) {
            expired = 0;
            if (deadline <= meta.flow.time || deadline - meta.flow.time > LONGEST_TIMEOUT) {
                deadline = meta.flow.time + TICKS_PER_SECOND;
                expired = 1;
            }
        }
    };
    RegisterAction<bit<32>, flow_index_t, bit<8>>(flow_deadline) renew = {
        void apply(inout bit<32> deadline) { deadline = meta.flow.time; }
    };

    @hidden action claim_entry() { meta.flow.expired = claim.execute(FLOW_INDEX); }
    @hidden action renew_entry() { renew.execute(FLOW_INDEX); }
    @hidden table deadlines {
        key = { hdr.window.phase : exact; }
        actions = { claim_entry; renew_entry; }
        const entries = {
            PHASE_TRACK: claim_entry();
            PHASE_PASS: renew_entry();
            PHASE_RENEW: renew_entry();
        }
    }

    ADDRESS_PART(0)
    ADDRESS_PART(1)
    ADDRESS_PART(2)
    ADDRESS_PART(3)
    KEY_PART(ports, halves_t, meta.outer.source_port, meta.outer.destination_port)
    KEY_PART(vlans, halves_t, meta.outer.outer_vlan, meta.outer.inner_vlan)
    KEY_PART(kind, bytes_t, meta.outer.version, hdr.carried.protocol)

    apply {
        deadlines.apply();
        key_addresses0.apply();
        key_addresses1.apply();
        key_ports.apply();
        key_kind.apply();
        key_addresses2.apply();
        key_addresses3.apply();
        key_vlans.apply();
        if (SAME(addresses0) && SAME(addresses1) && SAME(addresses2) && SAME(addresses3) &&
            SAME(ports) && SAME(vlans) && SAME(kind)) {
            meta.flow.same = 1;
        }
    }
}

// A connection's state is its HANDSHAKE, and then a bit for the client's side.
#define STATE(HANDSHAKE, SIDE) (2 * HANDSHAKE + SIDE - 1)
#define NO_STATE 0xFF
#define BOTH_SIDES 3
#define SYN_ACK_RST (TCP_SYN | TCP_ACK | TCP_RST)
#define ACK_FIN (TCP_ACK | TCP_FIN)

#define EVENTS_FROM(S)                                                                           \
    (S, 1, TCP_RST &&& TCP_RST): expect(STATE(HANDSHAKE_UNSEEN, S), NO_STATE, BOTH_SIDES, 0);    \
    (S, 1, TCP_SYN &&& SYN_ACK_RST): expect(STATE(HANDSHAKE_SYN, S), NO_STATE, 0, 1);            \
    (S, 1, TCP_SYN &&& TCP_SYN):                                                                 \
        expect(STATE(HANDSHAKE_UNSEEN, S), STATE(HANDSHAKE_SYN, (BOTH_SIDES - S)), 0, 0);        \
    (S, 1, ACK_FIN &&& ACK_FIN):                                                                 \
        expect(STATE(HANDSHAKE_UNSEEN, S), STATE(HANDSHAKE_SYN_ACK, S), S, 0);                   \
    (S, 1, TCP_ACK &&& TCP_ACK):                                                                 \
        expect(STATE(HANDSHAKE_UNSEEN, S), STATE(HANDSHAKE_SYN_ACK, S), 0, 0);                   \
    (S, 1, TCP_FIN &&& TCP_FIN): expect(STATE(HANDSHAKE_UNSEEN, S), NO_STATE, S, 0);             \
    (S, _, _): expect(STATE(HANDSHAKE_UNSEEN, S), NO_STATE, 0, 0);

#define FLOW_STATES(HANDSHAKE, TO_CLIENT, TO_SERVER)                           \
    (STATE(HANDSHAKE, 1), 1): set_state(HANDSHAKE, FLAG_TO_SERVER, TO_SERVER); \
    (STATE(HANDSHAKE, 2), 2): set_state(HANDSHAKE, FLAG_TO_SERVER, TO_SERVER); \
    (STATE(HANDSHAKE, 1), 2): set_state(HANDSHAKE, 0, TO_CLIENT);              \
    (STATE(HANDSHAKE, 2), 1): set_state(HANDSHAKE, 0, TO_CLIENT);

struct handshake_t {
    bit<8> initial;   // the state if the packet is its flow's first
    bit<8> expected;  // the state from which it leads to the next
    bit<8> ends;      // the sides that it ends
}

control ReadFlags(inout headers_t hdr, inout metadata_t meta, out handshake_t handshake) {
    @hidden action expect(bit<8> initial, bit<8> expected, bit<8> ends, bit<8> opens) {
        handshake = { initial, expected, ends };
        meta.flow.lifts = opens;
        meta.flow.time = hdr.carried.time;
    }
    @hidden table handshake_events {
        key = {
            hdr.carried.side     : ternary;
            hdr.carried.segment  : ternary;
            meta.outer.tcp_flags : ternary;
        }
        actions = { expect; }
        const entries = { EVENTS_FROM(1) EVENTS_FROM(2) }
    }

    @hidden action follow_from(bit<32> skipped, bit<1> syn) {
        hdr.carried.syn = syn;
        hdr.carried.sequence = hdr.tcp.sequence + skipped;
        meta.flow.follows = hdr.carried.side;
    }
    // No receiver takes data from a reset, or from a segment with neither SYN nor ACK.
    @hidden action set_aside() { hdr.carried.host_decides = 1; }
    @hidden table stream_events {
        key = {
            hdr.carried.segment          : ternary;
            hdr.carried.inspect_payloads : ternary;
            meta.outer.tcp_flags         : ternary;
            hdr.carried.length           : ternary;
        }
        actions = { follow_from; set_aside; NoAction; }
        const entries = {
            (1, 1, TCP_RST &&& TCP_RST, _): set_aside();
            (1, 1, 0 &&& TCP_SYN | TCP_ACK, _): set_aside();
            (1, 1, TCP_SYN &&& TCP_SYN, _): follow_from(1, 1);
            (1, 1, _, 0): NoAction();
            (1, 1, _, _): follow_from(0, 0);
        }
        const default_action = NoAction;
    }

    apply {
        handshake_events.apply();
        stream_events.apply();
    }
}

#define FLOW_BYTE(REGISTER, NAME, BODY)                                        \
    RegisterAction<bit<8>, flow_index_t, bit<8>>(REGISTER) NAME = {            \
        void apply(inout bit<8> value, out bit<8> result) { BODY }             \
    };

control FollowConnection(inout headers_t hdr, inout metadata_t meta, in handshake_t handshake) {
    bit<8> connection;
    bit<8> ended;
    bit<8> seen;

    Register<bit<8>, flow_index_t>(FLOW_ENTRIES) flow_handshake;
    FLOW_BYTE(flow_handshake, restart, value = handshake.initial; result = value;)
    FLOW_BYTE(flow_handshake, reopen,
              if (value < STATE(HANDSHAKE_SYN, 1) || value >= STATE(HANDSHAKE_DONE, 1)) {
                  value = handshake.initial;
              }
              result = value;)
    FLOW_BYTE(flow_handshake, advance,
              if (value == handshake.expected) { value = value + 2; } result = value;)
    @hidden action restart_state() { connection = restart.execute(FLOW_INDEX); }
    @hidden action reopen_state() { connection = reopen.execute(FLOW_INDEX); }
    @hidden action advance_state() { connection = advance.execute(FLOW_INDEX); }
    BY_AGE(change_state, restart_state; reopen_state; advance_state;,
           advance_state, reopen_state, restart_state)

    Register<bit<8>, flow_index_t>(FLOW_ENTRIES) flow_ended;
    FLOW_BYTE(flow_ended, set_ends, value = handshake.ends; result = value;)
    FLOW_BYTE(flow_ended, add_ends, value = value | handshake.ends; result = value;)
    @hidden action restart_ends() { ended = set_ends.execute(FLOW_INDEX); }
    @hidden action extend_ends() { ended = add_ends.execute(FLOW_INDEX); }
    BY_AGE(change_ends, restart_ends; extend_ends;, extend_ends, restart_ends, restart_ends)

    // It outlives a timeout, or a forged RST and SYN would wipe the history unnoticed.
    Register<bit<8>, flow_index_t>(FLOW_ENTRIES) flow_seen;
    FLOW_BYTE(flow_seen, set_seen, value = meta.flow.follows; result = 0;)
    FLOW_BYTE(flow_seen, add_seen, result = value; value = value | meta.flow.follows;)
    @hidden action restart_sides() { seen = set_seen.execute(FLOW_INDEX); }
    @hidden action extend_sides() { seen = add_seen.execute(FLOW_INDEX); }
    @hidden table change_sides {
        key = { meta.flow.same : exact; }
        actions = { restart_sides; extend_sides; }
        const entries = { 0: restart_sides(); 1: extend_sides(); }
    }

    @hidden action set_state(bit<8> progress, bit<8> flags, bit<8> flow_state) {
        hdr.report.handshake = progress;
        hdr.report.flags = flags;
        hdr.carried.flow_state = flow_state;
    }
    @hidden table flow_states {
        key = { connection : exact; hdr.carried.side : exact; }
        actions = { set_state; }
        const entries = {
            FLOW_STATES(HANDSHAKE_UNSEEN, FLOW_STATE_UNKNOWN, FLOW_STATE_UNKNOWN)
            FLOW_STATES(HANDSHAKE_SYN, FLOW_STATE_OPENING_TO_CLIENT, FLOW_STATE_OPENING_TO_SERVER)
            FLOW_STATES(HANDSHAKE_SYN_ACK, FLOW_STATE_OPENING_TO_CLIENT,
                        FLOW_STATE_OPENING_TO_SERVER)
            FLOW_STATES(HANDSHAKE_DONE, FLOW_STATE_OPEN_TO_CLIENT, FLOW_STATE_OPEN_TO_SERVER)
        }
    }

    // Only data earns the long timeout, so that a SYN flood holds entries briefly.
    @hidden action last(bit<8> lifetime) {
        hdr.carried.lifetime = lifetime;
        hdr.carried.seen = seen & meta.flow.follows;
    }
    @hidden table lifetimes {
        key = { ended : ternary; connection : ternary; hdr.carried.sent_length : ternary; }
        actions = { last; }
        const entries = {
            (BOTH_SIDES, _, _): last(LIFETIME_CLOSED);
            (_, STATE(HANDSHAKE_DONE, 1) &&& 0xFE, _): last(LIFETIME_OPEN);
            (_, _, 0): last(LIFETIME_OTHER);
        }
        const default_action = last(LIFETIME_OPEN);
    }

    apply {
        change_state.apply();
        change_ends.apply();
        change_sides.apply();
        flow_states.apply();
        lifetimes.apply();
    }
}

control VisitFlow(inout headers_t hdr, inout metadata_t meta) {
    Hash<bit<16>>(HashAlgorithm_t.CRC32) flow_hash;
    handshake_t handshake;

    @hidden action keep_ends() {
        meta.outer.outer_vlan = meta.outer.outer_vlan & 0x0FFF;
        meta.outer.inner_vlan = meta.outer.inner_vlan & 0x0FFF;
    }
    @hidden action turn_ends() {
        bit<128> address = meta.outer.source;
        bit<16> port = meta.outer.source_port;
        meta.outer.source = meta.outer.destination;
        meta.outer.source_port = meta.outer.destination_port;
        meta.outer.destination = address;
        meta.outer.destination_port = port;
        keep_ends();
    }
    @hidden table order_ends {
        key = { hdr.carried.side : exact; }
        actions = { keep_ends; turn_ends; }
        const entries = { 1: keep_ends(); 2: turn_ends(); }
    }

    action time_out_after(bit<32> ticks) { meta.flow.time = hdr.carried.time + ticks; }
    table timeouts {
        key = { BANK_KEY hdr.carried.lifetime : exact @name("lifetime"); }
        actions = { time_out_after; }
        const default_action = time_out_after(TICKS_PER_SECOND);
        size = 8;
    }

    @hidden action go_on(bit<8> phase) { hdr.window.phase = phase; }
    @hidden action collide() {
        go_on(PHASE_PASS);
        hdr.window.uncertain = UNCERTAIN_COLLISION;
    }
    @hidden action skip_policies(bit<8> kind, bit<1> announced) {
        go_on(PHASE_PASS);
        hdr.carried.next_kind = kind;
        hdr.carried.announced = announced;
        hdr.window.uncertain = 0;
    }
    @hidden action remember() {
        go_on(PHASE_REMEMBER);
        hdr.window.end = hdr.carried.length;
    }
    @hidden table after_flow {
        key = {
            hdr.window.phase     : ternary;
            hdr.carried.tracked  : ternary;
            hdr.carried.verdict  : ternary;
            meta.outer.tcp_flags : ternary;
            meta.flow.follows    : ternary;
            hdr.carried.length   : ternary;
            hdr.carried.lifetime : ternary;
        }
        actions = { go_on; collide; skip_policies; remember; }
        const entries = {
            (PHASE_RENEW, _, _, _, _, _, _): go_on(PHASE_LEAVE);
            (PHASE_PASS, _, _, _, _, _, LIFETIME_OPEN): go_on(PHASE_LEAVE);
            // The deadline comes before the verdict, and was too short for a dropped flow.
            (PHASE_PASS, _, VERDICT_DROPPED, _, _, _, _): go_on(PHASE_RENEW);
            (PHASE_PASS, _, _, _, _, _, _): go_on(PHASE_LEAVE);
            (_, _, VERDICT_DROPPED, _, _, _, _): skip_policies(NEXT_OUT, 0);
            (_, _, VERDICT_SHUNTED, 0 &&& TCP_SYN | TCP_FIN | TCP_RST, _, _, _):
                skip_policies(NEXT_SHUNT, 0);
            (_, _, VERDICT_SHUNTED, _, _, _, _): skip_policies(NEXT_SHUNT, 1);
            (_, _, _, _, 0, _, _): go_on(PHASE_PASS);
            (_, 1, _, _, _, _, _): remember();
            (_, _, _, _, _, 0, _): go_on(PHASE_PASS);
        }
        const default_action = collide();
    }

    apply {
        order_ends.apply();
        KeepOrder.apply(hdr, meta);
        if (hdr.window.phase == PHASE_TRACK) {
            ReadFlags.apply(hdr, meta, handshake);
            hdr.carried.index = flow_hash.get({
                meta.outer.source, meta.outer.destination, meta.outer.source_port,
                meta.outer.destination_port, hdr.carried.protocol
            });
        } else {
            Judge.apply(hdr, meta);
            timeouts.apply();
        }

        if (meta.flow.waits == 1) {
            meta.event = EVENT_WAITS;
        } else {
            if (hdr.carried.whole == 1 && hdr.carried.track_flows == 1 &&
                (hdr.window.phase == PHASE_TRACK || hdr.carried.tracked == 1)) {
                FindEntry.apply(hdr, meta);
                if (meta.flow.same == 1 || meta.flow.expired == 1) {
                    KeepVerdict.apply(hdr, meta);
                    if (hdr.window.phase == PHASE_TRACK) {
                        FollowConnection.apply(hdr, meta, handshake);
                    }
                }
            }
            after_flow.apply();
        }
    }
}
