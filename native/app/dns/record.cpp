// A message's EVE records, in version 2 of Suricata's format.
#include <charconv>

#include "app/dns/message.hpp"

namespace mobius::app::dns {
namespace {

using Entry = Message::Entry;

constexpr int kFormatVersion = 2;

std::string type_name(uint16_t type) {
  // ND, NSAPPT and CDSNKEY are Suricata's spellings.
  static constexpr std::pair<uint16_t, std::string_view> kNames[] = {
      {1, "A"},      {2, "NS"},        {3, "ND"},          {4, "MF"},     {5, "CNAME"},
      {6, "SOA"},    {7, "MB"},        {8, "MG"},          {9, "MR"},     {10, "NULL"},
      {11, "WKS"},   {12, "PTR"},      {13, "HINFO"},      {14, "MINFO"}, {15, "MX"},
      {16, "TXT"},   {17, "RP"},       {18, "AFSDB"},      {19, "X25"},   {20, "ISDN"},
      {21, "RT"},    {22, "NSAP"},     {23, "NSAPPT"},     {24, "SIG"},   {25, "KEY"},
      {26, "PX"},    {27, "GPOS"},     {28, "AAAA"},       {29, "LOC"},   {30, "NXT"},
      {33, "SRV"},   {34, "ATMA"},     {35, "NAPTR"},      {36, "KX"},    {37, "CERT"},
      {38, "A6"},    {39, "DNAME"},    {41, "OPT"},        {42, "APL"},   {43, "DS"},
      {44, "SSHFP"}, {45, "IPSECKEY"}, {46, "RRSIG"},      {47, "NSEC"},  {48, "DNSKEY"},
      {49, "DHCID"}, {50, "NSEC3"},    {51, "NSEC3PARAM"}, {52, "TLSA"},  {55, "HIP"},
      {59, "CDS"},   {60, "CDSNKEY"},  {65, "HTTPS"},      {99, "SPF"},   {249, "TKEY"},
      {250, "TSIG"}, {254, "MAILA"},   {255, "ANY"},       {256, "URI"}};
  for (const auto& [number, name] : kNames) {
    if (number == type) return std::string(name);
  }
  return std::to_string(type);
}

std::string code_name(size_t code) {
  static constexpr const char* kNames[] = {"NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN",
                                           "NOTIMP",  "REFUSED", "YXDOMAIN", "YXRRSET",
                                           "NXRRSET", "NOTAUTH", "NOTZONE"};
  return code < std::size(kNames) ? kNames[code] : std::to_string(code);
}

std::string dotted(Bytes address) {
  std::string text;
  for (const uint8_t byte : address) text.append(text.empty() ? 0 : 1, '.') += std::to_string(byte);
  return text;
}

// The member that holds an entry's data, or nothing if that is not logged.
std::string_view data_key(const Entry& entry) {
  switch (entry.type) {
    case kA:
      return entry.data.size == 4 ? "rdata" : "";
    case kAaaa:
      return entry.data.size == 16 ? "rdata" : "";
    case kCname:
    case kMx:
    case kNs:
    case kNull:
    case kPtr:
    case kTxt:
      return "rdata";
    case kSoa:
      return entry.data.size ? "soa" : "";
    case kSrv:
      return entry.data.size ? "srv" : "";
    case kSshfp:
      return entry.data.size > 2 ? "sshfp" : "";
  }
  return {};
}

class RecordWriter {
 public:
  RecordWriter(const Message& message, Json& json) : message_(message), json_(json) {}

  void write_query(const Entry& question) {
    json_.add("type", "query");
    json_.add("id", message_.header.id);
    write_owner(question);
    json_.add("tx_id", message_.id);
    if (message_.header.flags & Header::kZ) json_.add("z", true);
    json_.add("opcode", message_.header.opcode());
  }

  void write_response(bool with_answers) {
    static constexpr std::pair<uint16_t, std::string_view> kFlags[] = {
        {Header::kResponse, "qr"}, {0x400, "aa"}, {0x200, "tc"}, {0x100, "rd"}, {0x80, "ra"},
        {Header::kZ, "z"}};
    const Header& header = message_.header;
    json_.add("version", kFormatVersion);
    json_.add("type", "answer");
    json_.add("id", header.id);
    char digits[4];
    json_.add("flags",
              std::string_view(digits, std::to_chars(digits, digits + 4, header.flags, 16).ptr));
    for (const auto& [bit, name] : kFlags) {
      if (header.flags & bit) json_.add(name, true);
    }
    json_.add("opcode", header.opcode());
    if (!message_.questions().empty()) write_owner(message_.questions()[0]);
    json_.add("rcode", code_name(header.flags & 15));
    if (with_answers && !message_.answers().empty()) {
      write_section("answers", message_.answers());
      json_.add_object("grouped", [&] { write_groups(message_.answers()); });
    }
    if (!message_.authorities().empty()) write_section("authorities", message_.authorities());
  }

 private:
  void write_owner(const Entry& entry) {
    json_.add("rrname", message_.text(entry.owner));
    if (entry.owner.is_truncated) json_.add("rrname_truncated", true);
    json_.add("rrtype", type_name(entry.type));
  }

  void write_section(std::string_view name, std::span<const Entry> entries) {
    json_.add_array(name, [&] {
      for (const Entry& entry : entries) {
        json_.object([&] {
          write_owner(entry);
          json_.add("ttl", entry.ttl);
          if (data_key(entry).empty()) return;
          json_.item(data_key(entry));
          write_data(entry);
        });
      }
    });
  }

  void write_groups(std::span<const Entry> entries) {
    uint64_t written = 0;  // by type; all that have data to log are under 64
    for (const Entry& first : entries) {
      if (data_key(first).empty() || written >> first.type & 1) continue;
      written |= uint64_t{1} << first.type;
      json_.add_array(type_name(first.type), [&] {
        for (const Entry& entry : entries) {
          if (entry.type == first.type && !data_key(entry).empty()) write_data(entry);
        }
      });
    }
  }

  void write_data(const Entry& entry) {
    const Bytes data = as_bytes(message_.text(entry.data));
    const std::string_view target = message_.text(entry.target);
    Fields fields(data);
    switch (entry.type) {
      case kA:
        return json_.item(dotted(data));
      case kAaaa:
        return json_.item(to_grouped_hex(data, 2));
      case kNull:
      case kTxt:
        return json_.item(data);
      case kSoa:
        return json_.object([&] {
          json_.add("mname", target);
          json_.add("rname", message_.text(entry.mailbox));
          for (const char* name : {"serial", "refresh", "retry", "expire", "minimum"})
            json_.add(name, fields.number(4));
        });
      case kSrv:
        return json_.object([&] {
          for (const char* name : {"priority", "weight", "port"}) json_.add(name, fields.number(2));
          json_.add("name", target);
        });
      case kSshfp:
        return json_.object([&] {
          json_.add("fingerprint", to_grouped_hex(data.subspan(2)));
          json_.add("algo", data[0]);
          json_.add("type", data[1]);
        });
    }
    json_.item(target);
  }

  const Message& message_;
  Json& json_;
};

}  // namespace

void Message::write_record(Json& json, size_t index, bool) const {
  RecordWriter writer(*this, json);
  if (header.is_response()) return writer.write_response(true);
  json.add("version", kFormatVersion);
  writer.write_query(questions()[index]);
}

void Message::write_in_alert(Json& json) const {
  RecordWriter writer(*this, json);
  json.add("version", kFormatVersion);
  if (header.is_response()) return json.add_object("answer", [&] { writer.write_response(false); });
  if (questions().empty()) return;
  json.add_array("query", [&] {
    for (const Entry& question : questions()) json.object([&] { writer.write_query(question); });
  });
}

}  // namespace mobius::app::dns
