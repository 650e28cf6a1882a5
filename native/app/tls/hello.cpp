#include "app/tls/hello.hpp"

#include "common/encodings.hpp"
#include "common/text.hpp"

namespace mobius::app::tls {
namespace {

constexpr size_t kRandomSize = 32;

// Values that clients pick at random, to keep servers tolerant (RFC 8701).
bool is_grease(uint16_t value) {
  return (value & 0x0f0f) == 0x0a0a && value >> 8 == (value & 0xff);
}

std::vector<uint16_t> numbers_in(Bytes list) {
  std::vector<uint16_t> numbers;
  for_each_number(list, [&](uint16_t number) {
    if (!is_grease(number)) numbers.push_back(number);
  });
  return numbers;
}

std::string hex_list(const std::vector<uint16_t>& numbers) {
  std::string text;
  for (const uint16_t number : numbers) {
    uint8_t bytes[2];
    put_be(bytes, number);
    text.append(text.empty() ? 0 : 1, ',') += to_hex(bytes);
  }
  return text;
}

std::string ja4_hash(const std::string& text) {
  constexpr size_t kDigits = 12;
  if (text.empty()) return std::string(kDigits, '0');
  return to_hex(as_bytes(digest(Hash::kSha256, as_bytes(text)))).substr(0, kDigits);
}

std::string ja4_count(size_t count) {
  return std::to_string(100 + std::min<size_t>(count, 99)).substr(1);
}

std::string ja4_version(uint16_t version) {
  if (version > kSsl3 && version <= kTls13) return std::to_string(9 + version - kSsl3);
  return version == kSsl3 ? "s3" : version == kSsl2 ? "s2" : "00";
}

std::string ja4_protocol(Bytes name) {
  if (name.empty()) return "00";
  const auto is_plain = [](char letter) {
    return is_digit(letter) || (lower(letter) >= 'a' && lower(letter) <= 'z');
  };
  const bool is_text = is_plain(name.front()) && is_plain(name.back());
  const std::string spelled = is_text ? std::string(as_text(name)) : to_hex(name);
  return {spelled.front(), spelled.back()};
}

}  // namespace

Hello::Hello(Bytes body, Direction direction)
    : body_(as_text(body)), is_client_(direction == kToServer) {
  Fields fields(as_bytes(body_));
  legacy_version_ = fields.number(2);
  random_ = fields.take(kRandomSize);
  // The early drafts of TLS 1.3 had a shorter ServerHello.
  const bool has_old_fields = is_client_ || legacy_version_ <= kTls12;
  if (has_old_fields) session_id_ = fields.counted(1);
  ciphers_ = is_client_ ? fields.counted(2) : fields.take(2);
  if (has_old_fields) is_client_ ? fields.counted(1) : fields.take(1);
  const size_t length = fields.empty() ? 0 : fields.number(2);
  extensions_ = fields.take_up_to(length);
  is_whole_ = !fields.is_short() && extensions_.size() == length;
  if (!is_client_) return;
  for_each_extension([&](uint16_t type, Bytes data) {
    if (type != kServerName || data.empty() || server_name_count_++) return;
    Fields names(data);
    names.take(3);  // the length of the list, and the type of its first name
    server_name_ = names.counted(2);
  });
}

std::optional<Bytes> Hello::extension(Extension wanted) const {
  std::optional<Bytes> found;
  for_each_extension([&](uint16_t type, Bytes data) {
    if (type == wanted && !found) found = data;
  });
  return found;
}

Bytes Hello::list_in(Extension type, size_t count_width) const {
  return Fields(extension(type).value_or(Bytes())).counted(count_width);
}

uint16_t Hello::version() const {
  if (!is_client_) {
    const Bytes chosen = extension(kSupportedVersions).value_or(Bytes());
    return chosen.size() == 2 ? be16(chosen.data()) : legacy_version_;
  }
  for (Fields offered(list_in(kSupportedVersions, 1)); !offered.empty();) {
    const uint16_t version = offered.number(2);
    if ((version >= kSsl3 && version <= kTls13) || is_draft(version)) return version;
  }
  return legacy_version_;
}

bool Hello::asks_for_retry() const {
  static const std::string mark = digest(Hash::kSha256, as_bytes("HelloRetryRequest"));
  return as_text(random_) == mark;
}

const std::string& Hello::ja3() const {
  if (!ja3_.empty()) return ja3_;
  ja3_.reserve(is_client_ ? 256 : 0);
  const auto add = [&](uint16_t number) {
    if (is_grease(number)) return;
    if (ja3_.back() != ',') ja3_ += '-';
    ja3_ += std::to_string(number);
  };
  ja3_.append(std::to_string(legacy_version_)) += ',';
  for_each_number(ciphers_, add);
  ja3_ += ',';
  for_each_extension([&](uint16_t type, Bytes) { add(type); });
  if (!is_client_) return ja3_;
  ja3_ += ',';
  for_each_number(list_in(kSupportedGroups, 2), add);
  ja3_ += ',';
  for (const uint8_t format : list_in(kPointFormats, 1)) add(format);
  return ja3_;
}

const std::string& Hello::ja3_hash() const {
  if (ja3_hash_.empty()) ja3_hash_ = to_hex(as_bytes(digest(Hash::kMd5, as_bytes(ja3()))));
  return ja3_hash_;
}

const std::string& Hello::ja4(char transport) const {
  if (!ja4_.empty()) return ja4_;
  std::vector<uint16_t> ciphers = numbers_in(ciphers_), extensions;
  for_each_extension([&](uint16_t type, Bytes) {
    if (!is_grease(type)) extensions.push_back(type);
  });
  const std::vector<uint16_t> versions = numbers_in(list_in(kSupportedVersions, 1));
  ja4_ = transport + ja4_version(versions.empty() ? legacy_version_ : std::ranges::max(versions));
  ja4_ += extension(kServerName) ? 'd' : 'i';
  ja4_ += ja4_count(ciphers.size()) + ja4_count(extensions.size());
  ja4_ += ja4_protocol(Fields(list_in(kAlpn, 2)).counted(1));

  std::erase_if(extensions, [](uint16_t type) { return type == kServerName || type == kAlpn; });
  std::ranges::sort(ciphers);
  std::ranges::sort(extensions);
  std::string last_part = hex_list(extensions);
  const std::string algorithms = hex_list(numbers_in(list_in(kSignatureAlgorithms, 2)));
  if (!algorithms.empty()) last_part += '_' + algorithms;
  return ja4_ += '_' + ja4_hash(hex_list(ciphers)) + '_' + ja4_hash(last_part);
}

void Hello::write_ja3(Json& json) const {
  json.add_object(is_client_ ? "ja3" : "ja3s", [&] {
    json.add("hash", ja3_hash());
    json.add("string", ja3());
  });
}

}  // namespace mobius::app::tls
