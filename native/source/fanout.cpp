#include "source/fanout.hpp"

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <vector>

#include "common/error.hpp"

namespace mobius {
namespace {

// The kernel's own hash takes in the ports, which would part a flow from its fragments. This is
// classic BPF, which keeps in X the offset of the next header. Its result counts modulo the rings.
class AddressHash {
 public:
  explicit AddressHash(const TunnelPorts* ports) {
    Label other;
    add(BPF_LDX | BPF_IMM, 0);
    for (const Cell cell : {kSum, kIpStart, kIpVersion, kSaved}) add(BPF_STX, cell);
    add(BPF_LD | BPF_H | BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL);
    for (int tunnels = ports ? kMostTunnels : 0; tunnels >= 0; --tunnels) {
      skip_links();
      skip_ip();
      if (tunnels) skip_tunnel(*ports);
    }
    place(done_);
    add(BPF_LD | BPF_MEM, kIpVersion);
    jump_unless(BPF_JEQ, 4, other);
    hash_words(12, 2);
    place(other);
    jump_unless(BPF_JEQ, 6, other);
    hash_words(8, 8);
    place(other);
    add(BPF_RET, 0);
  }

  sock_fprog program() { return {uint16_t(code_.size()), code_.data()}; }

 private:
  static constexpr int kMostTags = 4, kMostLabels = 4, kMostTunnels = 2;
  enum Cell { kSum, kIpStart, kIpVersion, kSaved };
  using Label = std::vector<size_t>;  // the jumps that wait for its place

  void add(int op, int64_t value = 0, int if_true = 0, int if_false = 0) {
    code_.push_back({uint16_t(op), uint8_t(if_true), uint8_t(if_false), uint32_t(value)});
  }
  void jump(Label& to) {
    to.push_back(code_.size());
    add(BPF_JMP | BPF_JA);
  }
  void jump_if(int test, int value, Label& to) { add(BPF_JMP | test, value, 0, 1), jump(to); }
  void jump_unless(int test, int value, Label& to) { add(BPF_JMP | test, value, 1, 0), jump(to); }
  void place(Label& label) {
    for (const size_t from : label) code_[from].k = code_.size() - from - 1;
    label.clear();
  }
  void load(int size, int offset) { add(BPF_LD | size | BPF_IND, SKF_NET_OFF + offset); }
  void skip(int bytes) {
    add(BPF_MISC | BPF_TXA);
    add(BPF_ALU | BPF_ADD, bytes);
    add(BPF_MISC | BPF_TAX);
  }
  // As many words as these bits of a byte say.
  void skip_words(int offset, int mask) {
    load(BPF_B, offset);
    add(BPF_ALU | BPF_AND, mask);
    add(BPF_ALU | BPF_LSH, 2);
    add(BPF_ALU | BPF_ADD | BPF_X);
    add(BPF_MISC | BPF_TAX);
  }
  void skip_if_saved(int mask, int bytes) {
    Label absent;
    add(BPF_LD | BPF_MEM, kSaved);
    jump_unless(BPF_JSET, mask, absent);
    skip(bytes);
    place(absent);
  }

  // From an EtherType in A to IP. Under an unknown header, a first byte that looks like IP's would
  // divide a flow.
  void skip_links() {
    Label ip, other, longer, tag;
    for (int tags = 0; tags < kMostTags; ++tags) {
      for (const int type : {ETH_P_IP, ETH_P_IPV6}) jump_if(BPF_JEQ, type, ip);
      for (const int type : {ETH_P_8021Q, ETH_P_8021AD, ETH_P_QINQ1}) jump_if(BPF_JEQ, type, tag);
      jump_if(BPF_JEQ, kEtherVnTag, longer);
      jump_unless(BPF_JEQ, kEtherCiscoTimestamp, other);
      skip(2);
      place(longer);
      skip(2);
      place(tag);
      skip(4);
      load(BPF_H, -2);
    }
    place(other);
    for (const int type : {ETH_P_IP, ETH_P_IPV6}) jump_if(BPF_JEQ, type, ip);
    jump_unless(BPF_JEQ, ETH_P_PPP_SES, other);
    skip(8);
    jump(ip);
    place(other);
    jump_unless(BPF_JEQ, ETH_P_MPLS_UC, done_);
    for (int labels = 0; labels < kMostLabels; ++labels) {
      skip(4);
      load(BPF_B, -2);
      jump_if(BPF_JSET, 1, ip);
    }
    jump(done_);
    place(ip);
  }

  // Notes where the addresses are, and leaves the protocol in A. An ICMP error goes where the
  // packet that it quotes has gone.
  void skip_ip() {
    Label v6, transport, error;
    load(BPF_B, 0);
    add(BPF_ALU | BPF_RSH, 4);
    jump_if(BPF_JEQ, 6, v6);
    jump_unless(BPF_JEQ, 4, done_);
    note_ip(9);
    load(BPF_H, 6);
    jump_if(BPF_JSET, 0x3FFF, done_);
    skip_words(0, 0x0F);
    add(BPF_LD | BPF_MEM, kSaved);
    jump_unless(BPF_JEQ, kIcmp, transport);
    load(BPF_B, 0);
    for (const int type : {3, 4, 5, 11, 12}) jump_if(BPF_JEQ, type, error);
    jump(done_);

    place(v6);
    note_ip(6);
    skip(40);
    add(BPF_LD | BPF_MEM, kSaved);
    jump_unless(BPF_JEQ, kIcmpV6, transport);
    load(BPF_B, 0);
    jump_if(BPF_JGT, 4, done_);
    place(error);
    skip(8);
    add(BPF_STX, kIpStart);
    jump(done_);
    place(transport);
  }
  void note_ip(int protocol_offset) {
    add(BPF_ST, kIpVersion);
    add(BPF_STX, kIpStart);
    load(BPF_B, protocol_offset);
    add(BPF_ST, kSaved);
  }

  // From a protocol in A to the EtherType of what its tunnel carries.
  void skip_tunnel(const TunnelPorts& ports) {
    Label gre, vxlan, geneve, typed, ethernet, other;
    jump_if(BPF_JEQ, kGre, gre);
    jump_unless(BPF_JEQ, kUdp, done_);
    load(BPF_H, 2);
    for (size_t port = 0; port < ports.vxlan.size(); ++port) {
      if (ports.vxlan[port]) jump_if(BPF_JEQ, port, vxlan);
      if (ports.geneve[port]) jump_if(BPF_JEQ, port, geneve);
    }
    jump(done_);

    place(vxlan);
    load(BPF_B, 8);
    jump_unless(BPF_JSET, 0x08, done_);
    skip(16);
    jump(ethernet);

    place(geneve);
    load(BPF_W, 8);
    jump_if(BPF_JSET, 0xC0 << 24, done_);
    add(BPF_ST, kSaved);
    skip_words(8, 0x3F);
    skip(16);
    jump(typed);

    place(gre);
    constexpr int kChecksum = 0x80 << 24, kKey = 0x20 << 24, kSequence = 0x10 << 24;
    load(BPF_W, 0);
    jump_if(BPF_JSET, 0x4007 << 16, done_);  // a source route, or another version
    add(BPF_ST, kSaved);
    skip(4);
    for (const int field : {kChecksum, kKey, kSequence}) skip_if_saved(field, 4);
    load_saved_type();
    jump_unless(BPF_JEQ, kEtherErspan, other);
    skip_if_saved(kSequence, 8);
    jump(ethernet);
    place(other);
    jump_unless(BPF_JEQ, kEtherErspan3, typed);
    load(BPF_B, 11);
    add(BPF_ST, kSaved);
    skip_if_saved(1, 8);
    skip(12);
    jump(ethernet);

    place(typed);
    load_saved_type();
    jump_unless(BPF_JEQ, kEtherBridged, other);
    place(ethernet);
    skip(kEthernetBytes);
    load(BPF_H, -2);
    place(other);
  }
  void load_saved_type() {
    add(BPF_LD | BPF_MEM, kSaved);
    add(BPF_ALU | BPF_AND, UINT16_MAX);
  }

  void hash_words(int first, int count) {
    for (int word = 0; word < count; ++word) {
      add(BPF_LDX | BPF_MEM, kIpStart);
      load(BPF_W, first + 4 * word);
      add(BPF_LDX | BPF_MEM, kSum);
      add(BPF_ALU | BPF_ADD | BPF_X);
      add(BPF_ST, kSum);
    }
    // Only the lowest bits choose the ring, and a product carries none downwards.
    for (int round = 0; round < 2; ++round) {
      add(BPF_MISC | BPF_TAX);
      add(BPF_ALU | BPF_RSH, 16);
      add(BPF_ALU | BPF_XOR | BPF_X);
      add(BPF_ALU | BPF_MUL, 0x9E3779B1);
    }
    add(BPF_ALU | BPF_RSH, 16);
    add(BPF_RET | BPF_A);
  }

  std::vector<sock_filter> code_;
  Label done_;  // the innermost addresses that can be found are noted
};

}  // namespace

void join_fanout(int socket, std::optional<int>& group, const std::string& name) {
  int request = group.value_or(PACKET_FANOUT_FLAG_UNIQUEID << 16) | PACKET_FANOUT_CBPF << 16;
  if (setsockopt(socket, SOL_PACKET, PACKET_FANOUT, &request, sizeof request))
    throw FileError(name);
  if (group) return;
  fan_out_tunnels(socket, nullptr, name);
  socklen_t size = sizeof request;
  if (getsockopt(socket, SOL_PACKET, PACKET_FANOUT, &request, &size)) throw FileError(name);
  group = request & 0xFFFF;
}

void fan_out_tunnels(int socket, const TunnelPorts* ports, const std::string& name) {
  AddressHash hash(ports);
  const sock_fprog program = hash.program();
  if (setsockopt(socket, SOL_PACKET, PACKET_FANOUT_DATA, &program, sizeof program))
    throw FileError(name);
}

}  // namespace mobius
