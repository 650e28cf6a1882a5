// What the workers have been spared of a released flow since they were last told. With
// FLAG_RELEASED, it takes the place of to_host_t.history. C++ includes this file.

header spared_t {
    bit<16> sender_flags;  // of TCP. The sender is that of the enclosed packet.
    bit<16> sender_packets;
    bit<32> sender_bytes;  // of whole frames on the wire; in a tunnel, of the inner IP packets
    bit<16> receiver_flags;
    bit<16> receiver_packets;
    bit<32> receiver_bytes;
    bit<64> idle_ns;  // since the last of those packets
}
