// The solution of the lab `policy`: a copy of the exercise's v1model/syn_limit.p4 with its gap filled.

control LimitSyns(in tuple_t packet, in bit<32> epoch, in bit<32> most, out bit<1> matched) {
    // For each source: the epoch in which it was counted, and then its count.
    register<bit<64>>(4096) syns_sent;

    apply {
        matched = 0;
        if ((packet.tcp_flags & (TCP_SYN | TCP_ACK)) == TCP_SYN) {
            bit<32> cell;
            bit<64> stored;
            hash(cell, HashAlgorithm.crc32, 32w0, { packet.source }, 32w4096);
            syns_sent.read(stored, cell);
            bit<32> count = stored[63:32] == epoch ? stored[31:0] |+| 1 : 1;
            syns_sent.write(cell, epoch ++ count);
            matched = (bit<1>)(count > most);
        }
    }
}
