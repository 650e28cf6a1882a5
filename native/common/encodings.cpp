#include "common/encodings.hpp"

#include <openssl/evp.h>

#include "common/text.hpp"

namespace mobius {
namespace {

// Fetched once: by name, a fetch costs more than a short hash.
const EVP_MD* algorithm_of(Hash hash) {
  const auto fetch = [](const char* name) { return EVP_MD_fetch(nullptr, name, "-fips"); };
  static const EVP_MD* const algorithms[] = {fetch("MD5"), fetch("SHA1"), fetch("SHA256")};
  return algorithms[static_cast<size_t>(hash)];
}

int base64_digit(uint8_t letter) {
  if (letter >= 'A' && letter <= 'Z') return letter - 'A';
  if (letter >= 'a' && letter <= 'z') return letter - 'a' + 26;
  if (letter >= '0' && letter <= '9') return letter - '0' + 52;
  return letter == '+' ? 62 : letter == '/' ? 63 : -1;
}

}  // namespace

Hasher::Hasher(Hash hash) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || !EVP_DigestInit_ex(context_.get(), algorithm_of(hash), nullptr))
    throw std::runtime_error("OpenSSL has no " + name_of(hash));
}

void Hasher::add(Bytes bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Hasher::finish() {
  uint8_t result[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), result, &size);
  return std::string(as_text({result, size}));
}

std::string digest(Hash hash, Bytes bytes) {
  Hasher hasher(hash);
  hasher.add(bytes);
  return hasher.finish();
}

std::string to_hex(Bytes bytes) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string text;
  text.reserve(2 * bytes.size());
  for (const uint8_t byte : bytes) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

std::string to_base64(Bytes bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, 0);
  EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()), bytes.data(), bytes.size());
  return text;
}

void append_percent_decoded(std::string_view text, bool plus_is_space, std::string& decoded) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '%' && at + 2 < text.size() && hex_digit(text[at + 1]) >= 0 &&
        hex_digit(text[at + 2]) >= 0) {
      decoded += static_cast<char>(hex_digit(text[at + 1]) << 4 | hex_digit(text[at + 2]));
      at += 2;
    } else {
      decoded += plus_is_space && text[at] == '+' ? ' ' : text[at];
    }
  }
}

size_t Base64Decoder::decode(Bytes text, std::string& decoded) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '=') {
      bit_count_ = 0;
      continue;
    }
    const int digit = base64_digit(text[at]);
    if (digit < 0) return at;
    bits_ = bits_ << 6 | digit;
    if ((bit_count_ += 6) >= 8) decoded += static_cast<char>(bits_ >> (bit_count_ -= 8));
  }
  return text.size();
}

}  // namespace mobius
