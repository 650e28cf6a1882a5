// d2i_X509 also decodes the public key, which costs far more than all the rest of a connection. So
// the fields before the key are picked out with OpenSSL's reader of single ASN.1 elements.
#include "app/tls/certificate.hpp"

#include <openssl/asn1.h>
#include <openssl/err.h>
#include <openssl/objects.h>

#include <memory>

#include "app/fields.hpp"
#include "common/encodings.hpp"
#include "common/text.hpp"

namespace mobius::app::tls {
namespace {

struct Element {
  int tag = -1;  // of the universal class; -1 if there is no element
  Bytes whole = {}, content = {};
};

constexpr int kOtherClass = -2;

// Empties `bytes` if they do not start with a whole element.
Element take_element(Bytes& bytes) {
  constexpr int kFailed = 0x80, kIndefinite = 1;
  if (bytes.empty()) return {};
  const uint8_t* content = bytes.data();
  long length;
  int tag, tag_class;
  if (ASN1_get_object(&content, &length, &tag, &tag_class, bytes.size()) &
      (kFailed | kIndefinite)) {
    bytes = {};
    return {};
  }
  const Bytes whole = take_front(bytes, content - bytes.data() + length);
  return {tag_class == V_ASN1_UNIVERSAL ? tag : kOtherClass, whole, whole.last(length)};
}

template <typename Object>
auto decode(const Element& element, Object* (*d2i)(Object**, const uint8_t**, long),
            void (*free)(Object*)) {
  const uint8_t* at = element.whole.data();
  return std::unique_ptr<Object, void (*)(Object*)>(
      at ? d2i(nullptr, &at, element.whole.size()) : nullptr, free);
}

std::string upper_cased(std::string text) {
  for (char& letter : text) letter = upper(letter);
  return text;
}

std::string attribute_name(const Element& type) {
  // X.520's attributes are under 2.5.4. The commonest come first.
  constexpr std::string_view kX520 = "\x55\x04";
  static constexpr std::pair<char, const char*> kX520Names[] = {{3, "CN"},
                                                                {6, "C"},
                                                                {10, "O"},
                                                                {11, "OU"},
                                                                {7, "L"},
                                                                {8, "ST"},
                                                                {1, "aliasedEntryName"},
                                                                {2, "knowledgeInformation"},
                                                                {4, "surname"},
                                                                {5, "serialNumber"},
                                                                {9, "streetAddress"},
                                                                {12, "title"},
                                                                {13, "description"},
                                                                {14, "searchGuide"},
                                                                {15, "businessCategory"},
                                                                {16, "postalAddress"},
                                                                {17, "postalCode"},
                                                                {41, "name"},
                                                                {42, "givenName"},
                                                                {43, "initials"},
                                                                {44, "generationQualifier"},
                                                                {45, "uniqueIdentifier"},
                                                                {46, "dnQualifier"}};
  static constexpr std::pair<std::string_view, const char*> kOtherNames[] = {
      {"1.2.840.113549.1.9.1", "Email"},
      {"1.2.840.113549.1.9.2", "unstructuredName"},
      {"1.2.840.113549.1.9.7", "challengePassword"},
      {"2.5.29.17", "subjectAltName"},
      {"0.9.2342.19200300.100.1.1", "uid"},
      {"0.9.2342.19200300.100.1.25", "DC"},
      {"1.3.6.1.4.1.311.60.2.1.1", "msJurisdictionLocality"},
      {"1.3.6.1.4.1.311.60.2.1.2", "msJurisdictionStateOrProvince"},
      {"1.3.6.1.4.1.311.60.2.1.3", "msJurisdictionCountry"}};
  const std::string_view encoded = as_text(type.content);
  if (encoded.size() == kX520.size() + 1 && encoded.starts_with(kX520)) {
    for (const auto& [number, name] : kX520Names) {
      if (number == encoded.back()) return name;
    }
  }
  // Spelling out a huge identifier takes quadratic time.
  constexpr size_t kLongestIdentifier = 32;
  char dotted[4 * kLongestIdentifier + 4] = "";
  if (encoded.size() <= kLongestIdentifier) {
    if (const auto object = decode(type, d2i_ASN1_OBJECT, ASN1_OBJECT_free))
      OBJ_obj2txt(dotted, sizeof dotted, object.get(), true);
  }
  for (const auto& [identifier, name] : kOtherNames) {
    if (identifier == dotted) return name;
  }
  return std::string("OID(") + dotted + ')';
}

void append_value(std::string& text, const Element& value) {
  switch (value.tag) {
    case V_ASN1_GENERALSTRING:
    case V_ASN1_GRAPHICSTRING:
    case V_ASN1_IA5STRING:
    case V_ASN1_NUMERICSTRING:
    case V_ASN1_PRINTABLESTRING:
    case V_ASN1_T61STRING:
    case V_ASN1_UTF8STRING:
    case V_ASN1_VIDEOTEXSTRING:
    case V_ASN1_VISIBLESTRING:
      text += as_text(value.content);
      return;
    case V_ASN1_BMPSTRING:
      const auto wide = decode(value, d2i_ASN1_BMPSTRING, ASN1_BMPSTRING_free);
      uint8_t* utf8 = nullptr;
      const int size = wide ? ASN1_STRING_to_UTF8(&utf8, wide.get()) : -1;
      if (size > 0) text += as_text(Bytes(utf8, size));
      OPENSSL_free(utf8);
      if (size >= 0) return;
  }
  text += upper_cased(to_hex(value.content));
}

std::optional<std::string> spell_name(Element name) {
  if (name.tag != V_ASN1_SEQUENCE) return {};
  std::string text;
  text.reserve(name.content.size());
  while (!name.content.empty()) {
    Bytes attributes = take_element(name.content).content;
    for (const char* separator = ", "; !attributes.empty(); separator = " + ") {
      Bytes attribute = take_element(attributes).content;
      const Element type = take_element(attribute), value = take_element(attribute);
      if (type.tag != V_ASN1_OBJECT) continue;
      text.append(text.empty() ? "" : separator).append(attribute_name(type)) += '=';
      append_value(text, value);
    }
  }
  return text;
}

std::optional<int64_t> seconds_of(const Element& element) {
  const auto time = decode(element, d2i_ASN1_TIME, ASN1_TIME_free);
  tm parts;
  if (!time || !ASN1_TIME_to_tm(time.get(), &parts)) return {};
  return timegm(&parts);
}

}  // namespace

Certificate::Certificate(Bytes der) {
  fingerprint = to_grouped_hex(as_bytes(digest(Hash::kSha1, der)));
  Bytes parts = take_element(der).content;
  Bytes fields = take_element(parts).content;
  Element number = take_element(fields);
  if (number.tag == kOtherClass) number = take_element(fields);  // that was the version
  if (number.tag == V_ASN1_INTEGER) {
    serial = upper_cased(to_grouped_hex(number.content));
    take_element(fields);  // the signature's algorithm
    issuer = spell_name(take_element(fields));
    Bytes validity = take_element(fields).content;
    not_before = seconds_of(take_element(validity));
    not_after = seconds_of(take_element(validity));
    subject = spell_name(take_element(fields));
  }
  if (ERR_peek_error()) ERR_clear_error();
}

size_t Certificate::memory() const {
  size_t memory = 0;
  for (const auto* text : {&subject, &issuer, &serial, &fingerprint})
    memory += *text ? (*text)->capacity() : 0;
  return memory;
}

}  // namespace mobius::app::tls
