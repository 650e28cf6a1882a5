#include "detect/transforms.hpp"

#include "common/encodings.hpp"
#include "common/text.hpp"

namespace mobius::detect {
namespace {

void for_each_line(std::string_view text, auto&& visit) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    visit(line);
  }
}

}  // namespace

void Transform::apply(std::string_view text, std::string& result) const {
  using enum TransformKind;
  const auto out = std::back_inserter(result);
  switch (kind) {
    case kDotprefix:
      result.append(".").append(text);
      break;
    case kStripWhitespace:
      std::ranges::remove_copy_if(text, out, is_space);
      break;
    case kCompressWhitespace:
      std::ranges::unique_copy(text, out,
                               [](char a, char b) { return is_space(a) && is_space(b); });
      break;
    case kToLowercase:
    case kToUppercase:
      std::ranges::transform(text, out, kind == kToLowercase ? lower : upper);
      break;
    case kToMd5:
    case kToSha1:
    case kToSha256:
      result = digest(static_cast<Hash>(int(kind) - int(kToMd5)), as_bytes(text));
      break;
    case kUrlDecode:
      append_percent_decoded(text, true, result);
      break;
    case kXor:
      for (const char byte : text) result += byte ^ argument[result.size() % argument.size()];
      break;
    case kPcrexform:
      result = regex->capture(text).value_or(text);
      break;
    case kHeaderLowercase:
      for_each_line(text, [&](std::string_view line) {
        const std::string_view name = line.substr(0, line.find(':'));
        result.append(lowered(name)).append(line.substr(name.size()));
      });
      break;
    case kStripPseudoHeaders:
      for_each_line(text, [&](std::string_view line) {
        if (!line.starts_with(':')) result += line;
      });
      break;
  }
}

}  // namespace mobius::detect
