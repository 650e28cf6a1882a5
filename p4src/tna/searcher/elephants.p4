// Finds the aggressive flows by counting each flow's packets in windows of 17 ms. The caches of
// v1model's detector compare and replace several entries at once, which no register here can.

#define ELEPHANT_PACKETS 16

control DetectElephant(inout headers_t hdr, out bit<16> packets) {
    Register<halves_t, flow_index_t>(FLOW_ENTRIES) flow_heat;  // a window, and its count
    RegisterAction<halves_t, flow_index_t, bit<16>>(flow_heat) warm = {
        void apply(inout halves_t heat, out bit<16> count) {
            if (heat.first == hdr.carried.time[23:8]) {
                heat.second = heat.second |+| 1;
            } else {
                heat.first = hdr.carried.time[23:8];
                heat.second = 1;
            }
            count = heat.second;
        }
    };

    apply { packets = warm.execute(FLOW_INDEX); }
}
