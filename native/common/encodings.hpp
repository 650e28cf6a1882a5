// Hashes, hexadecimal, Base64 and percent escapes.
#pragma once

#include <memory>
#include <string>

#include "common/bytes.hpp"
#include "common/names.hpp"

struct evp_md_ctx_st;

namespace mobius {

MOBIUS_ENUM(Hash, kMd5, kSha1, kSha256)

// Hashes bytes as they come.
class Hasher {
 public:
  explicit Hasher(Hash hash);
  void add(Bytes bytes);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// The raw digest.
std::string digest(Hash hash, Bytes bytes);
// In lower case.
std::string to_hex(Bytes bytes);
std::string to_base64(Bytes bytes);
// An escape that is not % and two hex digits stays as it is.
void append_percent_decoded(std::string_view text, bool plus_is_space, std::string& decoded);

// Decodes Base64 as it comes. Traffic's is often cut short or dirty, which OpenSSL refuses whole.
class Base64Decoder {
 public:
  // Appends to `decoded`, and stops at a byte that is neither Base64 nor padding. Returns how many
  // bytes it read.
  size_t decode(Bytes text, std::string& decoded);

 private:
  uint32_t bits_ = 0;
  int bit_count_ = 0;
};

}  // namespace mobius
