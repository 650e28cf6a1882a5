// Protocol headers.

const bit<16> ETHER_IPV4 = 0x0800;
const bit<16> ETHER_IPV6 = 0x86DD;
const bit<16> ETHER_VLAN = 0x8100;
const bit<16> ETHER_QINQ = 0x88A8;
const bit<16> ETHER_QINQ_OLD = 0x9100;
const bit<16> ETHER_MPLS = 0x8847;
const bit<16> ETHER_MPLS_MULTICAST = 0x8848;
const bit<16> ETHER_PPPOE = 0x8864;
const bit<16> ETHER_ARP = 0x0806;
const bit<16> ETHER_SLOW_PROTOCOLS = 0x8809;  // LACP's
const bit<16> ETHER_EAPOL = 0x888E;
const bit<16> ETHER_LLDP = 0x88CC;

const bit<8> IP_HOP_BY_HOP = 0;
const bit<8> IP_ICMP = 1;
const bit<8> IP_IPV4 = 4;
const bit<8> IP_TCP = 6;
const bit<8> IP_UDP = 17;
const bit<8> IP_IPV6 = 41;
const bit<8> IP_ROUTING = 43;
const bit<8> IP_FRAGMENT = 44;
const bit<8> IP_GRE = 47;
const bit<8> IP_AUTHENTICATION = 51;
const bit<8> IP_ICMPV6 = 58;
const bit<8> IP_DESTINATION_OPTIONS = 60;
const bit<8> IP_MOBILITY = 135;
const bit<8> IP_HOST_IDENTITY = 139;
const bit<8> IP_SHIM6 = 140;
const bit<8> IP_SCTP = 132;

const bit<8> TCP_FIN = 0x01;
const bit<8> TCP_SYN = 0x02;
const bit<8> TCP_RST = 0x04;
const bit<8> TCP_ACK = 0x10;

header ethernet_t {
    bit<48> destination;
    bit<48> source;
    bit<16> ether_type;
}

header vlan_t {
    bit<4>  priority;
    bit<12> id;
    bit<16> ether_type;
}

header ipv4_t {
    bit<4>  version;
    bit<4>  words;
    bit<8>  service;
    bit<16> length;
    bit<16> id;
    bit<2>  flags;
    bit<1>  more_fragments;
    bit<13> fragment_offset;
    bit<8>  ttl;
    bit<8>  protocol;
    bit<16> checksum;
    bit<32> source;
    bit<32> destination;
}

header ipv6_t {
    bit<4>   version;
    bit<28>  class_and_label;
    bit<16>  payload_length;
    bit<8>   next_header;
    bit<8>   hop_limit;
    bit<128> source;
    bit<128> destination;
}

// The first eight bytes of any IPv6 extension header.
header ipv6_extension_t {
    bit<8>  next_header;
    bit<8>  length;
    bit<13> fragment_offset;
    bit<35> rest;
}

header ports_t {
    bit<16> source;
    bit<16> destination;
}

// TCP and UDP, after their ports.
header tcp_t {
    bit<32> sequence;
    bit<32> acknowledgement;
    bit<4>  words;
    bit<4>  reserved;
    bit<8>  flags;
    bit<48> rest;
}

header udp_t {
    bit<16> length;
    bit<16> checksum;
}
