// Mobius for v1model: BMv2 and the embedded switch.
//
// A packet crosses the ingress several times, and `carried.phase` says why:
//
//   ARRIVE ... -> [REMEMBER] -> PASS -> [WINDOW ... -> SEARCHED] -> PASS, or [SHARE ->] LEAVE
//
// A packet ARRIVEs once more for each tunnel that it is in. A *pass* is one policy. It ends in the
// egress, which recirculates the packet; so does a sensor's copy of a packet that workers SHARE.
// Every other arrow is a resubmit. ARRIVE, REMEMBER and WINDOW consume bytes in the parser, so they
// must end in a resubmit, which restores them.
// No protocol header is ever emitted: a packet cannot leave other than as it came.

#include <core.p4>
#include <v1model.p4>

#include "../shared/constants.p4"
#include "../shared/headers.p4"
#include "../shared/host_headers.p4"
#include "spared.p4"
#include "flow_state.p4"
#include "metadata.p4"
#include "parser.p4"
#include "settings.p4"
#include "loop.p4"
#include "payload.p4"
#include "tunnels.p4"
#include "classifier.p4"
#include "classes.p4"
#include "flow_table.p4"
#include "state.p4"
#include "lists.p4"
#include "acl.p4"
#include "acl_log.p4"
#include "shed.p4"
#include "releases.p4"
#include "segments.p4"
#include "connections.p4"
#include "flows.p4"
#include "wildcards.p4"
#include "search.p4"
#include "policy.p4"
#include "route.p4"
#include "cores.p4"
#include "elephants.p4"
#include "steer.p4"
#include "leases.p4"
#include "arrive.p4"
#include "verdict.p4"
#include "orders.p4"
#include "end_pass.p4"
#include "describe.p4"
#include "leave.p4"

control Inspect(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (meta.carried.phase == phase_t.WINDOW) {
            SearchWindow.apply(hdr.block, meta);
        } else if (meta.carried.phase == phase_t.REMEMBER) {
            RememberHistory.apply(hdr.block, meta);
        } else {
            ReadSettings.apply(meta);
            if (meta.carried.phase == phase_t.ARRIVE) {
                Arrive.apply(hdr, meta, std);
            } else {
                if (meta.carried.next[23:16] == NEXT_POLICY) {
                    RunPolicy.apply(meta);
                }
                if (meta.carried.phase != phase_t.WINDOW) {
                    EndPass.apply(hdr, meta, std);
                    return;
                }
            }
        }
        resubmit_preserving_field_list(CARRIED);
    }
}

control NoChecksums(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}

control Deparse(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr.to_host);
        packet.emit(hdr.top_flow);
        packet.emit(hdr.flow_state);
        packet.emit(hdr.from_host);
    }
}

V1Switch(Parse(), NoChecksums(), Inspect(), Leave(), NoChecksums(), Deparse()) main;
