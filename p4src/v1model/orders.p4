// Frames from the host that are not traffic.

control Obey(in from_host_t from_host, inout metadata_t meta, inout verdict_t verdict,
             inout bool report) {
    apply {
        bit<8> op = meta.carried.op;
        if (op == OP_HAND_BACK) {
            report = from_host.number != 0;
            bool unjudged = (from_host.flags & NOT_JUDGED) != 0;
            if (unjudged) {
                events.count(EVENT_UNJUDGED);
            }
            if (unjudged && meta.settings.fail_closed == 1) {
                events.count(EVENT_CONTROL);
                meta.carried.dropped = DROPPED_NO_CORE;
            } else {
                events.count(EVENT_HANDED_BACK);
                meta.flags = meta.carried.out_port != NO_PORT ? (bit<8>)FLAG_FORWARDED : 0;
            }
        } else if (op == OP_BARRIER || op == OP_TOP_FLOW || op == OP_FLOW_STATE) {
            events.count(EVENT_CONTROL);
            report = true;
        } else if (op == OP_PROGRESS) {
            events.count(EVENT_CONTROL);
            TakeProgress.apply((bit<32>)from_host.core, from_host.argument);
        } else if (op == OP_LEASE) {
            events.count(EVENT_CONTROL);
            RenewLease.apply(meta, from_host.argument, from_host.core);
        } else if (op == OP_RELEASE || op == OP_COLLECT) {
            events.count(EVENT_CONTROL);
            if (meta.flow.tracked == 1) {
                Release.apply(meta, (bit<3>)from_host.argument, report);
            }
        } else if (op <= OP_DROP_FLOW) {
            events.count(EVENT_CONTROL);
            report = (from_host.flags & WANT_ANSWER) != 0;
            if (is_wildcard(from_host)) {
                StoreWildcard.apply(meta);
            } else if (meta.flow.tracked == 0) {
                meta.carried.uncertain = UNCERTAIN_COLLISION;
            } else if (op == OP_UNSHUNT) {
                verdict = verdict == verdict_t.SHUNTED ? verdict_t.NONE : verdict;
            } else if (op == OP_DROP_FLOW) {
                verdict = verdict_t.DROPPED;
            } else if (verdict != verdict_t.DROPPED) {
                verdict = verdict_t.SHUNTED;
            }
        } else {
            events.count(EVENT_REFUSED);
        }
    }
}
