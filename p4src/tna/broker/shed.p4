// Spares the cores a flow's ciphertext: by the switch's own reading of the handshake, or because a
// worker has released the flow. A release holds only once the switch, too, has seen the ciphertext
// begin, so a late one cannot fall on the ports' next connection.

#define HAS(BITS) BITS &&& BITS
#define CIPHER(STATE, TOLD_BITS) STATE | TOLD_BITS &&& 0x0F | TOLD_BITS
#define ONLY_RELEASED RELEASED &&& RELEASED | WAKES | CLOSING
#define GOES_ON 0 &&& TCP_SYN | TCP_FIN | TCP_RST
#define WITH(REASON) HAS(FOR(REASON))

#define IF_RELEASED(R, STATE)                                                              \
    (CIPHER(STATE, 0), _, WITH(R), GOES_ON, ONLY_RELEASED, _, WITH(R), WITH(R)): spare(R); \
    (CIPHER(STATE, 0), _, WITH(R), _, HAS(RELEASED), _, WITH(R), _): give_released(R);     \
    (CIPHER(STATE, 0), _, _, _, HAS(RELEASED), _, WITH(R), _): give_released(0);
#define IF_READ(R, STATE, SIDE, TOLD_BITS) \
    (CIPHER(STATE, TOLD_BITS), SIDE, WITH(R), GOES_ON, 0 &&& CLOSING, WITH(R), _, _): spare(R);
// One more packet of each side gets through: a sensor waits for the handshake's last ACK.
#define TCP_CIPHER(R, STATE) \
    IF_RELEASED(R, STATE) IF_READ(R, STATE, 1, TOLD(1)) IF_READ(R, STATE, 2, TOLD(2))

control Shed(inout headers_t hdr, inout metadata_t meta) {
    @hidden action spare(bit<8> reason) {
        hdr.report.shed = reason;
        meta.flow.spared = 1;
    }
    @hidden action give_released(bit<8> reason) {
        hdr.report.shed = reason;
        hdr.report.flags = hdr.report.flags | FLAG_RELEASED;
    }
    @hidden table ciphertext {
        key = {
            meta.flow.cipher      : ternary;
            meta.flow.side        : ternary;
            meta.event.opaque     : ternary;
            meta.outer.tcp_flags  : ternary;
            meta.flow.verdict     : ternary;
            meta.service.sheds    : ternary;
            meta.service.releases : ternary;
            meta.service.spares   : ternary;
        }
        actions = { spare; give_released; NoAction; }
        const entries = {
            (_, _, _, TCP_SYN &&& TCP_SYN, _, _, _, _): NoAction();
            (_, _, _, GOES_ON, HAS(SHUNTED), _, _, _): spare(SHED_SHUNT);
            TCP_CIPHER(SHED_TLS, BOTH_GREETED | TLS_AGREED | ENCRYPTED)
            TCP_CIPHER(SHED_SSH, BOTH_GREETED | ENCRYPTED)
            (_, _, WITH(SHED_TLS), _, _, _, _, _): NoAction();  // so the rest are for UDP
            (_, _, WITH(SHED_SSH), _, _, _, _, _): NoAction();
            IF_RELEASED(SHED_QUIC, BOTH_GREETED)
            IF_READ(SHED_QUIC, BOTH_GREETED, _, 0)
        }
        const default_action = NoAction;
    }

    apply { ciphertext.apply(); }
}
