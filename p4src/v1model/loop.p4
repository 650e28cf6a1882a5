// Congestion control. A packet holds a slot, chosen by its address pair, from arrival until it has
// left the egress. That keeps a flow in order, fragments included, and keeps fewer packets in the
// switch than BMv2's queues hold.
//
// A packet that finds its slot taken resubmits. BMv2 serves resubmits before new packets, so at
// most one packet waits and nothing overtakes it. The wait is bounded by a count, because the
// holder may have vanished from a queue and a resubmit has no clock.

// A slot has marks for the packet and for its two copies. Each is set only by the ingress.
register<bit<1>>(4 * LOOP_SLOTS) in_flight;

#define PACKET_MARK(slot) ((slot) << 2)
#define COPY_MARK(slot, to_sensor) (((slot) << 2) + 1 + (bit<32>)(to_sensor))

control Admit(inout metadata_t meta, out bool admitted) {
    apply {
        bool barrier = meta.carried.op == OP_BARRIER;
        if (!barrier) {
            bit<128> pair = meta.inner.source ^ meta.inner.destination;
            meta.slot = (pair[127:96] ^ pair[31:0]) & meta.settings.slot_mask & (LOOP_SLOTS - 1);
        }

        bit<1> packet_mark;
        bit<1> wire_mark;
        bit<1> sensor_mark;
        in_flight.read(packet_mark, PACKET_MARK(meta.slot));
        in_flight.read(wire_mark, COPY_MARK(meta.slot, 0));
        in_flight.read(sensor_mark, COPY_MARK(meta.slot, 1));
        admitted = (packet_mark | wire_mark | sensor_mark) == 0;
        if (!admitted) {
            if (meta.carried.waits < meta.settings.max_waits) {
                meta.carried.waits = meta.carried.waits + 1;
                events.count(EVENT_WAITS);
                return;
            }
            events.count(EVENT_LOST);
            in_flight.write(PACKET_MARK(meta.slot), 0);
            in_flight.write(COPY_MARK(meta.slot, 0), 0);
            in_flight.write(COPY_MARK(meta.slot, 1), 0);
        }

        // A barrier waits at every slot in turn.
        admitted = !barrier || meta.slot == LOOP_SLOTS - 1;
        if (admitted) {
            in_flight.write(PACKET_MARK(meta.slot), 1);
        } else {
            meta.slot = meta.slot + 1;
            meta.carried.waits = 0;
        }
    }
}
