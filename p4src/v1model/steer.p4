// Chooses the core of the packet's service.
//
// A flow hashes to one of its service's *bundles*, and the map gives each bundle a home. The
// migration table overrides the map. It has a cell for each bundle, which needs no key and so is
// never full: the *place* of the bundle's last packet, and a time until which it is kept there.
// A stateful service has a place in the flow table too, and uses bundles for flows with no entry.
//
// A packet follows the last one of its bundle or flow while that is still queued. So they are never
// in two queues at once, whatever happens to the map. Outside safe mode, an elephant may not wait.

struct service_t {
    bit<1>    by_addresses;
    bit<1>    stateful;
    bit<1>    safe;
    bit<1>    shunt;
    bit<1>    sensor;
    bit<16>   span;        // of the longer of the two linear hashes
    bit<16>   buckets;
    bit<32>   cost;        // what a packet adds to a core's level
    bit<64>   threshold;   // these two in the same unit
    bit<64>   most_backlog;
    bit<32>   odds;
    bit<16>   aggressive;  // the least count of an elephant: on a quiet link, mice are top flows too
    members_t members;
}

register<bit<45>>(SERVICES * BUNDLES) bundle_place;  // a 1, the core, and its sequence number
register<bit<64>>(SERVICES * BUNDLES) bundle_kept_until;

// The epoch in which an elephant last left queued packets behind. It may do so once in each: one
// that nearly fills a core overloads any that it goes to, and would be reordered at every hop.
register<bit<25>>(TOP_FLOWS) top_overtook;

// Only the first fragment of a tunnel's packet shows the flow inside. All of a datagram's go to
// the bundle of whichever came first, which is kept here behind the datagram's hash.
#define DATAGRAMS 4096
register<bit<44>>(DATAGRAMS) datagram_bundles;

#define PLACE_CORE(PLACE) PLACE[43:32]

control FindHome(in metadata_t meta, in service_t service, in bit<12> bundle, out bit<12> core) {
    bit<16> bucket;
    bit<6> slice = bundle[11:6];

    @name(".home") action home(bit<12> core_id) { core = core_id; }
    @name(".buckets") table buckets {
        key = {
            meta.carried.bank    : exact @name("bank");
            meta.carried.service : exact @name("service");
            bucket               : exact @name("bucket");
        }
        actions = { home; @defaultonly NoAction; }
        size = 2 * SERVICES * SERVICE_CORES;
    }
    @name(".spare_cores") table spare_cores {
        key = {
            meta.carried.bank    : exact @name("bank");
            meta.carried.service : exact @name("service");
            slice                : exact @name("slice");
        }
        actions = { home; @defaultonly NoAction; }
        size = 2 * SERVICES * SPARE_SLICES;
    }

    apply {
        core = service.members[11:0];  // if the controller is rewriting the map
        hash(bucket, HashAlgorithm.identity, 16w0, { (bit<16>)bundle }, service.span);
        if (bucket >= service.buckets) {  // its bucket has not been split
            bucket = bucket - (service.span >> 1);
        }
        if (!buckets.apply().hit) {
            spare_cores.apply();
        }
    }
}

control Recall(in metadata_t meta, in service_t service, in bit<64> clock, in bit<45> place,
               inout bool kept, out bool queued) {
    bit<12> core = PLACE_CORE(place);
    bit<2> standing = 0;

    @name(".stand") action stand(bit<2> rank) { standing = rank; }
    @name(".core_standings") table core_standings {
        key = {
            meta.carried.bank    : exact @name("bank");
            meta.carried.service : exact @name("service");
            core                 : exact @name("core");
        }
        actions = { stand; @defaultonly NoAction; }
        size = 2 * SERVICES * SERVICES * SERVICE_CORES;
    }

    apply {
        if (place != 0) {
            core_standings.apply();
        }
        bit<32> given;
        bit<64> level;
        core_sequence.read(given, (bit<32>)core);
        core_level.read(level, (bit<32>)core);
        bit<32> behind_it = given - place[31:0];
        queued = standing != 0 && (bit<64>)behind_it * (bit<64>)service.cost < (level |-| clock);
        kept = kept && standing >= STANDING_MEMBER - (bit<2>)service.stateful;
    }
}

control Spread(inout metadata_t meta, in service_t service, inout verdict_t verdict) {
    apply {
        bit<64> now = meta.carried.time_ns;
        bit<64> clock = now * (bit<64>)service.sensor;
        flow_key_t key = symmetric_key(meta.inner, sender_side(meta.inner), meta.flow.vlans, 0);
        if (service.by_addresses == 1 || meta.flow.fragment == 1) {
            key.rest = key.rest & 0xFF0000000000;
            key.vlans = 0;
        }
        // CRC16's low bits see only the parity of the last byte, so a product mixes all 16.
        bit<32> crc;
        hash(crc, HashAlgorithm.crc16, 32w0, { key.addresses, key.rest }, 32w0x10000);
        bit<12> bundle = (crc * 0x9E3779B1)[31:20];
        if (meta.flow.datagram != 0) {
            bit<44> earlier;
            datagram_bundles.read(earlier, meta.flow.datagram >> 20);
            bundle = earlier[43:12] == meta.flow.datagram ? earlier[11:0] : bundle;
            datagram_bundles.write(meta.flow.datagram >> 20, meta.flow.datagram ++ bundle);
        }
        bit<32> cell = (bit<32>)(meta.carried.service ++ bundle);

        bit<45> place;
        bit<64> kept_until;
        bundle_place.read(place, cell);
        bundle_kept_until.read(kept_until, cell);
        bool kept = now < kept_until;
        bool pinned = service.stateful == 1 && meta.flow.tracked == 1;
        if (pinned) {
            bit<45> own;
            flow_place.read(own, PLACE(meta, service.sensor));
            // A flow that is not new may have had no entry so far; and fragments never have one.
            bool is_new = (meta.inner.tcp_flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
            if (own != 0 || (is_new && service.by_addresses == 0)) {
                place = own;
                kept = true;
            }
        }
        bool queued;
        Recall.apply(meta, service, clock, place, kept, queued);
        bit<12> core = PLACE_CORE(place);
        if (!kept && !queued) {
            FindHome.apply(meta, service, bundle, core);
        }

        sighting_t sighting;
        DetectElephant.apply(key, service.odds, now, sighting);
        bool elephant = sighting.count >= service.aggressive;
        bit<64> level;
        core_level.read(level, (bit<32>)core);
        if ((level |-| clock) >= service.threshold) {
            COUNT_AT(core, CORE_OVERLOADED);
            bit<25> this_epoch = 1w1 ++ sighting.epoch;
            bit<25> overtook;
            top_overtook.read(overtook, sighting.entry);
            if (elephant && service.stateful == 0 &&
                (!queued || (service.safe == 0 && overtook != this_epoch))) {
                bit<12> other;
                bit<64> other_level;
                FindLeastLoaded.apply(service.members, other, other_level);
                if ((other_level |-| clock) < service.threshold) {
                    COUNT_AT(core, CORE_RELIEVED);
                    core = other;
                    level = other_level;
                    kept = true;
                    top_overtook.write(sighting.entry, queued ? this_epoch : overtook);
                }
            } else if (elephant && pinned && service.shunt == 1 && verdict < verdict_t.SHUNTED) {
                COUNT_AT(core, CORE_SHUNTED);
                verdict = verdict_t.SHUNTED;
            }
        }

        bit<64> backlog = level |-| clock;
        if (backlog != 0) {
            COUNT_AT(core, CORE_WAITED);
        }
        core_sequence.read(meta.core.sequence, (bit<32>)core);
        // No worker is sent a captured packet, so none would report it finished.
        if (meta.carried.op != OP_PACKET || service.sensor == 1) {
            meta.core.sequence = meta.core.sequence + 1;
            core_sequence.write((bit<32>)core, meta.core.sequence);
            backlog = backlog + (bit<64>)service.cost;
            KEEP_LEAST(backlog, service.most_backlog)
            core_level.write((bit<32>)core, clock + backlog);
        }
        meta.core.id = core;

        place = 1w1 ++ core ++ meta.core.sequence;
        if (pinned) {
            flow_place.write(PLACE(meta, service.sensor), place);
        } else {
            if (service.stateful == 1) {
                kept_until = now + meta.settings.open_timeout_ns;
            } else if (!kept) {
                kept_until = 0;
            } else if (elephant) {
                kept_until = now + meta.settings.other_timeout_ns;
            }
            bundle_place.write(cell, place);
            bundle_kept_until.write(cell, kept_until);
        }
        if (sighting.count != 0) {
            top_cores.write(sighting.entry, meta.carried.service ++ (bit<16>)core);
        }
    }
}

control Steer(inout metadata_t meta, in bit<1> sensors, inout verdict_t verdict) {
    service_t service = { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 };

    @name(".use_core") action use_core(bit<12> core) { meta.core = { 1, core, 0 }; }
    @name(".spread")
    action spread(bit<1> by_addresses, bit<1> stateful, bit<1> safe, bit<1> shunt, bit<1> sensor,
                  bit<16> span, bit<16> buckets, bit<32> cost, bit<64> threshold,
                  bit<64> most_backlog, bit<32> odds, bit<16> aggressive, members_t members) {
        meta.core.chosen = 1;
        service = { by_addresses, stateful, safe, shunt, sensor, span, buckets, cost, threshold,
                    most_backlog, odds, aggressive, members };
    }
    @name(".service_cores") table service_cores {
        key = {
            meta.carried.bank    : exact @name("bank");
            meta.carried.service : exact @name("service");
        }
        actions = { use_core; spread; @defaultonly NoAction; }
        size = 2 * SERVICES;
    }

    apply {
        switch (service_cores.apply().action_run) {
            use_core: {
                if (meta.flow.tracked == 1) {  // for a later policy that adds cores
                    flow_place.write(PLACE(meta, sensors), 1w1 ++ meta.core.id ++ 32w0);
                }
            }
            spread: { Spread.apply(meta, service, verdict); }
        }
    }
}
