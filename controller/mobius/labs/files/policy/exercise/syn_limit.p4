// A new kind of policy. It matches a SYN once its source has sent more than `most` of them.
//
// policy.p4 calls this for a packet that reaches a policy whose action is `syn_limit`.
//
//   packet.source      its address, as 128 bits
//   packet.tcp_flags   0 unless it is TCP; TCP_SYN and TCP_ACK are two of its bits
//   epoch              changes with each change of policy, and is never 0

control LimitSyns(in tuple_t packet, in bit<32> epoch, in bit<32> most, out bit<1> matched) {
    // For each source: the epoch in which it was counted, and then its count.
    register<bit<64>>(4096) syns_sent;

    apply {
        matched = 0;
        // ---------------------------------------------------------------------------------
        // THE GAP. Write the policy here.
        //
        // 1. Only a packet with SYN and without ACK counts, or can match.
        // 2. Find the source's cell:
        //        hash(cell, HashAlgorithm.crc32, 32w0, { packet.source }, 32w4096);
        // 3. Read the cell, add one, and write it back. A count of another epoch is stale.
        //    `count_packets` in policy.p4 does the same for one count.
        // 4. Set `matched` to 1 if the count is above `most`.
        // ---------------------------------------------------------------------------------
    }
}
