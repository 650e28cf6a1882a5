// One window of a payload search: LANES positions at once, each with a table of its own.
//
// A lane's key is the KEY_BYTES that *end* at its position, newest first, and its entries are
// patterns reversed. So a pattern is one LPM entry a lane, it is found in the segment that holds
// its last byte and in no other, and the bytes before it can come from the stream's history.

#define EACH_LANE(F) \
    F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) \
    F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15) \
    F(16) F(17) F(18) F(19) F(20) F(21) F(22) F(23) \
    F(24) F(25) F(26) F(27) F(28) F(29) F(30) F(31)

// A to Z and nothing else. Bit 7 of each sum says which side of a bound its byte is on.
bit<64> fold_case(in bit<64> word, in bit<1> fold) {
    bit<64> low = word & 0x7F7F7F7F7F7F7F7F;
    bit<64> letters = (low + 0x3F3F3F3F3F3F3F3F) & ~(low + 0x2525252525252525) & ~word;
    return word | (letters >> 2) & ((bit<64>)fold * 0x2020202020202020);
}

control Lane(inout metadata_t meta, in bit<256> bytes)(bit<32> position) {
    // The longest entry hides the patterns that are its suffixes, so it speaks for them too:
    // `shortest` is the least of their lengths. A hit counts only if that many bytes are real.
    // The classes in `near` apply up to `depth` bytes into the payload.
    action found(bit<8> shortest, classes_t anywhere, classes_t near, bit<32> depth) {
        bit<32> end = meta.search.done + position + 1;
        if (end <= meta.search.limit &&
            (bit<32>)shortest <= end + (bit<32>)meta.payload.history_length &&
            (meta.search.exact == 1 || (anywhere & meta.carried.classes) != 0 ||
             (end <= depth && (near & meta.carried.classes) != 0))) {
            meta.search.matched = 1;
        }
    }
    table patterns {
        key = {
            meta.search.group : exact @name("group");
            bytes             : lpm   @name("bytes");
        }
        actions = { found; @defaultonly NoAction; }
        const default_action = NoAction;
        size = LANE_SIZE;
    }
    apply { patterns.apply(); }
}

void aim_window(inout metadata_t meta) {
    bit<32> end = meta.search.done + LANES;
    meta.search.block_start =
        block_before(meta.payload, end < meta.search.limit ? end : meta.search.limit);
}

void start_search(inout metadata_t meta, in bit<1> fold, in bit<32> limit) {
    bit<256> history = meta.payload.history ++ 8w0;
    history = fold_case(history[255:192], fold) ++ fold_case(history[191:128], fold) ++
              fold_case(history[127:64], fold) ++ fold_case(history[63:0], fold);
    meta.search.group = meta.carried.bank ++ meta.carried.policy;
    meta.search.fold = fold;
    meta.search.previous = history[255:8];
    meta.search.done = 0;
    meta.search.limit = limit;
    aim_window(meta);
    meta.carried.phase = phase_t.WINDOW;
}

// What lanes past the end see. Their hits are ignored but cost time, and many patterns end in zeros.
const bit<256> FILLER = 0x5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A5A;

#define DECLARE_LANE(N) Lane(N) lane##N;
#define APPLY_LANE(N) lane##N.apply(meta, span[255 + 8 * N : 8 * N]);

control SearchWindow(in block_t block, inout metadata_t meta) {
    EACH_LANE(DECLARE_LANE)

    apply {
        bit<1> fold = meta.search.fold;
        bit<256> fresh = fold_case(reverse_bytes(block.fourth), fold) ++
                         fold_case(reverse_bytes(block.third), fold) ++
                         fold_case(reverse_bytes(block.second), fold) ++
                         fold_case(reverse_bytes(block.first), fold);
        bit<32> left = meta.search.limit - meta.search.done;
        if (left < LANES) {  // the block began in bytes that `previous` already has
            fresh = (fresh ^ FILLER) >> ((bit<8>)(LANES - left) << 3) ^ FILLER;
        }
        bit<504> span = fresh ++ meta.search.previous;
        EACH_LANE(APPLY_LANE)

        if (meta.search.matched == 1 || left <= LANES) {
            meta.carried.phase = phase_t.SEARCHED;
        } else {
            meta.search.previous = fresh[255:8];
            meta.search.done = meta.search.done + LANES;
            aim_window(meta);
        }
    }
}
