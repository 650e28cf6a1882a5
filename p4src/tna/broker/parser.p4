// Reads the outer headers, and looks at the payload's first bytes. If the frame ends before those,
// they stay 0.

parser Parse(packet_in packet, out headers_t hdr, out metadata_t meta,
             out ingress_intrinsic_metadata_t arrival) {
    state start {
        packet.extract(arrival);
        packet.advance(PORT_METADATA_SIZE);
        transition frame;
    }

#define AFTER_TCP by_options
#define AFTER_UDP opening
#include "../frames.p4"

    state by_options {
        transition select(hdr.tcp.words) {
            5: opening;
            default: tcp_options;
        }
    }

    state tcp_options {
        packet.extract(hdr.tcp_options, ((bit<32>)hdr.tcp.words - 5) * 32);
        transition opening;
    }

    state opening {
        meta.opening.first = packet.lookahead<bit<8>>();
        meta.opening.middle = packet.lookahead<bit<40>>()[31:0];
        meta.opening.sixth = packet.lookahead<bit<48>>()[7:0];
        transition accept;
    }
}
