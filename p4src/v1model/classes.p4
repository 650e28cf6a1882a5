// Signatures are all-match. The controller sorts them into classes by their headers, one bit each.
// Each table gives the classes that one field allows; a packet is in those that all of them allow.

#define CLASS_TABLE(NAME, KEYS, SIZE)                                                \
    table NAME {                                                                     \
        key = { meta.carried.bank : exact @name("bank"); KEYS }                      \
        actions = { allow; }                                                         \
        const default_action = allow(0);                                             \
        size = SIZE;                                                                 \
    }
#define ADDRESS_KEY(FIELD) meta.inner.ipv6 : exact @name("ipv6"); FIELD : lpm @name("value");

control FindClasses(inout metadata_t meta, in bool headers_only) {
    bit<9> kind;  // a segment's flags plus 256, or any other packet's protocol
    bit<3> flow_state;

    @name(".allow") action allow(classes_t classes) {
        meta.carried.classes = meta.carried.classes & classes;
    }
    CLASS_TABLE(header_classes, , 2)  // of the signatures that need no payload
    CLASS_TABLE(kind_classes, kind : exact @name("value");, 1024)
    CLASS_TABLE(flow_state_classes, flow_state : exact @name("value");, 16)
    CLASS_TABLE(source_classes, ADDRESS_KEY(meta.inner.source), ADDRESS_CLASS_SIZE)
    CLASS_TABLE(destination_classes, ADDRESS_KEY(meta.inner.destination), ADDRESS_CLASS_SIZE)
    CLASS_TABLE(source_port_classes, meta.inner.source_port : range @name("value");,
                RANGE_CLASS_SIZE)
    CLASS_TABLE(destination_port_classes, meta.inner.destination_port : range @name("value");,
                RANGE_CLASS_SIZE)
    CLASS_TABLE(length_classes, meta.parsed.sent_length : range @name("value");, RANGE_CLASS_SIZE)

    apply {
        kind = (bit<9>)meta.inner.protocol;
        flow_state = FLOW_STATE_UNKNOWN;
        if (meta.parsed.whole_tcp == 1) {
            kind = 1w1 ++ meta.inner.tcp_flags;
            // One end alone can forge half a handshake, so that must not narrow the search.
            if (meta.flow.handshake == HANDSHAKE_DONE && meta.parsed.whole_handshake == 1) {
                flow_state = FLOW_STATE_OPEN_TO_CLIENT | (bit<3>)meta.flow.to_server;
            } else if (meta.flow.handshake == HANDSHAKE_SYN || meta.parsed.whole_handshake == 1) {
                flow_state = FLOW_STATE_OPENING_TO_CLIENT | (bit<3>)meta.flow.to_server;
            }
        }

        meta.carried.classes = ~(classes_t)0;
        if (headers_only) {
            header_classes.apply();
            if (meta.carried.classes == 0) {
                return;
            }
        }
        kind_classes.apply();
        flow_state_classes.apply();
        source_classes.apply();
        destination_classes.apply();
        if (meta.inner.has_ports == 1) {
            source_port_classes.apply();
            destination_port_classes.apply();
            length_classes.apply();
        }
    }
}
