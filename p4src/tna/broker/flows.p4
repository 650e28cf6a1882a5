// The flow table: one entry for each value of a hash, with the whole key stored, so that a flow
// never inherits another's state. Only a handshake or an order *claims* an entry, so scans, floods
// and plain flows take none. A flow keeps its entry until it is idle and another claims it.
//
// A trip can touch a register once, and the key is compared after the deadline is renewed. So the
// deadline shares its cell with a part of the key, and a colliding flow seldom renews it.
//
// A stage has room for one word of every entry. IPv6 flows use only the first entries, for which
// the rest of their addresses fit beside it.

#define KIND_TCP 1
#define KIND_IPV6 2

control FindKey(inout headers_t hdr, inout metadata_t meta) {
    Hash<bit<17>>(HashAlgorithm_t.CRC32) ipv4_hash;
    Hash<bit<14>>(HashAlgorithm_t.CRC32) ipv6_hash;
    bit<32> address_lead;
    bit<16> port_lead;

#define COMPARE(NAME, WORD, PROTOCOL)                                          \
    @hidden action NAME() {                                                    \
        meta.key.pair = meta.outer.source WORD ^ meta.outer.destination WORD;  \
        address_lead = meta.outer.source WORD |-| meta.outer.destination WORD; \
        meta.key.ports = meta.outer.source_port ^ meta.outer.destination_port; \
        port_lead = meta.outer.source_port |-| meta.outer.destination_port;    \
        CARRIED.protocol = PROTOCOL;                                           \
    }
    COMPARE(compare_ipv4, [127:96], hdr.ipv4.protocol)
    COMPARE(compare_ipv6, [31:0], hdr.ipv6.next_header)
    COMPARE(compare_extended, [31:0], hdr.extension.next_header)
    @hidden table networks {
        key = { meta.outer.version : exact; hdr.extension.isValid() : exact; }
        actions = { compare_ipv4; compare_ipv6; compare_extended; NoAction; }
        const entries = {
            (4, false): compare_ipv4();
            (6, false): compare_ipv6();
            (6, true): compare_extended();
        }
        const default_action = NoAction;
    }

    @hidden action keyed(bit<4> kind) {
        meta.key.link[15:12] = kind;
        meta.key.link[11:0] = meta.outer.outer_vlan[11:0];
        meta.flow.whole = 1;
    }
    @hidden table kinds {
        key = {
            meta.parsed.fragment     : ternary;
            meta.parsed.tunnel       : ternary;
            meta.parsed.malformed    : ternary;
            hdr.inner_vlan.isValid() : ternary;
            hdr.ipv6.isValid()       : ternary;
            hdr.tcp.isValid()        : ternary;
            hdr.udp.isValid()        : ternary;
        }
        actions = { keyed; NoAction; }
        const entries = {
            (0, 0, 0, false, false, false, true): keyed(0);
            (0, 0, 0, false, false, true, false): keyed(KIND_TCP);
            (0, 0, 0, false, true, false, true): keyed(KIND_IPV6);
            (0, 0, 0, false, true, true, false): keyed(KIND_IPV6 | KIND_TCP);
        }
        const default_action = NoAction;
    }

    @hidden action keep_ends() {
        meta.key.lower = meta.outer.source;
        meta.key.higher = meta.outer.destination;
        meta.key.port = meta.outer.source_port;
        meta.flow.side = 1;
    }
    @hidden action turn_ends() {
        meta.key.lower = meta.outer.destination;
        meta.key.higher = meta.outer.source;
        meta.key.port = meta.outer.destination_port;
        meta.flow.side = 2;
    }
    @hidden table sides {
        key = { meta.key.pair : ternary; address_lead : ternary; port_lead : ternary; }
        actions = { keep_ends; turn_ends; }
        const entries = {
            (0, _, 0): keep_ends();
            (0, _, _): turn_ends();
            (_, 0, _): keep_ends();
        }
        const default_action = turn_ends;
    }

#define HASHED(BITS) \
    { meta.key.lower BITS, meta.key.higher BITS, meta.key.port, meta.key.ports, meta.key.link }
    @hidden action hash_ipv4() { meta.flow.index = ipv4_hash.get(HASHED([127:96])); }
    @hidden action hash_ipv6() { meta.flow.index[13:0] = ipv6_hash.get(HASHED()); }

    apply {
        networks.apply();
        kinds.apply();
        sides.apply();
        if (hdr.ipv6.isValid()) {
            hash_ipv6();
        } else {
            hash_ipv4();
        }
    }
}

// flow_t.finding, as a stateful ALU gives it: a bit for each outcome of its two tests.
#define FOUND_OTHER 1
#define FOUND_OWN 2  // as far as the ports tell
#define FOUND_OTHER_IDLE 4
#define FOUND_OWN_IDLE 8

struct tenure_t { int<16> ports; int<16> deadline; }

#define OWN (cell.ports == (int<16>)meta.key.ports)
#define IDLE (cell.deadline - meta.flow.now <= 0)

// One part of the key. A claim on an idle entry stores it; either way it tells if it `differs`.
#define KEY_PART(N, TYPE, ENTRIES, DIFFERS, STORE)                                           \
    Register<TYPE, bit<17>>(ENTRIES) flow_key##N;                                            \
    RegisterAction<TYPE, bit<17>, bit<8>>(flow_key##N) peek##N = {                           \
        void apply(inout TYPE cell, out bit<8> differs) {                                    \
            differs = 0;                                                                     \
            if (DIFFERS) { differs = 1; }                                                    \
        }                                                                                    \
    };                                                                                       \
    RegisterAction<TYPE, bit<17>, bit<8>>(flow_key##N) swap##N = {                           \
        void apply(inout TYPE cell, out bit<8> differs) {                                    \
            differs = 0;                                                                     \
            if (DIFFERS) { differs = 1; }                                                    \
            STORE                                                                            \
        }                                                                                    \
    };                                                                                       \
    @hidden action compare##N() { meta.flow.differs##N = peek##N.execute(meta.flow.index); } \
    @hidden action store##N() { meta.flow.differs##N = swap##N.execute(meta.flow.index); }   \
    @hidden table key##N {                                                                   \
        key = { meta.flow.finding : exact; meta.event.claims : exact; }                      \
        actions = { compare##N; store##N; NoAction; }                                        \
        const entries = {                                                                    \
            (FOUND_OWN, 0): compare##N(); (FOUND_OWN, 1): compare##N();                      \
            (FOUND_OWN_IDLE, 0): compare##N(); (FOUND_OWN_IDLE, 1): store##N();              \
            (FOUND_OTHER_IDLE, 1): store##N();                                               \
        }                                                                                    \
        const default_action = NoAction;                                                     \
    }
#define ONE_WORD(N, WORD) KEY_PART(N, bit<32>, BROKER_FLOWS, cell != WORD, cell = WORD;)
#define TWO_WORDS(N, TYPE, ENTRIES, FIRST, SECOND)                           \
    KEY_PART(N, TYPE, ENTRIES, cell.first != FIRST || cell.second != SECOND, \
             cell.first = FIRST; cell.second = SECOND;)
#define IPV6_WORDS(N, BITS) \
    TWO_WORDS(N, words_t, BROKER_IPV6_FLOWS, meta.key.lower BITS, meta.key.higher BITS)

control FindEntry(inout metadata_t meta) {
    Register<tenure_t, bit<17>>(BROKER_FLOWS) flow_tenure;

    // Any packet brings an idle entry's deadline up to date, or the clock would wrap round to it.
    RegisterAction<tenure_t, bit<17>, bit<8>>(flow_tenure) visit = {
        void apply(inout tenure_t cell, out bit<8> finding) {
            finding = this.predicate(OWN, IDLE);
            if (OWN) {
                cell.deadline = meta.flow.now + IDLE_PERIODS;
            } else if (IDLE) {
                cell.deadline = meta.flow.now;
            }
        }
    };
    RegisterAction<tenure_t, bit<17>, bit<8>>(flow_tenure) claim = {
        void apply(inout tenure_t cell, out bit<8> finding) {
            finding = this.predicate(OWN, IDLE);
            if (OWN || IDLE) {
                cell.ports = (int<16>)meta.key.ports;
                cell.deadline = meta.flow.now + IDLE_PERIODS;
            }
        }
    };
    @hidden action visit_entry() { meta.flow.finding = visit.execute(meta.flow.index); }
    @hidden action claim_entry() { meta.flow.finding = claim.execute(meta.flow.index); }
    @hidden table tenures {
        key = { meta.flow.whole : exact; CARRIED.op : exact; meta.event.claims : exact; }
        actions = { visit_entry; claim_entry; NoAction; }
        const entries = {
            (1, OP_LIVE, 0): visit_entry();
            (1, OP_LIVE, 1): claim_entry();
            (1, OP_ORDER, 0): visit_entry();
            (1, OP_ORDER, 1): claim_entry();
        }
        const default_action = NoAction;
    }

    ONE_WORD(0, meta.key.lower[127:96])
    ONE_WORD(1, meta.key.higher[127:96])
    TWO_WORDS(2, halves_t, BROKER_FLOWS, meta.key.port, meta.key.link)
    IPV6_WORDS(3, [95:64])
    IPV6_WORDS(4, [63:32])
    IPV6_WORDS(5, [31:0])

    apply {
        tenures.apply();
        key0.apply();
        if (meta.outer.version == 6) { key3.apply(); }
        key1.apply();
        if (meta.outer.version == 6) { key4.apply(); }
        key2.apply();
        if (meta.outer.version == 6) { key5.apply(); }
    }
}

#define FINDING_KEYS                   \
    meta.flow.differs0[0:0] : ternary; \
    meta.flow.differs1[0:0] : ternary; \
    meta.flow.differs2[0:0] : ternary; \
    meta.flow.differs3[0:0] : ternary; \
    meta.flow.differs4[0:0] : ternary; \
    meta.flow.differs5[0:0] : ternary; \
    meta.flow.finding[3:0]  : ternary; \
    meta.event.claims[0:0]  : ternary; \
    meta.event.opens[1:0]   : ternary;
#define SAME_KEY 0, 0, 0, 0, 0, 0
#define ANY_KEY _, _, _, _, _, _
#define ANY_IDLE 0 &&& FOUND_OTHER | FOUND_OWN
#define SET_BYTE(REGISTER, NAME, VALUE)                        \
    RegisterAction<bit<8>, bit<17>, bit<8>>(REGISTER) NAME = { \
        void apply(inout bit<8> value) { value = VALUE; }      \
    };
#define FLOW_BYTE(REGISTER, NAME, BODY)                            \
    RegisterAction<bit<8>, bit<17>, bit<8>>(REGISTER) NAME = {     \
        void apply(inout bit<8> value, out bit<8> before) { BODY } \
    };

control FollowFlow(inout metadata_t meta) {
    Register<bit<8>, bit<17>>(BROKER_FLOWS) flow_cipher;
    SET_BYTE(flow_cipher, set_plain, 0)
    SET_BYTE(flow_cipher, set_greeted, meta.event.adds)
    FLOW_BYTE(flow_cipher, add_greeting,
              before = value; if (value < TLS_AGREED) { value = value | meta.event.adds; })
    FLOW_BYTE(flow_cipher, add_step,
              before = value;
              if (value == meta.event.expected || value >= ENCRYPTED) {
                  value = value | meta.event.adds;
              })
    @hidden action restart_plain() { set_plain.execute(meta.flow.index); }
    @hidden action restart_greeted() { set_greeted.execute(meta.flow.index); }
    @hidden action take_greeting() { meta.flow.cipher = add_greeting.execute(meta.flow.index); }
    @hidden action take_step() { meta.flow.cipher = add_step.execute(meta.flow.index); }
    @hidden table change_cipher {
        key = { FINDING_KEYS meta.event.greets[0:0] : ternary; }
        actions = { restart_plain; restart_greeted; take_greeting; take_step; NoAction; }
        const entries = {
            (SAME_KEY, FOUND_OWN, _, OPENS, 0): restart_plain();
            (SAME_KEY, FOUND_OWN, _, OPENS, 1): restart_greeted();
            (SAME_KEY, FOUND_OWN, _, _, 0): take_step();
            (SAME_KEY, FOUND_OWN, _, _, 1): take_greeting();
            (SAME_KEY, FOUND_OWN_IDLE, _, 0, 0): take_step();
            (SAME_KEY, FOUND_OWN_IDLE, 0, _, _): restart_plain();
            (ANY_KEY, 0, _, _, _): NoAction();
            (ANY_KEY, ANY_IDLE, 1, _, 0): restart_plain();
            (ANY_KEY, ANY_IDLE, 1, _, 1): restart_greeted();
        }
        const default_action = NoAction;
    }

    Register<bit<8>, bit<17>>(BROKER_FLOWS) flow_verdict;
    SET_BYTE(flow_verdict, set_verdict, meta.event.sets)
    FLOW_BYTE(flow_verdict, amend_verdict,
              before = value; value = (value & meta.event.keeps) | meta.event.sets;)
    @hidden action restart() {
        set_verdict.execute(meta.flow.index);
        meta.flow.tracked = 1;
    }
    @hidden action amend() {
        meta.flow.verdict = amend_verdict.execute(meta.flow.index);
        meta.flow.tracked = 1;
    }
    @hidden table change_verdict {
        key = { FINDING_KEYS }
        actions = { restart; amend; NoAction; }
        const entries = {
            (SAME_KEY, FOUND_OWN, _, _): amend();
            (SAME_KEY, FOUND_OWN_IDLE, _, 0): amend();
            (SAME_KEY, FOUND_OWN_IDLE, _, _): restart();
            (ANY_KEY, 0, _, _): NoAction();
            (ANY_KEY, ANY_IDLE, 1, _): restart();
        }
        const default_action = NoAction;
    }

    apply {
        change_cipher.apply();
        change_verdict.apply();
    }
}
