// Mobius for Tofino, as a broker: it classifies, sheds and steers a packet in one trip, on the pipe
// that it came in by. It searches nothing; searcher.p4 does.
//
// Tofino 1 cannot come back to a branch in a later stage, so no `if` here spans two stages.

#include <core.p4>
#include <tna.p4>

#include "../shared/constants.p4"
#include "../shared/headers.p4"
#include "../shared/host_headers.p4"
#include "sizes.p4"
#include "types.p4"
#include "broker/metadata.p4"
#include "broker/parser.p4"
#include "leases.p4"
#include "broker/arrive.p4"
#include "broker/lists.p4"
#include "acl.p4"
#include "broker/classifier.p4"
#include "route.p4"
#include "broker/events.p4"
#include "broker/flows.p4"
#include "broker/shed.p4"
#include "broker/steer.p4"
#include "broker/verdict.p4"
#include "broker/leave.p4"

@pa_auto_init_metadata
control Inspect(inout headers_t hdr, inout metadata_t meta, in arrival_t arrival,
                in parsing_t parsing, inout deparsing_t deparsing, inout queueing_t queueing) {
    apply {
        Arrive.apply(hdr, meta, arrival, parsing);
        FindKey.apply(hdr, meta);
        FindLists.apply(meta);
        FindEvents.apply(hdr, meta);
        Route.apply(hdr, meta);
        FindEntry.apply(meta);
        Classify.apply(hdr, meta);
        FollowFlow.apply(meta);
        Steer.apply(hdr, meta);
        Shed.apply(hdr, meta);
        Decide.apply(hdr, meta, deparsing, queueing);
    }
}

control Deparse(packet_out packet, inout headers_t hdr, in metadata_t meta,
                in deparsing_t deparsing) {
    Mirror() copy;

    apply {
        if (deparsing.mirror_type == MIRROR_COPY) {
            copy.emit<report_t>(meta.core.session, {
                meta.core.way, hdr.report.flags, hdr.report.ingress_port, hdr.report.plugin,
                hdr.report.policy, hdr.report.uncertain, hdr.report.dropped, hdr.report.handshake,
                hdr.report.passes, hdr.report.ether_type, hdr.report.out_port, hdr.report.rule,
                hdr.report.core, hdr.report.service, hdr.report.shed, hdr.report.core_sequence
            });
        }
        packet.emit(hdr.report);
        EMIT_FRAME_HEADERS
        packet.emit(hdr.tcp_options);
    }
}

Pipeline(Parse(), Inspect(), Deparse(), ParseLeaving(), Leave(), DeparseLeaving()) pipe;
Switch(pipe) main;
