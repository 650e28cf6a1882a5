// Signatures are all-match. The controller sorts them into classes by their headers, one bit each.
// Each table gives the classes that one field allows; a packet is in those that all of them allow.

#define CLASS_TABLE(NAME, KEYS, SIZE)               \
    table NAME {                                    \
        key = { BANK_KEY KEYS }                     \
        actions = { allow; }                        \
        const default_action = allow(EVERY_PACKET); \
        size = SIZE;                                \
    }
#define HOST_TABLE(NAME, FIELD)                           \
    table NAME {                                          \
        key = { BANK_KEY FIELD : exact @name("value"); }  \
        actions = { allow; @defaultonly NoAction; }       \
        const default_action = NoAction;                  \
        size = IPV4_HOST_ROWS;                            \
    }
#define BY_PREFIX(FIELD) FIELD : lpm @name("value");

control FindClasses(inout headers_t hdr, inout metadata_t meta) {
    action start_with(classes_t classes) { hdr.carried.classes = classes; }
    table kind_classes {
        key = {
            BANK_KEY
            hdr.carried.protocol : exact @name("protocol");
            meta.outer.tcp_flags : exact @name("tcp_flags");
        }
        actions = { start_with; @defaultonly NoAction; }
        const default_action = NoAction;
        size = 2048;
    }

    action allow(classes_t classes) { hdr.carried.classes = hdr.carried.classes & classes; }
    CLASS_TABLE(flow_state_classes, hdr.carried.flow_state : exact @name("value");, 16)
    // Address lists are mostly single hosts, which need no TCAM.
    HOST_TABLE(ipv4_source_hosts, meta.outer.source[127:96])
    HOST_TABLE(ipv4_destination_hosts, meta.outer.destination[127:96])
    CLASS_TABLE(ipv4_source_classes, BY_PREFIX(meta.outer.source[127:96]), IPV4_CLASS_ROWS)
    CLASS_TABLE(ipv4_destination_classes, BY_PREFIX(meta.outer.destination[127:96]),
                IPV4_CLASS_ROWS)
    CLASS_TABLE(ipv6_source_classes, BY_PREFIX(meta.outer.source), IPV6_CLASS_ROWS)
    CLASS_TABLE(ipv6_destination_classes, BY_PREFIX(meta.outer.destination), IPV6_CLASS_ROWS)
    CLASS_TABLE(source_port_classes, BY_PREFIX(meta.outer.source_port), PORT_CLASS_ROWS)
    CLASS_TABLE(destination_port_classes, BY_PREFIX(meta.outer.destination_port), PORT_CLASS_ROWS)
    CLASS_TABLE(length_classes, BY_PREFIX(hdr.carried.sent_length), LENGTH_CLASS_ROWS)

    apply {
        hdr.carried.unclassed = 0;
        if (hdr.carried.whole == 1) {
            kind_classes.apply();
            if (meta.outer.version == 4) {
                if (ipv4_source_hosts.apply().miss) {
                    ipv4_source_classes.apply();
                }
                if (ipv4_destination_hosts.apply().miss) {
                    ipv4_destination_classes.apply();
                }
            } else {
                ipv6_source_classes.apply();
                ipv6_destination_classes.apply();
            }
            flow_state_classes.apply();
            if (hdr.ports.isValid()) {
                source_port_classes.apply();
                destination_port_classes.apply();
                length_classes.apply();
            }
        }
    }
}
