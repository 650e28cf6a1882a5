// Numbers each core's packets. A worker's progress report comes here to become a backlog, and
// goes round once more, because Steer reads the backlog in an earlier stage.

control NumberPackets(inout headers_t hdr, inout metadata_t meta) {
    CORE_COUNTER(core_given)
    Register<bit<32>, bit<12>>(CORE_IDS) core_sequence;
    RegisterAction<bit<32>, bit<12>, bit<32>>(core_sequence) give = {
        void apply(inout bit<32> given, out bit<32> result) {
            given = given + 1;
            result = given;
        }
    };
    RegisterAction<bit<32>, bit<12>, bit<32>>(core_sequence) look = {
        void apply(inout bit<32> given, out bit<32> result) { result = given; }
    };

    @hidden action become_backlog() {
        hdr.carried.sequence = hdr.report.core_sequence - hdr.carried.sequence;
        hdr.carried.op = OP_BACKLOG;
    }

    apply {
        if (meta.way_out.to_core == 1) {
            core_given.count(hdr.report.core[11:0]);
        }
        // No worker is sent a captured packet, so none would report it finished.
        if (meta.way_out.to_core == 1 && hdr.carried.op == OP_LIVE) {
            hdr.report.core_sequence = give.execute(hdr.report.core[11:0]);
        } else if (hdr.carried.op == OP_PROGRESS) {
            hdr.report.core_sequence = look.execute(hdr.report.core[11:0]);
            become_backlog();
        }
    }
}
