// A host that is killed or stalls cannot say so, and the packets held for it would wait for ever.
// So it keeps renewing a lease on its port. Once that runs out, its cores count as absent.
//
// BMv2 stops altogether when its controller's socket is full, so a lease can also limit the bytes.

register<bit<64>>(NO_PORT) lease_end;   // 0 for a port that never took one
register<bit<16>>(NO_PORT) lease_room;  // in KiB; 0 for no limit

control RenewLease(in metadata_t meta, in bit<32> milliseconds, in bit<16> room) {
    apply {
        bit<64> end = meta.carried.time_ns + (bit<64>)milliseconds * 1000000;
        lease_end.write((bit<32>)meta.carried.port, end | 1);
        lease_room.write((bit<32>)meta.carried.port, room);
    }
}

#define URGENT_ROOM 32  // KiB that plain copies leave to packets that are held, flagged or uncertain

control CheckLease(inout metadata_t meta, in bool urgent) {
    apply {
        if (meta.carried.op == 0 && meta.core.chosen == 1) {  // no capture waits for a live host
            bit<32> port = (bit<32>)meta.core.id[11:3];
            bit<64> end;
            bit<16> room;
            lease_end.read(end, port);
            lease_room.read(room, port);
            // Rounded up, and one more for what the socket spends on each message.
            bit<16> cost = (bit<16>)((meta.payload.start + meta.payload.length) >> 10) + 2;
            bit<16> needs = urgent ? cost : cost + URGENT_ROOM;
            if ((end != 0 && (meta.carried.time_ns | 1) >= end) || (room != 0 && room <= needs)) {
                meta.core.chosen = 0;
            } else {
                lease_room.write(port, room |-| cost);
            }
        }
    }
}
