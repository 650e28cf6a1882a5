// A load balancer with an action selector, an action profile, meters, an idle timeout, a value
// set, header unions, varbits and assertions. Frames come and go through the CPU port.
#include <core.p4>
#include <v1model.p4>

#define CPU_PORT 510

header request_t { bit<8> op; bit<8> service; bit<16> flow; bit<4> class; bit<12> kind; }
header reply_t { bit<8> server; bit<8> ran; bit<8> colour; bit<8> tagged; int<16> total; }
header short_t { bit<8> kind; bit<8> value; }
header long_t { bit<8> kind; bit<24> value; }
header options_t { varbit<96> options; }
header_union tag_t { short_t short_; long_t long_; }

struct headers_t {
    reply_t reply; request_t request; tag_t outer; tag_t[3] tags; options_t first; options_t second;
}
struct metadata_t {}
struct tagged_t { @match(ternary) bit<4> class; bit<12> kind; }

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t std) {
    value_set<tagged_t>(2) untagged;

    state start {
        packet.extract(hdr.request);
        transition select(hdr.request.class, hdr.request.kind) { untagged: accept; default: tag; }
    }
    state tag {
        transition select(packet.lookahead<bit<8>>()) { 1: short_; 2: long_; 3: options; default: accept; }
    }
    state options {
        packet.extract(hdr.first, (bit<32>)hdr.request.service * 8);
        packet.extract(hdr.second, (bit<32>)hdr.request.flow * 8);
        transition accept;
    }
    state short_ {
        packet.extract(hdr.tags.next.short_);
        transition tag;
    }
    state long_ {
        packet.extract(hdr.tags.next.long_);
        transition tag;
    }
}

control Balance(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action_selector(HashAlgorithm.crc16, 8, 16) pools;
    action_profile(2) gateways;
    meter(4, MeterType.bytes) classes;
    direct_meter<bit<8>>(MeterType.packets) rates;
    direct_counter(CounterType.packets_and_bytes) seen;
    register<int<12>>(1) totals;

    action serve(bit<8> server) { hdr.reply.server = server; }
    action refuse() { hdr.reply.server = 0xFF; }
    table services {
        key = { hdr.request.service : exact; hdr.request.flow : selector; }
        actions = { serve; refuse; }
        implementation = pools;
    }
    table inward {
        key = { hdr.request.service : lpm; }
        actions = { serve; refuse; }
        implementation = gateways;
    }
    table outward {
        key = { hdr.request.flow : ternary; }
        actions = { serve; refuse; }
        implementation = gateways;
    }

    action police() { rates.read(hdr.reply.colour); }
    table flows {
        key = { hdr.request.flow : exact; }
        actions = { police; }
        default_action = police;
        meters = rates;
        counters = seen;
        support_timeout = true;
    }

    apply {
        std.egress_spec = CPU_PORT;
        hdr.reply = { 0, 0, 9, 0, 0 };
        switch (hdr.request.op) {
            0: {
                switch (services.apply().action_run) {
                    serve: { hdr.reply.ran = 1; }
                    refuse: { hdr.reply.ran = 2; }
                }
            }
            1: { if (inward.apply().miss) { outward.apply(); } }
            2: { flows.apply(); }
            3: { classes.execute_meter((bit<32>)hdr.request.service, hdr.reply.colour); }
            4: { hdr.outer = hdr.tags[1]; }
            5: { hdr.tags[0].long_ = { 2, 7 }; }
            6: { hdr.tags.push_front(1); hdr.tags[0].short_ = { 1, 1 }; }
            7: { hdr.tags.pop_front(1); }
            8: { hdr.tags[1].short_ = { 1, 8 }; hdr.tags[0].long_.setInvalid(); }
            9: {
                int<12> total;
                totals.read(total, 0);
                total = total - (int<12>)(bit<12>)hdr.request.service;
                totals.write(0, total);
                hdr.reply.total = (int<16>)total;
                log_msg("flow {} brings the total to {}", { hdr.request.flow, total });
            }
            10: {
                varbit<96> options = hdr.first.options;
                if (options == hdr.second.options) { hdr.reply.ran = 1; }
                hdr.first.options = hdr.second.options;
                hdr.second.options = options;
            }
            11: { clone(CloneType.I2E, 1); }
            12: {
                assert(hdr.request.service != 1);
                assume(hdr.request.service != 2);
            }
        }
        if (hdr.outer.isValid()) { hdr.reply.tagged = 1; }
    }
}

control Unchecked(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Leave(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) { apply {} }
control Deparse(packet_out packet, in headers_t hdr) { apply { packet.emit(hdr); } }

V1Switch(Parse(), Unchecked(), Balance(), Leave(), Unchecked(), Deparse()) main;
