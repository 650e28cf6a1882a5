// A host that is killed or stalls cannot say so, and the packets held for it would wait for ever.
// So it keeps renewing a lease on its port. Once that runs out, its cores count as absent.

#define LEASE_TICKS(MILLISECONDS) (MILLISECONDS << 4)  // 5% too long: the chip cannot multiply

// The port is that of report.core. For a renewal, CARRIED.time is the new end.
#define LEASE_ACTIONS(CHOSEN)                                                        \
    Register<bit<32>, bit<9>>(512) lease_end; /* 0 for a port that never took one */ \
    RegisterAction<bit<32>, bit<9>, bit<8>>(lease_end) extend_lease = {              \
        void apply(inout bit<32> end) { end = CARRIED.time; }                        \
    };                                                                               \
    RegisterAction<bit<32>, bit<9>, bit<8>>(lease_end) test_lease = {                \
        void apply(inout bit<32> end, out bit<8> present) {                          \
            present = 0;                                                             \
            if (end == 0 || end > CARRIED.time) {                                    \
                present = 1;                                                         \
            } else {                                                                 \
                end = 1; /* so that it stays over when the clock wraps */            \
            }                                                                        \
        }                                                                            \
    };                                                                               \
    @hidden action renew_lease() { extend_lease.execute(hdr.report.core[11:3]); }    \
    @hidden action check_lease() { CHOSEN = test_lease.execute(hdr.report.core[11:3]); }
