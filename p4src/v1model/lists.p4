// Long lists of addresses: those that ACL rules name, and the operator's blocks.
//
// An entry is a prefix with all the listed ranges that lie under it, in slots. So a million
// addresses take about a tenth as many entries. The top bits are matched exactly, so that a target
// which keeps an index for each exact key has little of it to rebuild after a change.

#define SLOT(VALUES, N, BITS) VALUES[(N) * (BITS) + (BITS) - 1:(N) * (BITS)]
// A subtraction borrows from the bits above the address if that lies outside the range.
#define WIDE(VALUE) ((lists_t)0 ++ VALUE)
#define OUTSIDE(N, ADDRESS, BITS)                                               \
    ((WIDE(ADDRESS) - WIDE(SLOT(lows, N, BITS))) |                              \
     (WIDE(SLOT(highs, N, BITS)) - WIDE(ADDRESS)))[BITS + LISTS - 1:BITS]
#define TRY_RANGE(N, ADDRESS, BITS) \
    found = found | (SLOT(lists, N, LISTS) & ~OUTSIDE(N, ADDRESS, BITS));
#define TRY_FOUR(N, ADDRESS, BITS)                                              \
    TRY_RANGE(N, ADDRESS, BITS) TRY_RANGE(N + 1, ADDRESS, BITS)                 \
    TRY_RANGE(N + 2, ADDRESS, BITS) TRY_RANGE(N + 3, ADDRESS, BITS)
#define TRY_EIGHT(N, ADDRESS, BITS) TRY_FOUR(N, ADDRESS, BITS) TRY_FOUR(N + 4, ADDRESS, BITS)

// Sets in `found` the bit of each list that has the address.
control FindLists(in bit<1> bank, in bit<1> is_ipv6, in bit<128> address, inout lists_t found) {
    // Where a list is dense, a map of each /16 spares most packets the search: it has a bit for
    // each /24 in which anything is listed.
    bit<1> may_be_listed = 1;
    action ipv4_networks(bit<256> occupied) {
        may_be_listed = (bit<1>)(occupied >> address[111:104]);
    }
    table ipv4_map {
        key = {
            bank             : exact @name("bank");
            address[127:112] : exact @name("top");
        }
        actions = { ipv4_networks; @defaultonly NoAction; }
        size = 2 << 16;
    }

    action ipv4_ranges(bit<(IPV4_SLOTS * 32)> lows, bit<(IPV4_SLOTS * 32)> highs,
                       bit<(IPV4_SLOTS * LISTS)> lists) {
        TRY_EIGHT(0, address[127:96], 32)
        TRY_EIGHT(8, address[127:96], 32)
    }
    table ipv4 {
        key = {
            bank                              : exact @name("bank");
            address[127:128 - LIST_TOP_BITS]  : exact @name("top");
            address[127:96]                   : lpm   @name("address");
        }
        actions = { ipv4_ranges; @defaultonly NoAction; }
        size = LIST_TABLE_SIZE;
    }

    action ipv6_ranges(bit<(IPV6_SLOTS * 128)> lows, bit<(IPV6_SLOTS * 128)> highs,
                       bit<(IPV6_SLOTS * LISTS)> lists) {
        TRY_EIGHT(0, address, 128)
    }
    table ipv6 {
        key = {
            bank                              : exact @name("bank");
            address[127:128 - LIST_TOP_BITS]  : exact @name("top");
            address                           : lpm   @name("address");
        }
        actions = { ipv6_ranges; @defaultonly NoAction; }
        size = LIST_TABLE_SIZE;
    }

    apply {
        if (is_ipv6 == 1) {
            ipv6.apply();
        } else {
            ipv4_map.apply();
            if (may_be_listed == 1) {
                ipv4.apply();
            }
        }
    }
}

control FindListed(inout metadata_t meta) {
    @name(".listed_sources") FindLists() sources;
    @name(".listed_destinations") FindLists() destinations;

    apply {
        if (meta.settings.lists[0:0] == 1) {
            sources.apply(meta.carried.bank, meta.outer.ipv6, meta.outer.source,
                          meta.details.source_lists);
        }
        if (meta.settings.lists[1:1] == 1) {
            destinations.apply(meta.carried.bank, meta.outer.ipv6, meta.outer.destination,
                               meta.details.destination_lists);
        }
    }
}

// Blocks are no part of a policy, so they all stay in one bank.
control FindBlocked(in tuple_t outer, in bit<1> bank, out bool blocked) {
    @name(".blocked_sources") FindLists() sources;
    @name(".blocked_destinations") FindLists() destinations;
    // It has an entry while any address is blocked.
    @name(".look_for_blocks") action look_for_blocks() {}
    @name(".blocking") table blocking {
        key = { bank : exact @name("bank"); }
        actions = { look_for_blocks; @defaultonly NoAction; }
        size = 1;
    }

    apply {
        lists_t found = 0;
        if (blocking.apply().hit) {
            if (outer.ip == 1) {
                sources.apply(bank, outer.ipv6, outer.source, found);
                destinations.apply(bank, outer.ipv6, outer.destination, found);
            }
        }
        blocked = found != 0;
    }
}
