// One window of a payload search: WINDOW_BYTES positions at once, each with a table of its own.
//
// A lane's key is the LANE_KEY_BYTES that *end* at its position, newest first. An entry ignores
// the bytes before its pattern and, for `nocase`, bit 5 of each letter. For a longer pattern it
// holds the last bytes and makes the lane a *candidate*. A VERIFY trip then reads the
// LONG_KEY_BYTES that end there, and looks them up in `long_patterns`.
//
// Tables in one stage cannot write one field, so every three lanes have a set of classes of their
// own. A hit takes its pattern's classes out of the set, and the search has matched if one shrank.

#define SEARCH_KEY BANK_KEY hdr.carried.search : exact @name("search");

#define B0 hdr.before.older[31:24]
#define B1 hdr.before.older[23:16]
#define B2 hdr.before.older[15:8]
#define B3 hdr.before.older[7:0]
#define B4 hdr.before.newer[31:24]
#define B5 hdr.before.newer[23:16]
#define B6 hdr.before.newer[15:8]
#define B7 hdr.before.newer[7:0]
#define B(N) hdr.byte##N.value

#define LANE(N, SET, K8, K7, K6, K5, K4, K3, K2, K1)                                    \
    control Lane##N(inout headers_t hdr, inout unmet_t unmet) {                         \
        action found(classes_t classes) { unmet.set##SET = unmet.set##SET & ~classes; } \
        action candidate(classes_t classes) {                                           \
            unmet.set##SET = unmet.set##SET & ~classes;                                 \
            hdr.window.candidates##SET = hdr.window.candidates##SET | 1 << N % 3;       \
        }                                                                               \
        table patterns {                                                                \
            key = {                                                                     \
                SEARCH_KEY                                                              \
                B(N) : ternary @name("byte0"); K1 : ternary @name("byte1");             \
                K2 : ternary @name("byte2"); K3 : ternary @name("byte3");               \
                K4 : ternary @name("byte4"); K5 : ternary @name("byte5");               \
                K6 : ternary @name("byte6"); K7 : ternary @name("byte7");               \
                K8 : ternary @name("byte8");                                            \
            }                                                                           \
            actions = { found; candidate; @defaultonly NoAction; }                      \
            const default_action = NoAction;                                            \
            size = PATTERN_ROWS;                                                        \
        }                                                                               \
        apply { if (hdr.byte##N.isValid()) { patterns.apply(); } }                      \
    }

struct unmet_t { classes_t set0; classes_t set1; classes_t set2; classes_t set3; }

LANE(0, 0, B0, B1, B2, B3, B4, B5, B6, B7)
LANE(1, 0, B1, B2, B3, B4, B5, B6, B7, B(0))
LANE(2, 0, B2, B3, B4, B5, B6, B7, B(0), B(1))
LANE(3, 1, B3, B4, B5, B6, B7, B(0), B(1), B(2))
LANE(4, 1, B4, B5, B6, B7, B(0), B(1), B(2), B(3))
LANE(5, 1, B5, B6, B7, B(0), B(1), B(2), B(3), B(4))
LANE(6, 2, B6, B7, B(0), B(1), B(2), B(3), B(4), B(5))
LANE(7, 2, B7, B(0), B(1), B(2), B(3), B(4), B(5), B(6))
LANE(8, 2, B(0), B(1), B(2), B(3), B(4), B(5), B(6), B(7))
LANE(9, 3, B(1), B(2), B(3), B(4), B(5), B(6), B(7), B(8))
LANE(10, 3, B(2), B(3), B(4), B(5), B(6), B(7), B(8), B(9))
LANE(11, 3, B(3), B(4), B(5), B(6), B(7), B(8), B(9), B(10))

#define DECLARE_LANE(N) Lane##N() lane##N;
#define APPLY_LANE(N) lane##N.apply(hdr, unmet);

control SearchWindow(inout headers_t hdr) {
    unmet_t unmet;
    EACH_LANE(DECLARE_LANE)

    @hidden action start() {
        unmet = {
            hdr.carried.classes, hdr.carried.classes, hdr.carried.classes, hdr.carried.classes
        };
    }
    @hidden action start_with_history() {
        start();
        hdr.before.older = hdr.window.older;
        hdr.before.newer = hdr.window.newer;
    }

    apply {
        if (hdr.window.done == 0) {
            start_with_history();
        } else {
            start();
        }
        EACH_LANE(APPLY_LANE)
        if (unmet.set0 != hdr.carried.classes) {
            hdr.window.matched = 1;
        } else if (unmet.set1 != hdr.carried.classes) {
            hdr.window.matched = 1;
        } else if (unmet.set2 != hdr.carried.classes) {
            hdr.window.matched = 1;
        } else if (unmet.set3 != hdr.carried.classes) {
            hdr.window.matched = 1;
        }
    }
}

#define KEY_BITS (8 * LONG_KEY_BYTES)
#define ENTRY_REAL(N) (N): keep_real((1 << 8 * (N)) - 1);
#define ENTRIES_REAL(N) ENTRY_REAL(4 * N - 4) ENTRY_REAL(4 * N - 3) \
                        ENTRY_REAL(4 * N - 2) ENTRY_REAL(4 * N - 1)

control Verify(inout headers_t hdr) {
    bit<8> cut_off = 0;
    classes_t met = 0;

    // Near the payload's start the key begins in the headers.
    @hidden action keep_real(bit<KEY_BITS> mask) {
        hdr.long_key.bytes = hdr.long_key.bytes & mask;
        cut_off = hdr.window.history_length;
    }
    @hidden table real_bytes {
        key = { hdr.window.end : exact; }
        actions = { keep_real; NoAction; }
        const entries = { SEVEN(ENTRIES_REAL) }
        const default_action = NoAction;
    }

    action confirm(classes_t classes) { met = hdr.carried.classes & classes; }
    table long_patterns {
        key = { SEARCH_KEY hdr.long_key.bytes : ternary @name("bytes"); }
        actions = { confirm; @defaultonly NoAction; }
        const default_action = NoAction;
        size = PATTERN_ROWS;
    }

    apply {
        real_bytes.apply();
        long_patterns.apply();
        if (met != 0) {
            hdr.window.matched = 1;
        } else if (cut_off != 0) {
            hdr.window.uncertain = UNCERTAIN_HISTORY;  // the pattern may begin in earlier segments
        }
    }
}
