#include "app/quic/packet.hpp"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <stdexcept>

namespace mobius::app::quic {
namespace {

using namespace std::string_view_literals;
using Secret = std::array<uint8_t, 32>;

constexpr size_t kLongestId = 20, kSampleSize = 16, kTagSize = 16, kLongestPacketNumber = 4;

std::string_view salt_of(uint32_t version) {
  constexpr uint32_t kDraft = 0xff000000;
  if (version == kVersion1 || version == kDraft + 33 || version == kDraft + 34)
    return "\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a"sv;
  if (version == kVersion2)
    return "\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9"sv;
  if (version >= kDraft + 29 && version <= kDraft + 32)
    return "\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99"sv;
  constexpr uint32_t kFacebookDraft27 = 0xfaceb002;
  if ((version >= kDraft + 23 && version <= kDraft + 28) || version == kFacebookDraft27)
    return "\xc3\xee\xf7\x12\xc7\x2e\xbb\x5a\x11\xa7\xd2\x43\x2b\xb4\x63\x65\xbe\xf9\xf5\x02"sv;
  return {};
}

// Making a context costs more than using it, so each thread keeps its own.
struct Contexts {
  using Cipher = std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)>;
  Cipher block{EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free};
  Cipher sealed{EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free};
  std::unique_ptr<EVP_MAC, void (*)(EVP_MAC*)> mac{EVP_MAC_fetch(nullptr, "HMAC", nullptr),
                                                   EVP_MAC_free};
  std::unique_ptr<EVP_MAC_CTX, void (*)(EVP_MAC_CTX*)> hmac{
      mac ? EVP_MAC_CTX_new(mac.get()) : nullptr, EVP_MAC_CTX_free};

  Contexts() {
    char name[] = "SHA256";
    const OSSL_PARAM digest[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name, 0),
                                 OSSL_PARAM_construct_end()};
    if (!block || !sealed || !hmac || !EVP_MAC_CTX_set_params(hmac.get(), digest) ||
        !EVP_EncryptInit_ex2(block.get(), EVP_aes_128_ecb(), nullptr, nullptr, nullptr) ||
        !EVP_DecryptInit_ex2(sealed.get(), EVP_aes_128_gcm(), nullptr, nullptr, nullptr))
      throw std::runtime_error("OpenSSL lacks the ciphers of QUIC");
  }
};

Contexts& contexts() {
  thread_local Contexts own;
  return own;
}

// An empty key is the last one again.
Secret hmac(Bytes key, Bytes text) {
  EVP_MAC_CTX* const context = contexts().hmac.get();
  Secret result{};
  size_t size;
  EVP_MAC_init(context, key.data(), key.size(), nullptr);
  EVP_MAC_update(context, text.data(), text.size());
  EVP_MAC_final(context, result.data(), &size, result.size());
  return result;
}

// TLS 1.3's HKDF-Expand-Label, which for so few bytes is one HMAC.
template <size_t size>
std::array<uint8_t, size> expand(Bytes secret, const std::string& label) {
  std::string text{0, static_cast<char>(size), static_cast<char>(label.size() + 6)};
  text.append("tls13 ").append(label).append("\0\1"sv);
  std::array<uint8_t, size> result;
  std::copy_n(hmac(secret, as_bytes(text)).begin(), size, result.begin());
  return result;
}

}  // namespace

bool is_ietf_version(uint32_t version) { return !salt_of(version).empty(); }

bool is_google_version(uint32_t version) { return version >= 0x51303434 && version <= 0x51303436; }

uint64_t take_number(Fields& fields) {
  const uint64_t first = fields.number(1);
  const size_t more = (1 << (first >> 6)) - 1;
  return (first & 0x3f) << 8 * more | fields.number(more);
}

std::optional<LongPacket> LongPacket::take(Bytes& datagram) {
  Fields fields(datagram);
  LongPacket packet;
  const int type = fields.number(1) >> 4 & 3;
  packet.version = fields.number(4);
  if (is_google_version(packet.version)) {
    const uint8_t lengths = fields.number(1);
    const auto take_id = [&](int length) { return fields.take(length ? length + 3 : 0); };
    packet.destination_id = take_id(lengths >> 4);
    packet.source_id = take_id(lengths & 15);
    packet.type = Type(type);
  } else {
    packet.destination_id = fields.counted(1);
    packet.source_id = fields.counted(1);
  }
  uint64_t length = fields.rest().size();
  if (is_ietf_version(packet.version)) {
    if (std::max(packet.destination_id.size(), packet.source_id.size()) > kLongestId) return {};
    packet.type = Type(packet.version == kVersion2 ? (type + 3) % 4 : type);
    if (packet.type == Type::kInitial) fields.take(take_number(fields));  // a token
    length = packet.type == Type::kRetry ? fields.rest().size() : take_number(fields);
  }
  packet.header = datagram.first(datagram.size() - fields.rest().size());
  packet.payload = fields.take(length);
  if (fields.is_short()) return {};
  datagram = fields.rest();
  return packet;
}

InitialKeys::InitialKeys(uint32_t version, Bytes first_id, Direction direction) {
  const Secret secret = expand<32>(hmac(as_bytes(salt_of(version)), first_id),
                                   direction == kToServer ? "client in" : "server in");
  const std::string prefix = version == kVersion2 ? "quicv2 " : "quic ";
  key_ = expand<16>(secret, prefix + "key");
  iv_ = expand<12>({}, prefix + "iv");
  header_key_ = expand<16>({}, prefix + "hp");
}

std::optional<std::string> InitialKeys::decrypt(const LongPacket& packet) const {
  if (packet.payload.size() < kLongestPacketNumber + kSampleSize) return {};
  int size;
  uint8_t mask[2 * kSampleSize];
  EVP_CIPHER_CTX* const block = contexts().block.get();
  if (!EVP_EncryptInit_ex2(block, nullptr, header_key_.data(), nullptr, nullptr) ||
      !EVP_EncryptUpdate(block, mask, &size, &packet.payload[kLongestPacketNumber], kSampleSize))
    return {};

  std::string header(as_text(packet.header));
  header[0] ^= mask[0] & 15;
  const size_t number_size = (header[0] & 3) + 1;
  std::array<uint8_t, 12> nonce = iv_;
  for (size_t at = 0; at < number_size; ++at) {
    header += packet.payload[at] ^ mask[1 + at];
    nonce[nonce.size() - number_size + at] ^= header.back();
  }
  const Bytes sealed = packet.payload.first(packet.payload.size() - kTagSize).subspan(number_size);
  uint8_t* const tag = const_cast<uint8_t*>(packet.payload.last(kTagSize).data());
  std::string frames(sealed.size(), 0);
  uint8_t* const plain = reinterpret_cast<uint8_t*>(frames.data());
  EVP_CIPHER_CTX* const context = contexts().sealed.get();
  if (!EVP_DecryptInit_ex2(context, nullptr, key_.data(), nonce.data(), nullptr) ||
      !EVP_DecryptUpdate(context, nullptr, &size, as_bytes(header).data(), header.size()) ||
      !EVP_DecryptUpdate(context, plain, &size, sealed.data(), sealed.size()) ||
      !EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, kTagSize, tag) ||
      !EVP_DecryptFinal_ex(context, mask, &size))
    return {};
  return frames;
}

}  // namespace mobius::app::quic
