// An operator's shunt names no VLAN or tunnel, so it cannot name an entry of the flow table. It waits here,
// for as long as an idle flow would, and each flow with its addresses and ports takes it once.

register<bit<304>>(WILDCARDS) wildcard_key;
register<bit<64>>(WILDCARDS) wildcard_expiry;
register<bit<32>>(WILDCARDS) wildcard_number;  // even for a shunt, odd for its end
register<bit<32>>(FLOWS) flow_wildcard;        // the number of the last one that the entry took
register<bit<32>>(1) wildcards_made;
register<bit<64>>(1) wildcards_expiry;         // after which no packet needs to look

bool is_wildcard(in from_host_t from_host) {
    return from_host.op <= OP_UNSHUNT && (from_host.flags & ON_EVERY_VLAN) != 0;
}

control FindWildcard(in tuple_t headers, out bit<304> key, out bit<32> cell) {
    apply {
        flow_key_t untagged = symmetric_key(headers, sender_side(headers), 0, 0);
        key = untagged.addresses ++ untagged.rest;
        hash(cell, HashAlgorithm.crc32, 32w0, { key }, (bit<32>)WILDCARDS);
    }
}

// A shunt is refused if another flow's is waiting in its cell.
control StoreWildcard(inout metadata_t meta) {
    apply {
        bit<304> key;
        bit<32> cell;
        FindWildcard.apply(meta.inner, key, cell);
        bit<304> stored;
        bit<64> expiry;
        bit<32> number;
        wildcard_key.read(stored, cell);
        wildcard_expiry.read(expiry, cell);
        wildcard_number.read(number, cell);
        if (meta.carried.op == OP_SHUNT && stored != key && meta.carried.time_ns < expiry &&
            number[0:0] == 0) {
            meta.carried.uncertain = UNCERTAIN_COLLISION;
            return;
        }
        wildcards_made.read(number, 0);
        number = number + 1;
        wildcards_made.write(0, number);
        expiry = meta.carried.time_ns + meta.settings.open_timeout_ns;
        wildcard_key.write(cell, key);
        wildcard_expiry.write(cell, expiry);
        wildcard_number.write(cell, number[30:0] ++ (bit<1>)(meta.carried.op == OP_UNSHUNT));
        wildcards_expiry.write(0, expiry);
    }
}

control ApplyWildcard(inout metadata_t meta) {
    apply {
        bit<64> expiry;
        wildcards_expiry.read(expiry, 0);
        if (meta.carried.time_ns < expiry) {
            bit<304> key;
            bit<32> cell;
            FindWildcard.apply(meta.inner, key, cell);
            bit<304> stored;
            bit<32> number;
            bit<32> taken;
            wildcard_key.read(stored, cell);
            wildcard_expiry.read(expiry, cell);
            wildcard_number.read(number, cell);
            flow_wildcard.read(taken, meta.flow.index);
            if (stored == key && meta.carried.time_ns < expiry &&
                (taken != number || meta.flow.tracked == 0) &&
                meta.flow.verdict != verdict_t.DROPPED && meta.flow.reopens == 0) {
                if (number[0:0] == 0) {
                    meta.flow.verdict = verdict_t.SHUNTED;
                } else if (meta.flow.verdict == verdict_t.SHUNTED) {
                    meta.flow.verdict = verdict_t.NONE;
                }
                if (meta.flow.tracked == 1) {
                    flow_wildcard.write(meta.flow.index, number);
                    flow_verdict.write(meta.flow.index, (bit<2>)meta.flow.verdict);
                }
            }
        }
    }
}

// Whether an order's frame names an entry of the flow table.
bool is_about_flow(in bit<8> op, in from_host_t from_host) {
    return (op >= OP_SHUNT && op <= OP_DROP_FLOW && !is_wildcard(from_host)) ||
           (op >= OP_RELEASE && op <= OP_FLOW_STATE);
}
