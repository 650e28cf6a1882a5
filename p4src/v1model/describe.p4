// Reads a flow's registers for the controller, which BMv2 lets reach them in no other way.

bit<16> core_at(in bit<45> place) {
    return place == 0 ? NO_CORE : (bit<16>)PLACE_CORE(place);
}

control DescribeFlow(in metadata_t meta, inout flow_state_t answer) {
    apply {
        bit<64> expiry;
        flow_status_t status;
        bit<2> verdict;
        bit<45> worker;
        bit<45> sensor;
        side_t side;
        bit<32> next;
        bit<64> spared;
        bit<32> owner;
        bit<64> hole;
        history_t history;
        flow_expiry.read(expiry, meta.flow.index);
        flow_status.read(status, meta.flow.index);
        flow_verdict.read(verdict, meta.flow.index);
        flow_place.read(worker, PLACE(meta, 0));
        flow_place.read(sensor, PLACE(meta, 1));
        side_status.read(side, SIDE(meta.flow));
        side_next.read(next, SIDE(meta.flow));
        side_spared.read(spared, SIDE(meta.flow));
        stream_owner.read(owner, (bit<32>)side[STREAM]);
        stream_hole.read(hole, (bit<32>)side[STREAM]);
        stream_history.read(history, (bit<32>)side[STREAM]);
        if (side[HAS_STREAM] == 0 || owner != SIDE(meta.flow)) {
            side[HISTORY_LENGTH] = 0;
            hole = 0;
            history = 0;
        }
        if (status[RELEASE] == 0) {
            spared = 0;
        }
        bool followed = side[SEEN] == 1 && meta.settings.inspect_payloads == 1 &&
                        (verdict_t)verdict != verdict_t.SHUNTED;
        answer = {
            expiry |-| meta.carried.time_ns, (bit<8>)status[HANDSHAKE],
            (bit<8>)(bit<1>)(status[CLIENT_SIDE] == meta.flow.side), (bit<8>)status[CLOSED],
            (bit<8>)verdict, (bit<8>)status[RELEASE], core_at(worker), core_at(sensor),
            (bit<8>)side[FINISHED], (bit<8>)(bit<1>)followed, next, hole[63:32], hole[31:0],
            (bit<8>)side[HISTORY_LENGTH], history, spared[47:32], spared[31:0]
        };
    }
}
