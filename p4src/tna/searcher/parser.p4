// Reads the outer headers, or on a deep trip the few bytes that `window.aim` points to.

#define READ_LOOP_HEADERS        \
    packet.extract(hdr.window);  \
    packet.extract(hdr.carried); \
    packet.extract(hdr.report);

// The parser advances only by constants, so each distance has a state.
#define SEVEN(F) F(1) F(2) F(3) F(4) F(5) F(6) F(7)
#define CASE_WORDS(N) N << 5 &&& 0xE0: skip_words##N;
#define CASE_BYTES(N) N << 2 &&& 0x1C: skip_bytes##N;
#define SKIP_WORDS(N) state skip_words##N { packet.advance(64 * N); transition by_bytes; }
#define SKIP_BYTES(N) state skip_bytes##N { packet.advance(8 * N); transition by_blocks; }

// The counter is filled a bit at a time, because p4c 1.2.5.16 crashes on loading it from a packet:
// "counter load allocated to more than 1 registers".
#define COUNT_BLOCKS(N, NEXT)                                                              \
    state by_blocks##N {                                                                   \
        transition select(hdr.window.aim[15:8]) { N &&& N: add_blocks##N; default: NEXT; } \
    }                                                                                      \
    state add_blocks##N { blocks.increment(N); transition NEXT; }

// A byte at a time, so that the parser never runs past the payload, and a lane with no byte rests.
#define READ_BYTE(N, COUNT)                                                         \
    state byte##N {                                                                 \
        packet.extract(hdr.byte##N);                                                \
        transition select(hdr.window.left) { COUNT: accept; default: byte##COUNT; } \
    }

parser Parse(packet_in packet, out headers_t hdr, out metadata_t meta,
             out ingress_intrinsic_metadata_t arrival) {
    ParserCounter() blocks;

    state start {
        packet.extract(arrival);
        packet.advance(PORT_METADATA_SIZE);
        transition select(arrival.ingress_port) {
            RECIRCULATION_PORT: looping;
#if LOOP_PORTS > 1
            4 .. 4 * LOOP_PORTS - 1: looping;
#endif
            default: frame;
        }
    }

    state looping {
        transition select(packet.lookahead<bit<16>>()[7:0]) {  // window_t.phase
            PHASE_DEEP &&& PHASE_DEEP: deep;
            default: shallow;
        }
    }

    state shallow {
        READ_LOOP_HEADERS
        transition frame;
    }

    // A parser keeps only four bytes to select by. From here on they are `aim` and `left`.
    state deep {
        READ_LOOP_HEADERS
        blocks.set(8w0);
        transition by_blocks16;
    }
    COUNT_BLOCKS(16, by_blocks8)
    COUNT_BLOCKS(8, by_blocks4)
    COUNT_BLOCKS(4, by_blocks2)
    COUNT_BLOCKS(2, by_blocks1)
    COUNT_BLOCKS(1, by_words)

    state by_words {
        transition select(hdr.window.aim[7:0]) { SEVEN(CASE_WORDS) default: by_bytes; }
    }
    SEVEN(SKIP_WORDS)

    state by_bytes {
        transition select(hdr.window.aim[7:0]) { SEVEN(CASE_BYTES) default: by_blocks; }
    }
    SEVEN(SKIP_BYTES)

    state by_blocks {
        transition select(blocks.is_zero()) {
            true: by_key;
            false: skip_block;
        }
    }

    state skip_block {
        packet.advance(8 * 64);
        blocks.decrement(1);
        transition by_blocks;
    }

    state by_key {
        transition select(hdr.window.aim[7:0]) {
            AIM_LONG_KEY &&& AIM_LONG_KEY: long_key;
            AIM_SKIM &&& AIM_SKIM: skim;
            default: before;
        }
    }

    state long_key {
        packet.extract(hdr.long_key);
        transition accept;
    }

    state skim {
        packet.extract(hdr.skim);
        transition accept;
    }

    state before {
        packet.extract(hdr.before);
        transition select(hdr.window.left) { 0: accept; default: byte0; }
    }
    READ_BYTE(0, 1) READ_BYTE(1, 2) READ_BYTE(2, 3) READ_BYTE(3, 4) READ_BYTE(4, 5)
    READ_BYTE(5, 6) READ_BYTE(6, 7) READ_BYTE(7, 8) READ_BYTE(8, 9) READ_BYTE(9, 10)
    READ_BYTE(10, 11)

    state byte11 {
        packet.extract(hdr.byte11);
        transition accept;
    }

#define AFTER_TCP accept
#define AFTER_UDP accept
#include "../frames.p4"
}
