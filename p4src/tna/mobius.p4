// Mobius for Tofino.
//
// A packet crosses the ingress several times, and `window.phase` says what each *trip* is for:
//
//   arrive -> TRACK -> [REMEMBER] -> [classes] -> PASS -> [WINDOW, VERIFY ... -> SEARCHED]
//          -> PASS again, or its flow's entry again -> LEAVE
//
// REMEMBER, WINDOW and VERIFY are *deep*: the parser skips to a place in the payload, and cannot
// put back what it skipped. So such a trip drops its packet and mirrors it. An ingress mirror
// copies the packet as it came in, and that whole copy makes the next trip.

#include <core.p4>
#include <tna.p4>

#include "../shared/constants.p4"
#include "../shared/headers.p4"
#include "../shared/host_headers.p4"
#include "sizes.p4"
#include "metadata.p4"
#include "parser.p4"
#include "settings.p4"
#include "loop.p4"
#include "payload.p4"
#include "classifier.p4"
#include "classes.p4"
#include "route.p4"
#include "arrive.p4"
#include "elephants.p4"
#include "steer.p4"
#include "cores.p4"
#include "verdict.p4"
#include "shed.p4"
#include "flows.p4"
#include "segments.p4"
#include "search.p4"
#include "policy.p4"
#include "depart.p4"
#include "leave.p4"

@pa_auto_init_metadata
control Inspect(inout headers_t hdr, inout metadata_t meta,
                in ingress_intrinsic_metadata_t arrival,
                in ingress_intrinsic_metadata_from_parser_t parsing,
                inout ingress_intrinsic_metadata_for_deparser_t deparsing,
                inout ingress_intrinsic_metadata_for_tm_t queueing) {
    Counter<bit<64>, bit<8>>(COUNTER_CELLS, CounterType_t.PACKETS_AND_BYTES) events;

    @hidden action go_round() { queueing.ucast_egress_port = RECIRCULATION_PORT; }
    @hidden action go_again() {
        deparsing.drop_ctl = 1;
        deparsing.mirror_type = MIRROR_AGAIN;
        meta.session = LOOP_SESSION;
        hdr.window.way = WAY_AGAIN;
    }
    @hidden action stop_short() {
        hdr.window.uncertain = UNCERTAIN_TRUNCATED;
        hdr.window.left = 0;
    }

    apply {
        if (hdr.window.isValid() && hdr.window.phase >= PHASE_REMEMBER) {
            go_again();
            if (parsing.parser_err != 0) {
                stop_short();
            } else if (hdr.window.phase == PHASE_WINDOW) {
                SearchWindow.apply(hdr);
            } else if (hdr.window.phase == PHASE_VERIFY) {
                Verify.apply(hdr);
            } else {
                FollowSegment.apply(hdr);
            }
        } else {
            go_round();
            if (!hdr.window.isValid()) {
                Arrive.apply(hdr, meta, arrival, parsing);
            } else if (hdr.window.phase == PHASE_LEAVE) {
                EndLoop.apply(hdr, meta);
            } else if (hdr.window.phase == PHASE_TRACK || hdr.carried.next_kind != NEXT_POLICY) {
                VisitFlow.apply(hdr, meta);
            } else if (hdr.carried.unclassed == 1) {
                FindClasses.apply(hdr, meta);
            } else {
                RunPolicy.apply(hdr, meta);
            }
            if (meta.event != 0) {
                events.count(meta.event);
            }
            if (meta.way_out.leaves == 1) {
                Depart.apply(hdr, meta, deparsing, queueing);
            }
        }
    }
}

control Deparse(packet_out packet, inout headers_t hdr, in metadata_t meta,
                in ingress_intrinsic_metadata_for_deparser_t deparsing) {
    Mirror() again;
    Mirror() copy;

    apply {
        if (deparsing.mirror_type == MIRROR_AGAIN) {
            again.emit<window_t>(meta.session, {
                hdr.window.way, hdr.window.phase, hdr.window.aim, hdr.window.older,
                hdr.window.newer, hdr.window.start, hdr.window.done, hdr.window.left,
                hdr.window.end, hdr.window.candidates0, hdr.window.candidates1,
                hdr.window.candidates2, hdr.window.candidates3, hdr.window.matched,
                hdr.window.congested, hdr.window.uncertain, hdr.window.history_length
            });
        }
        if (deparsing.mirror_type == MIRROR_COPY) {
            copy.emit<copy_t>(meta.session, { meta.copy_way });
        }
        packet.emit(hdr.window);
        packet.emit(hdr.carried);
        packet.emit(hdr.report);
        packet.emit(hdr.from_host);
        packet.emit(hdr.ethernet);
        packet.emit(hdr.outer_vlan);
        packet.emit(hdr.inner_vlan);
        packet.emit(hdr.ipv4);
        packet.emit(hdr.ipv4_options);
        packet.emit(hdr.ipv6);
        packet.emit(hdr.extension);
        packet.emit(hdr.ports);
        packet.emit(hdr.tcp);
        packet.emit(hdr.udp);
    }
}

Pipeline(Parse(), Inspect(), Deparse(), ParseLeaving(), Leave(), DeparseLeaving()) pipe;
Switch(pipe) main;
