#include "source/fanout.hpp"

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <vector>

#include "common/error.hpp"

namespace mobius {
namespace {

constexpr int kMostTags = 3, kMostLabels = 4;

// The kernel's own hash takes in the ports, which would part a flow from its fragments. This
// classic BPF keeps in X the offset of the next header. Its result counts modulo the rings.
std::vector<sock_filter> address_hash() {
  std::vector<sock_filter> code;
  const auto add = [&](int op, int64_t value = 0, size_t if_true = 0, size_t if_false = 0) {
    code.push_back({uint16_t(op), uint8_t(if_true), uint8_t(if_false), uint32_t(value)});
  };
  const auto load = [&](int size, int offset) {
    add(BPF_LD | size | BPF_IND, SKF_NET_OFF + offset);
  };
  const auto skip = [&](int bytes) {  // three instructions
    add(BPF_MISC | BPF_TXA);
    add(BPF_ALU | BPF_ADD, bytes);
    add(BPF_MISC | BPF_TAX);
  };
  const auto hash_words = [&](int first, int count) {  // five instructions for each, and three
    add(BPF_STX, 0);
    for (int word = 0; word < count; ++word) {
      add(BPF_LDX | BPF_MEM, 0);
      load(BPF_W, first + 4 * word);
      add(BPF_LDX | BPF_MEM, 1);
      add(BPF_ALU | BPF_ADD | BPF_X);
      add(BPF_ST, 1);
    }
    add(BPF_ALU | BPF_MUL, 0x9E3779B1);
    add(BPF_ALU | BPF_RSH, 16);
    add(BPF_RET | BPF_A);
  };

  add(BPF_LDX | BPF_IMM, 0);
  add(BPF_STX, 1);
  add(BPF_LD | BPF_H | BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL);
  for (int tag = 0; tag < kMostTags; ++tag) {
    add(BPF_JMP | BPF_JEQ, ETH_P_8021Q, 1);
    add(BPF_JMP | BPF_JEQ, ETH_P_8021AD, 0, 4);
    skip(4);
    load(BPF_H, -2);
  }
  constexpr size_t kLabelCode = 5;
  add(BPF_JMP | BPF_JEQ, ETH_P_PPP_SES, 0, 4);
  skip(8);
  add(BPF_JMP | BPF_JA, 1 + kMostLabels * kLabelCode);
  add(BPF_JMP | BPF_JEQ, ETH_P_MPLS_UC, 0, kMostLabels * kLabelCode);
  for (size_t left = kMostLabels; left--;) {
    skip(4);
    load(BPF_B, -2);
    add(BPF_JMP | BPF_JSET, 1, left * kLabelCode);
  }
  // Under any other header, a first byte that looks like IP's would divide a flow.
  add(BPF_JMP | BPF_JGT, UINT8_MAX, 0, 3);
  add(BPF_JMP | BPF_JEQ, ETH_P_IP, 2);
  add(BPF_JMP | BPF_JEQ, ETH_P_IPV6, 1);
  add(BPF_RET, 0);
  load(BPF_B, 0);
  add(BPF_ALU | BPF_RSH, 4);
  add(BPF_JMP | BPF_JEQ, 6, 2 + 4 + 2 * 5);
  add(BPF_JMP | BPF_JEQ, 4, 1);
  add(BPF_RET, 0);
  hash_words(12, 2);
  hash_words(8, 8);
  return code;
}

}  // namespace

void join_fanout(int socket, std::optional<int>& group, const std::string& name) {
  int request = group.value_or(PACKET_FANOUT_FLAG_UNIQUEID << 16) | PACKET_FANOUT_CBPF << 16;
  if (setsockopt(socket, SOL_PACKET, PACKET_FANOUT, &request, sizeof request))
    throw FileError(name);
  if (group) return;
  std::vector<sock_filter> code = address_hash();
  const sock_fprog program{uint16_t(code.size()), code.data()};
  socklen_t size = sizeof request;
  if (setsockopt(socket, SOL_PACKET, PACKET_FANOUT_DATA, &program, sizeof program) ||
      getsockopt(socket, SOL_PACKET, PACKET_FANOUT, &request, &size)) {
    throw FileError(name);
  }
  group = request & 0xFFFF;
}

}  // namespace mobius
