// The flow table. A symmetric hash chooses a bucket of FLOW_WAYS slots, and a slot names an entry.
// An entry has the whole key, so a flow that collides never inherits another's state.
//
// A slot is given the next entry when it is first used, and keeps it. So the entries in use lie
// side by side, and a target that maps its memory lazily needs little of it for few flows.

#define FLOWS (FLOW_BUCKETS * FLOW_WAYS)

struct flow_key_t {
    bit<256> addresses;  // the lower endpoint's first
    bit<48>  rest;
    bit<36>  vlans;
}

// The VLANs take bits that IPv4 leaves zero, so hashing them costs no more bytes.
#define HASHED(key) { (key).addresses ^ (bit<256>)(key).vlans, (key).rest }

// The fields of a flow's status. It stays packed, since most packets change none of them.
typedef bit<17> flow_status_t;
#define REUSED 16:16   // a SYN has put this connection in the place of a live one
#define WAKES 15:15    // its worker waits for the next packet; see releases.p4
#define RELEASE 14:12  // a SHED_ reason, or 0
#define CIPHER 11:9
#define HANDSHAKE 8:7
#define CLIENT_SIDE 6:6
#define SAW_SYN 5:5
#define SAW_SYN_ACK 4:4
#define HAD_DATA 3:2    // a bit for each side
#define EARLY_DATA 1:1  // a SYN had data, and its server may have yet to answer it
#define CLOSED 0:0

// And of each side's.
typedef bit<30> side_t;
#define STREAM 29:11  // see segments.p4
#define HAS_STREAM 10:10
#define SEEN 9:9
#define FINISHED 8:8
#define TOLD 7:7
#define AWAITS_ANSWER 6:6  // to a SYN that came after an earlier connection's data or drop
#define WHOLE 5:5          // the history is full, or goes back to the stream's first byte
#define HISTORY_LENGTH 4:0

// And of the ACL's connection, which is 0 if there is none; see state.p4.
typedef bit<64> connection_t;
#define EXPIRY 63:16  // the top bits of a time
#define PROGRESS 15:0
#define LINGERS 8:8
#define CROSSED 7:7  // both ends have sent a SYN
#define ENDED 6:5    // by a FIN; a bit for each side
#define RESET 4:4
#define ASSURED 3:3  // its opener has gone on after a reply
#define OPEN 2:2
#define REPLIED 1:1
#define OPENER 0:0   // its side

// And of a slot, which is 0 until it is used.
#define TAG 31:21  // a 1, and more of the hash
#define ENTRY 20:0

// A register whose name starts with flow_ or side_ grows with the table; see runtime/pipeline.py.
register<bit<32>>(FLOWS) flow_slots;
register<bit<256>>(FLOWS) flow_addresses;
register<bit<84>>(FLOWS) flow_rest;
register<bit<64>>(FLOWS) flow_expiry;
register<flow_status_t>(FLOWS) flow_status;
register<bit<2>>(FLOWS) flow_verdict;
register<connection_t>(FLOWS) flow_connection;
register<bit<45>>(2 * FLOWS) flow_place;  // among workers, then among sensors; see steer.p4
register<side_t>(2 * FLOWS) side_status;
register<bit<32>>(2 * FLOWS) side_next;
register<bit<32>>(1) entries_used;

#define SIDE(flow) ((flow).index << 1 | (bit<32>)(flow).side)
#define OTHER_SIDE(flow) (SIDE(flow) ^ 1)
#define PLACE(meta, sensors) \
    ((meta).flow.index + (bit<32>)(sensors) * (meta).sizes.buckets * FLOW_WAYS)

struct entry_t {
    bool    found;
    bit<32> index;
    bit<32> first_slot;  // of its bucket
    bit<11> tag;
}

bit<64> expiry_of(in connection_t connection) {
    return connection[EXPIRY] ++ 16w0;
}

connection_t expiring_at(in bit<64> time_ns) {
    return time_ns[EXPIRY] ++ 16w0;
}

bool is_closed(in connection_t connection) {
    return connection[RESET] == 1 || connection[ENDED] == 3;
}

bit<1> sender_side(in tuple_t headers) {
    return (bit<1>)(headers.source > headers.destination ||
                    (headers.source == headers.destination &&
                     headers.source_port > headers.destination_port));
}

flow_key_t symmetric_key(in tuple_t headers, in bit<1> side, in bit<36> vlans, in bit<2> depth) {
    bit<16> kind = 4w0 ++ depth ++ 1w1 ++ headers.ipv6 ++ headers.protocol;
    if (side == 1) {
        return { headers.destination ++ headers.source,
                 kind ++ headers.destination_port ++ headers.source_port, vlans };
    }
    return { headers.source ++ headers.destination,
             kind ++ headers.source_port ++ headers.destination_port, vlans };
}

#define KEY_OF(meta) \
    symmetric_key((meta).inner, (meta).flow.side, (meta).flow.vlans, (meta).layer.depth)

control OwnsEntry(in flow_key_t key, in bit<32> index, out bool owns) {
    apply {
        bit<256> addresses;
        bit<84> rest;
        flow_addresses.read(addresses, index);
        flow_rest.read(rest, index);
        owns = rest == key.vlans ++ key.rest && addresses == key.addresses;
    }
}

#define TRY_SLOT(WAY)                                       \
    flow_slots.read(slot, entry.first_slot + WAY);          \
    if (!entry.found && slot[TAG] == entry.tag) {           \
        entry.index = (bit<32>)slot[ENTRY];                 \
        OwnsEntry.apply(key, entry.index, entry.found);     \
    }

// Changes nothing. The entry that it finds may have timed out.
control FindEntry(in flow_key_t key, in sizes_t sizes, out entry_t entry) {
    apply {
        bit<32> sum;
        bit<32> slot;
        hash(sum, HashAlgorithm.crc32, 32w0, HASHED(key), 32w0x20000000);
        entry = { false, 0, (sum & (sizes.buckets - 1)) * FLOW_WAYS, 1w1 ++ sum[28:19] };
        TRY_SLOT(0) TRY_SLOT(1) TRY_SLOT(2) TRY_SLOT(3)
    }
}

// A new flow takes the slot of the lowest rank: one whose flow is over, else an unused one, else
// that of the oldest unfinished handshake. So a SYN flood pushes out only its own kind.
#define RANK_FREE 0
#define RANK_UNUSED 1
#define RANK_LINGERING 2
#define RANK_HELD 0xFFFFFFFFFFFFFFFF

control RankSlot(in bit<32> slot, in bit<64> time_ns, out bit<64> rank) {
    apply {
        rank = RANK_UNUSED;
        if (slot != 0) {
            flow_status_t status;
            bit<2> verdict;
            flow_expiry.read(rank, (bit<32>)slot[ENTRY]);
            flow_status.read(status, (bit<32>)slot[ENTRY]);
            flow_verdict.read(verdict, (bit<32>)slot[ENTRY]);
            // A dropped flow outlives its FIN or RST, which could be forged, and a released one
            // has counts to hand over.
            bool outlives = (verdict_t)verdict == verdict_t.DROPPED || status[RELEASE] != 0;
            bool unfinished = status[HANDSHAKE] == HANDSHAKE_SYN ||
                              status[HANDSHAKE] == HANDSHAKE_SYN_ACK;
            if (rank <= time_ns || (status[CLOSED] == 1 && !outlives)) {
                rank = RANK_FREE;
            } else if (outlives || !unfinished || (verdict_t)verdict == verdict_t.SHUNTED) {
                rank = RANK_HELD;
            }

            connection_t connection;
            flow_connection.read(connection, (bit<32>)slot[ENTRY]);
            bit<64> claim = expiry_of(connection);
            if (claim <= time_ns || is_closed(connection)) {
                claim = (bit<64>)connection[LINGERS] * RANK_LINGERING;
            } else if (connection[ASSURED] == 1) {
                claim = RANK_HELD;
            }
            rank = claim > rank ? claim : rank;
        }
    }
}

#define WEIGH_SLOT(WAY)                             \
    flow_slots.read(slot, entry.first_slot + WAY);  \
    RankSlot.apply(slot, time_ns, rank);            \
    if (rank < least) {                             \
        least = rank;                               \
        chosen = entry.first_slot + WAY;            \
    }

// Gives a key that was not found an empty entry, which counts as timed out, if its bucket has room.
control ClaimEntry(in flow_key_t key, in bit<64> time_ns, inout entry_t entry) {
    apply {
        bit<32> slot;
        bit<32> chosen = 0;
        bit<64> rank;
        bit<64> least = RANK_HELD;
        WEIGH_SLOT(0) WEIGH_SLOT(1) WEIGH_SLOT(2) WEIGH_SLOT(3)
        entry.found = least != RANK_HELD;
        if (entry.found) {
            flow_slots.read(slot, chosen);
            entry.index = (bit<32>)slot[ENTRY];
            if (slot == 0) {
                entries_used.read(entry.index, 0);
                entries_used.write(0, entry.index + 1);
            }
            flow_slots.write(chosen, entry.tag ++ (bit<21>)entry.index);
            flow_addresses.write(entry.index, key.addresses);
            flow_rest.write(entry.index, key.vlans ++ key.rest);
            flow_expiry.write(entry.index, 0);
            flow_status.write(entry.index, 0);
            connection_t evicted;
            flow_connection.read(evicted, entry.index);
            if (evicted != 0) {
                flow_connection.write(entry.index, 0);
                if (time_ns < expiry_of(evicted) && !is_closed(evicted)) {
                    events.count(EVENT_STATELESS);
                }
            }
        }
    }
}

// The entry may have gone to another flow while this packet was in the loop. Only a new connection
// ends a drop.
control StoreVerdict(in metadata_t meta, in verdict_t verdict) {
    apply {
        bool owns;
        bit<2> stored;
        OwnsEntry.apply(KEY_OF(meta), meta.flow.index, owns);
        flow_verdict.read(stored, meta.flow.index);
        if (owns && (verdict_t)stored != verdict_t.DROPPED) {
            flow_verdict.write(meta.flow.index, (bit<2>)verdict);
        }
    }
}
