// Mobius for Tofino, as a searcher: it runs policies and searches payloads, by sending packets
// round a loop of LOOP_PORTS ports. They are all on pipe 0, whose registers hold all state.
//
// A packet crosses the ingress several times, and `window.phase` says what each *trip* is for:
//
//   arrive -> TRACK -> [REMEMBER] -> [classes] -> PASS -> [WINDOW, VERIFY, SKIM ... -> SEARCHED]
//          -> PASS again, or its flow's entry again -> LEAVE
//
// REMEMBER, WINDOW, VERIFY and SKIM are *deep*: the parser skips to a place in the payload, and
// cannot put back what it skipped. So such a trip drops its packet and mirrors it. An ingress
// mirror copies the packet as it came in, and that whole copy makes the next trip.

#include <core.p4>
#include <tna.p4>

#include "../shared/constants.p4"
#include "../shared/headers.p4"
#include "../shared/host_headers.p4"
#include "sizes.p4"
#include "types.p4"
#include "searcher/metadata.p4"
#include "searcher/parser.p4"
#include "searcher/settings.p4"
#include "searcher/loop.p4"
#include "searcher/payload.p4"
#include "acl.p4"
#include "searcher/classifier.p4"
#include "searcher/classes.p4"
#include "route.p4"
#include "leases.p4"
#include "searcher/arrive.p4"
#include "searcher/elephants.p4"
#include "searcher/steer.p4"
#include "searcher/cores.p4"
#include "searcher/verdict.p4"
#include "searcher/shed.p4"
#include "searcher/flows.p4"
#include "searcher/segments.p4"
#include "searcher/search.p4"
#include "searcher/skim.p4"
#include "searcher/policy.p4"
#include "searcher/depart.p4"
#include "searcher/leave.p4"

@pa_auto_init_metadata
control Inspect(inout headers_t hdr, inout metadata_t meta,
                in ingress_intrinsic_metadata_t arrival,
                in ingress_intrinsic_metadata_from_parser_t parsing,
                inout ingress_intrinsic_metadata_for_deparser_t deparsing,
                inout ingress_intrinsic_metadata_for_tm_t queueing) {
    Counter<bit<64>, bit<8>>(COUNTER_CELLS, CounterType_t.PACKETS_AND_BYTES) events;

    @hidden action go_round() { queueing.ucast_egress_port = arrival.ingress_port; }
    @hidden action go_again(MirrorId_t session) {
        deparsing.drop_ctl = 1;
        deparsing.mirror_type = MIRROR_AGAIN;
        meta.session = session;
        hdr.window.way = WAY_AGAIN;
    }
#define SESSION_OF(N) 4 * (N): go_again(LOOP_SESSIONS + 4 * (N));
#define TWO_SESSIONS(N) SESSION_OF(2 * N) SESSION_OF(2 * N + 1)
    @hidden table loop_sessions {
        key = { arrival.ingress_port : exact; }
        actions = { go_again; }
        const entries = { SESSION_OF(1) SEVEN(TWO_SESSIONS) }
        const default_action = go_again(LOOP_SESSIONS + RECIRCULATION_PORT);
    }
    @hidden action stop_short() {
        hdr.window.uncertain = UNCERTAIN_TRUNCATED;
        hdr.window.left = 0;
    }

    apply {
        if (hdr.window.isValid() && hdr.window.phase >= PHASE_REMEMBER) {
            loop_sessions.apply();
            if (parsing.parser_err != 0) {
                stop_short();
            } else if (hdr.window.phase == PHASE_WINDOW) {
                SearchWindow.apply(hdr);
            } else if (hdr.window.phase == PHASE_VERIFY) {
                Verify.apply(hdr);
            } else if (hdr.window.phase == PHASE_SKIM) {
                Skim.apply(hdr);
            } else {
                FollowSegment.apply(hdr);
            }
        } else {
            go_round();
            if (!hdr.window.isValid()) {
                Arrive.apply(hdr, meta, arrival, parsing, queueing);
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
                hdr.window.skims, hdr.window.congested, hdr.window.uncertain,
                hdr.window.history_length
            });
        }
        if (deparsing.mirror_type == MIRROR_COPY) {
            copy.emit<copy_t>(meta.session, { meta.copy_way });
        }
        packet.emit(hdr.window);
        packet.emit(hdr.carried);
        packet.emit(hdr.report);
        EMIT_FRAME_HEADERS
    }
}

Pipeline(Parse(), Inspect(), Deparse(), ParseLeaving(), Leave(), DeparseLeaving()) pipe;
Switch(pipe) main;
