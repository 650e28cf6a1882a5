// Looks at SKIM_WINDOWS windows in one trip, to pass over those in which no pattern ends.
//
// Each window has a table, with a row for a pattern's last SKIM_KEY_BYTES at each position. A hit
// decides nothing: it leaves in `end` how far off the window is, and a WINDOW trip searches that.

#define SKIM(N, BEFORE)                                        \
    action stop_at##N() { hdr.window.end = N * WINDOW_BYTES; } \
    table skim##N {                                            \
        key = {                                                \
            SEARCH_KEY                                         \
            hdr.skim.BEFORE[23:0] : ternary @name("before");   \
            hdr.skim.window##N    : ternary @name("window");   \
        }                                                      \
        actions = { stop_at##N; @defaultonly NoAction; }       \
        const default_action = NoAction;                       \
        size = SKIM_ROWS;                                      \
    }

control Skim(inout headers_t hdr) {
    SKIM(0, before)
    SKIM(1, window0)
    SKIM(2, window1)
    SKIM(3, window2)
    SKIM(4, window3)

    apply {
        if (skim0.apply().miss) {
            if (skim1.apply().miss) {
                if (skim2.apply().miss) {
                    if (skim3.apply().miss) {
                        if (skim4.apply().miss) {
                            hdr.window.end = SKIM_WINDOWS * WINDOW_BYTES;
                        }
                    }
                }
            }
        }
    }
}
