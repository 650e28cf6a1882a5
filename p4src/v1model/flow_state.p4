// Follows to_host_t in the answer to OP_FLOW_STATE, if the flow has an entry. What is of one
// direction is of the one that the enclosed packet has.

header flow_state_t {
    bit<64>  expires_in_ns;
    bit<8>   handshake;
    bit<8>   is_client;
    bit<8>   is_closed;
    bit<8>   verdict;      // a verdict_t
    bit<8>   release;      // a SHED_ reason, or 0
    bit<16>  worker_core;  // NO_CORE for none
    bit<16>  sensor_core;
    bit<8>   has_finished;
    bit<8>   is_followed;  // or else the next five mean nothing
    bit<32>  next;
    bit<32>  hole_start;
    bit<32>  hole_end;
    bit<8>   history_length;
    bit<248> history;
    bit<16>  spared_packets;
    bit<32>  spared_bytes;
}
