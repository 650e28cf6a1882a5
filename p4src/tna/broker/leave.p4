// The egress: takes the report off a packet, or makes to_host_t of it.

struct leaving_t {
    report_head_t head;
    stamp_t       stamp;
    wire_length_t wire_length;
    report_tail_t tail;
    history_t     history;
}

parser ParseLeaving(packet_in packet, out leaving_t hdr, out nothing_t meta,
                    out egress_intrinsic_metadata_t departure) {
    state start {
        packet.extract(departure);
        transition select(packet.lookahead<bit<8>>()) {
            OP_BARE: bare;
            OP_PACKET: report;
            default: answer;
        }
    }

    state bare {
        packet.advance(report_t.minSizeInBits());
        transition accept;
    }

    state report {
        packet.extract(hdr.head);
        packet.extract(hdr.tail);
        transition accept;
    }

    state answer {
        packet.extract(hdr.head);
        packet.extract(hdr.tail);
        packet.advance(64);
        packet.extract(hdr.wire_length);
        packet.advance(32);
        packet.extract(hdr.stamp);
        transition accept;
    }
}

control Leave(inout leaving_t hdr, inout nothing_t meta, in egress_intrinsic_metadata_t departure,
              in egress_intrinsic_metadata_from_parser_t parsing,
              inout egress_intrinsic_metadata_for_deparser_t deparsing,
              inout egress_intrinsic_metadata_for_output_port_t output) {
    @hidden action add_no_history() { hdr.history = { 0, 0, 0, 0 }; }
    @hidden action add_no_stamp() {
        hdr.stamp = { 0 };
        hdr.wire_length = { 0 };
    }

    apply {
        if (hdr.head.isValid()) {
            add_no_history();
            if (!hdr.stamp.isValid()) {
                add_no_stamp();
            }
        }
    }
}

control DeparseLeaving(packet_out packet, inout leaving_t hdr, in nothing_t meta,
                       in egress_intrinsic_metadata_for_deparser_t deparsing) {
    apply { packet.emit(hdr); }
}
