// What a rule does to a buffer before it tests it.
#pragma once

#include <vector>

#include "common/names.hpp"
#include "detect/regex.hpp"

namespace mobius::detect {

MOBIUS_ENUM(TransformKind, kDotprefix, kStripWhitespace, kCompressWhitespace, kToLowercase,
            kToUppercase, kToMd5, kToSha1, kToSha256, kUrlDecode, kXor, kPcrexform,
            kHeaderLowercase, kStripPseudoHeaders)

struct Transform {
  TransformKind kind;
  std::string argument;  // xor's key, or pcrexform's expression
  std::shared_ptr<Regex> regex;

  bool operator==(const Transform& other) const {
    return kind == other.kind && argument == other.argument;
  }
  // `result` is empty.
  void apply(std::string_view text, std::string& result) const;
  // Whether more bytes at the end of a text change only the end of the result.
  bool keeps_prefix() const {
    return kind != TransformKind::kPcrexform &&
           (kind < TransformKind::kToMd5 || kind > TransformKind::kToSha256);
  }
};

using Transforms = std::vector<Transform>;

}  // namespace mobius::detect
