// A flow's verdict, which spares the loop and the cores the rest of a shunted or dropped flow.

// What to do to a flow's register: for most packets, for one that starts it anew, or in a free entry.
#define BY_AGE(NAME, ACTIONS, USUAL, LIFTED, EXPIRED)                 \
    @hidden table NAME {                                              \
        key = { meta.flow.expired : exact; meta.flow.lifts : exact; } \
        actions = { ACTIONS }                                         \
        const entries = {                                             \
            (0, 0): USUAL(); (0, 1): LIFTED();                        \
            (1, 0): EXPIRED(); (1, 1): EXPIRED();                     \
        }                                                             \
    }

control KeepVerdict(inout headers_t hdr, inout metadata_t meta) {
    Register<bit<8>, flow_index_t>(FLOW_ENTRIES) flow_verdict;

    RegisterAction<bit<8>, flow_index_t, bit<8>>(flow_verdict) clear = {
        void apply(inout bit<8> verdict, out bit<8> result) {
            verdict = VERDICT_NONE;
            result = verdict;
        }
    };
    RegisterAction<bit<8>, flow_index_t, bit<8>>(flow_verdict) lift = {
        void apply(inout bit<8> verdict, out bit<8> result) {
            if (verdict == VERDICT_SHUNTED) {
                verdict = VERDICT_NONE;
            }
            result = verdict;
        }
    };
    RegisterAction<bit<8>, flow_index_t, bit<8>>(flow_verdict) raise = {
        void apply(inout bit<8> verdict, out bit<8> result) {
            if (verdict < meta.flow.wish) {
                verdict = meta.flow.wish;
            }
            result = verdict;
        }
    };

    @hidden action raise_verdict() {
        hdr.carried.verdict = raise.execute(FLOW_INDEX);
        hdr.carried.tracked = 1;
    }
    @hidden action lift_shunt() {
        hdr.carried.verdict = lift.execute(FLOW_INDEX);
        hdr.carried.tracked = 1;
    }
    @hidden action clear_verdict() {
        hdr.carried.verdict = clear.execute(FLOW_INDEX);
        hdr.carried.tracked = 1;
        hdr.carried.fresh = 1;
    }
    BY_AGE(change_verdict, clear_verdict; lift_shunt; raise_verdict;,
           raise_verdict, lift_shunt, clear_verdict)

    apply { change_verdict.apply(); }
}
