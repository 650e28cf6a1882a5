// Keeps a flow in order. Packets take different numbers of trips, so each draws a ticket from the
// slot of its address pair, and after its last policy goes round until that ticket is called.
//
// The wait is bounded by a count, because an earlier packet may have vanished from a queue.

control FindSideAndSlot(inout headers_t hdr, inout metadata_t meta) {
    Hash<bit<16>>(HashAlgorithm_t.CRC32) pair_hash;
    bit<32> source;
    bit<32> destination;
    bit<32> pair;
    bit<32> address_lead;
    bit<16> port_lead;

    @hidden action fold_addresses() {
        source = meta.outer.source[127:96] ^ meta.outer.source[31:0];
        destination = meta.outer.destination[127:96] ^ meta.outer.destination[31:0];
    }
    @hidden action compare_ends() {
        pair = source ^ destination;
        address_lead = source |-| destination;
        port_lead = meta.outer.source_port |-| meta.outer.destination_port;
    }
    @hidden action place(bit<8> side) {
        hdr.carried.slot = pair_hash.get({ pair });
        hdr.carried.side = side;
    }
    @hidden table sides {
        key = { pair : ternary; address_lead : ternary; port_lead : ternary; }
        actions = { place; }
        const entries = {
            (0, _, 0): place(1);
            (0, _, _): place(2);
            (_, 0, _): place(1);
            (_, _, _): place(2);
        }
    }

    apply {
        fold_addresses();
        compare_ends();
        sides.apply();
    }
}

control KeepOrder(inout headers_t hdr, inout metadata_t meta) {
    Register<bit<16>, bit<12>>(ORDER_SLOTS) tickets_drawn;
    Register<bit<16>, bit<12>>(ORDER_SLOTS) ticket_called;

    RegisterAction<bit<16>, bit<12>, bit<16>>(tickets_drawn) draw = {
        void apply(inout bit<16> drawn, out bit<16> ticket) {
            ticket = drawn;
            drawn = drawn + 1;
        }
    };
    RegisterAction<bit<16>, bit<12>, bit<8>>(ticket_called) take_turn = {
        void apply(inout bit<16> called, out bit<8> waits) {
            waits = 0;
            if (called == hdr.carried.ticket) {
                called = hdr.carried.ticket + 1;
            } else {
                waits = 1;
            }
        }
    };
    RegisterAction<bit<16>, bit<12>, bit<8>>(ticket_called) jump_queue = {
        void apply(inout bit<16> called, out bit<8> event) {
            event = 0;
            if (called != hdr.carried.ticket) { event = EVENT_LOST; }
            called = hdr.carried.ticket + 1;
        }
    };

    @hidden action enter() { hdr.carried.ticket = draw.execute(hdr.carried.slot[11:0]); }
    @hidden action wait() {
        meta.flow.waits = take_turn.execute(hdr.carried.slot[11:0]);
        hdr.carried.waits = hdr.carried.waits - 1;
    }
    @hidden action give_up() { meta.event = jump_queue.execute(hdr.carried.slot[11:0]); }
    @hidden table turns {
        key = { hdr.carried.waits : ternary; }
        actions = { wait; give_up; }
        const entries = { 0: give_up(); _: wait(); }
    }

    apply {
        if (hdr.window.phase == PHASE_TRACK) {
            enter();
        } else if (hdr.window.phase == PHASE_PASS) {
            turns.apply();
        }
    }
}
