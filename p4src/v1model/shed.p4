// Spares the cores what they cannot use, with no word from them: a flow's encrypted body, and its
// bytes past a limit. Handshakes are told by the first bytes of payloads, never by port. Both ends
// must take part, so that a client cannot hide from the sensor by talking TLS to itself.

enum bit<3> cipher_t {
    PLAIN = 0,
    GREETED_BY_LOWER = 1,  // one of the two endpoints has sent a hello, a banner or an Initial
    GREETED_BY_HIGHER = 2,
    TLS_AGREED = 3,
    TLS = 4,
    SSH_AGREED = 5,
    SSH = 6,
    QUIC = 7
}

#define TLS_CHANGE_CIPHER 20
#define TLS_HANDSHAKE 22
#define TLS_APPLICATION_DATA 23
#define TLS_HEARTBEAT 24
#define TLS_CLIENT_HELLO 1
#define TLS_SERVER_HELLO 2
#define SSH_BANNER 0x5353482D  // "SSH-"
#define SSH_NEW_KEYS 21
#define QUIC_VERSION_1 0x00000001
#define QUIC_VERSION_2 0x6B3343CF
#define QUIC_DRAFTS 0xFF0000
#define QUIC_SMALLEST_INITIAL 1200

register<bit<48>>(FLOWS) flow_bytes;

// The type of the TLS record that starts with these bytes, or 0.
bit<8> tls_record(in bit<48> opening) {
    bool known = opening[47:40] >= TLS_CHANGE_CIPHER && opening[47:40] <= TLS_HEARTBEAT;
    return known && opening[39:24] >= 0x0300 && opening[39:24] <= 0x0304 ? opening[47:40] : 0;
}

bool is_tls_readable(in bit<8> record) {
    return record != 0 && record != TLS_APPLICATION_DATA;
}

// All of QUIC that can be read has one, and comes first in its datagram.
bool has_long_header(in bit<48> opening) {
    return opening[47:47] == 1;
}

cipher_t greeted_by(in bit<1> side) {
    return side == 1 ? cipher_t.GREETED_BY_HIGHER : cipher_t.GREETED_BY_LOWER;
}

control ShedTlsOrSsh(inout metadata_t meta, inout cipher_t cipher, inout bit<1> told) {
    apply {
        bit<48> opening = meta.parsed.opening;
        bit<8> record = tls_record(opening);
        bool banner = opening[47:16] == SSH_BANNER;
        bool new_keys = opening[47:24] == 0 && opening[7:0] == SSH_NEW_KEYS;
        cipher_t by_sender = greeted_by(meta.flow.side);

        if (cipher == cipher_t.PLAIN) {
            bool ssl2_hello = opening[47:47] == 1 && opening[31:16] == 0x0103;
            if ((record == TLS_HANDSHAKE && opening[7:0] == TLS_CLIENT_HELLO) || ssl2_hello ||
                banner) {
                cipher = by_sender;
            }
        } else if (cipher == cipher_t.GREETED_BY_LOWER || cipher == cipher_t.GREETED_BY_HIGHER) {
            if (cipher != by_sender && banner) {
                cipher = cipher_t.SSH_AGREED;
            } else if (cipher != by_sender && record == TLS_HANDSHAKE &&
                       opening[7:0] == TLS_SERVER_HELLO) {
                cipher = cipher_t.TLS_AGREED;
            }
        } else if (cipher == cipher_t.TLS_AGREED && record == TLS_APPLICATION_DATA) {
            cipher = cipher_t.TLS;
        } else if (cipher == cipher_t.SSH_AGREED && new_keys) {
            cipher = cipher_t.SSH;
        }

        // One more packet of each side gets through: a sensor waits for the handshake's last ACK.
        // So does what it can still read: late handshake messages, alerts and heartbeats.
        if (cipher == cipher_t.TLS && has_reason(meta.settings.sheds, SHED_TLS)) {
            meta.carried.shed = told == 1 && !is_tls_readable(record) ? (bit<8>)SHED_TLS : 0;
            told = 1;
        } else if (cipher == cipher_t.SSH && has_reason(meta.settings.sheds, SHED_SSH)) {
            meta.carried.shed = told == 1 && !new_keys ? (bit<8>)SHED_SSH : 0;
            told = 1;
        }
    }
}

control ShedQuic(inout metadata_t meta, inout cipher_t cipher) {
    apply {
        bit<32> version = meta.parsed.opening[39:8];
        cipher_t by_sender = greeted_by(meta.flow.side);
        if (!has_long_header(meta.parsed.opening)) {
            meta.carried.shed = cipher == cipher_t.QUIC ? (bit<8>)SHED_QUIC : 0;
        } else if (version == QUIC_VERSION_1 || version == QUIC_VERSION_2 ||
                   version[31:8] == QUIC_DRAFTS) {
            if (cipher != cipher_t.PLAIN && cipher != by_sender) {
                cipher = cipher_t.QUIC;
            } else if (meta.parsed.sent_length >= QUIC_SMALLEST_INITIAL) {
                cipher = by_sender;
            }
        }
    }
}

control Shed(inout metadata_t meta, in bool fresh, inout bit<3> cipher_bits, inout bit<1> told) {
    apply {
        cipher_t cipher = (cipher_t)cipher_bits;
        if (meta.inner.segment == 1) {
            ShedTlsOrSsh.apply(meta, cipher, told);
        } else if (meta.inner.protocol == IP_UDP && has_reason(meta.settings.sheds, SHED_QUIC)) {
            ShedQuic.apply(meta, cipher);
        }
        cipher_bits = (bit<3>)cipher;
        if (meta.settings.byte_limit != 0) {
            bit<48> bytes = 0;
            if (!fresh) {
                flow_bytes.read(bytes, meta.flow.index);
            }
            if (bytes >= meta.settings.byte_limit) {
                meta.carried.shed = SHED_BYTE_LIMIT;
            }
            if (meta.parsed.whole_tcp == meta.inner.segment) {  // or no receiver takes them
                bytes = bytes + (bit<48>)meta.parsed.sent_length;
            }
            flow_bytes.write(meta.flow.index, bytes);
        }
    }
}
