// The aggressive-flow detector: a cache of the TOP_FLOWS heaviest flows, which a flow enters only
// by outcounting one of them in a larger annex. Both replace their least frequently used entry.
//
// Counts halve once an *epoch*: every AGEING_SAMPLES samples, and every 4.3 s. A tally holds the
// epoch in which it was written, and is aged when it is read.

#define ANNEX_SETS 128
#define ANNEX_WAYS 4
#define ANNEX_SET(TAG) (TOP_FLOWS + ((bit<32>)(TAG) & (ANNEX_SETS - 1)) * ANNEX_WAYS)

// The cache and then the annex. Each is a tag (24 bits, never 0), a count (16) and an epoch (24).
register<bit<64>>(TOP_FLOWS + ANNEX_SETS * ANNEX_WAYS) tallies;
register<bit<340>>(TOP_FLOWS) top_keys;
register<bit<24>>(TOP_FLOWS) top_cores;  // service and core
register<bit<64>>(1) samples_taken;
register<bit<32>>(1) sampling_dice;

struct sighting_t {
    bit<16> count;  // 0 unless this packet was sampled and its flow is in the cache
    bit<32> entry;
    bit<24> epoch;
}

bit<24> epoch_at(in bit<64> samples, in bit<64> time_ns) {
    return (bit<24>)(samples / AGEING_SAMPLES) + time_ns[55:32];
}

bit<16> aged_count(in bit<64> tally, in bit<24> epoch) {
    bit<24> age = epoch - tally[23:0];
    return tally[39:24] >> (bit<8>)(16 - (16 |-| age));
}

// Ranks an entry by its count, behind a bit that is 0 only for the wanted tag. So the least of a
// scan is the flow's own entry if it has one, and else the entry to replace.
#define RANK(CELL)                                                                          \
    tallies.read(tally, CELL);                                                              \
    KEEP_LEAST(least, (bit<1>)(1 - (24w1 |-| (tally[63:40] ^ tag))) ++ aged_count(tally, epoch) \
                      ++ (bit<15>)(CELL))
#define RANK_IN_CACHE(N) RANK((bit<32>)N)
#define RANK_IN_SET(N) RANK(first + N)

struct found_t {
    bool    hit;
    bit<16> count;
    bit<32> cell;
}

found_t unpack_rank(in bit<32> rank) {
    return { rank[31:31] == 0, rank[30:15], (bit<32>)rank[14:0] };
}

control SearchCache(in bit<24> tag, in bit<24> epoch, out found_t found) {
    apply {
        bit<32> least = ~32w0;
        bit<64> tally;
        SIXTEEN(RANK_IN_CACHE, 0)
        found = unpack_rank(least);
    }
}

control SearchAnnex(in bit<24> tag, in bit<24> epoch, out found_t found) {
    apply {
        bit<32> first = ANNEX_SET(tag);
        bit<32> least = ~32w0;
        bit<64> tally;
        FOUR(RANK_IN_SET, 0)
        found = unpack_rank(least);
    }
}

// A packet is sampled if a throw of the dice is at most `odds`. They are a linear congruential
// generator, because every target must throw alike.
control DetectElephant(in flow_key_t key, in bit<32> odds, in bit<64> time_ns,
                       out sighting_t sighting) {
    SearchAnnex() own_set;
    SearchAnnex() victims_set;

    apply {
        sighting = { 0, 0, 0 };
        bit<32> dice;
        sampling_dice.read(dice, 0);
        dice = dice * 1664525 + 1013904223;
        sampling_dice.write(0, dice);
        if (dice <= odds) {
            bit<64> samples;
            samples_taken.read(samples, 0);
            samples_taken.write(0, samples + 1);
            bit<24> epoch = epoch_at(samples, time_ns);
            bit<24> tag;
            hash(tag, HashAlgorithm.crc32, 24w1, HASHED(key), 32w0xFFFFFF);

            found_t top;
            SearchCache.apply(tag, epoch, top);
            if (top.hit) {
                // Anyone can forge a tag, and must not get another's flow shunted by it.
                bit<340> stored;
                top_keys.read(stored, top.cell);
                if (stored == key.vlans ++ key.addresses ++ key.rest) {
                    sighting = { top.count + 1, top.cell, epoch };
                }
            } else {
                found_t own;
                own_set.apply(tag, epoch, own);
                if (!own.hit) {
                    tallies.write(own.cell, tag ++ 16w1 ++ epoch);
                } else if (own.count < top.count) {
                    tallies.write(own.cell, tag ++ (own.count + 1) ++ epoch);
                } else {
                    tallies.write(own.cell, 0);
                    bit<64> victim;
                    found_t room;
                    tallies.read(victim, top.cell);
                    victims_set.apply(victim[63:40], epoch, room);
                    if (top.count != 0) {
                        tallies.write(room.cell, victim);
                    }
                    top_keys.write(top.cell, key.vlans ++ key.addresses ++ key.rest);
                    sighting = { own.count + 1, top.cell, epoch };
                }
            }
            if (sighting.count != 0) {
                tallies.write(sighting.entry, tag ++ sighting.count ++ epoch);
            }
        }
    }
}

control DescribeTopFlow(in bit<32> asked, in bit<64> time_ns, out top_flow_t answer) {
    apply {
        bit<32> entry = asked & (TOP_FLOWS - 1);
        bit<64> samples;
        bit<64> tally;
        bit<340> key;
        bit<24> core;
        samples_taken.read(samples, 0);
        tallies.read(tally, entry);
        top_keys.read(key, entry);
        top_cores.read(core, entry);
        answer = { key[303:48], 0, key[40:40], key[39:32], key[31:0], core[23:16], core[15:0],
                   aged_count(tally, epoch_at(samples, time_ns)) };
    }
}
