// HTTP's buffers.
#include "app/http/parser.hpp"
#include "app/http/start_line.hpp"

namespace mobius::app {
namespace http {
namespace {

constexpr std::array<Stage, 2> kRequestLine{kLineRead, kNever}, kStatusLine{kNever, kLineRead};
constexpr std::array<Stage, 2> kRequest{kHeadRead, kNever}, kResponse{kNever, kHeadRead};
constexpr std::array<Stage, 2> kEither{kHeadRead, kHeadRead};

template <auto read>
constexpr auto of = reader<Exchange, read>;

template <size_t size>
struct FieldName {
  constexpr FieldName(const char (&name)[size]) { std::copy_n(name, size, text); }
  char text[size];
};

template <FieldName name>
void field(const Exchange& exchange, Direction direction, Values& values) {
  if (const auto value = exchange.heads[direction].find(name.text)) values.add(*value);
}

template <size_t index>
void word(const Exchange& exchange, Direction direction, Values& values) {
  values.add_unless_empty(exchange.heads[direction].word(index));
}

void line(const Exchange& exchange, Direction direction, Values& values) {
  values.add_unless_empty(exchange.heads[direction].line());
}

void protocol(const Exchange& exchange, Direction direction, Values& values) {
  values.add_unless_empty(exchange.heads[direction].word(direction == kToServer ? 2 : 0));
}

void uri(const Exchange& exchange, Direction, Values& values) {
  std::string& normal = values.make();
  append_normal_uri(exchange.target(), normal);
  values.add_unless_empty(normal);
}

void host(const Exchange& exchange, Direction, Values& values) {
  if (const auto named = exchange.host()) values.add_copy(lowered(named->host));
}

void raw_host(const Exchange& exchange, Direction direction, Values& values) {
  exchange.target().authority ? host(exchange, direction, values)
                              : field<"host">(exchange, direction, values);
}

std::string_view cookie_name(Direction direction) {
  return direction == kToServer ? "cookie" : "set-cookie";
}

void cookie(const Exchange& exchange, Direction direction, Values& values) {
  if (const auto value = exchange.heads[direction].find(cookie_name(direction))) values.add(*value);
}

void append_fields(const Head& head, std::string_view left_out, std::string& text) {
  head.for_each_field([&](std::string_view name, std::string_view value) {
    if (left_out.empty() || !same_word(name, left_out))
      text.append(name).append(": ").append(value).append("\r\n");
  });
}

void fields(const Exchange& exchange, Direction direction, Values& values) {
  std::string& text = values.make();
  append_fields(exchange.heads[direction], cookie_name(direction), text);
  values.add_unless_empty(text);
}

void raw_fields(const Exchange& exchange, Direction direction, Values& values) {
  values.add_unless_empty(exchange.heads[direction].raw());
}

void start(const Exchange& exchange, Direction direction, Values& values) {
  const Head& head = exchange.heads[direction];
  if (head.line().empty()) return;
  std::string& text = values.make().append(head.line()).append("\r\n");
  append_fields(head, {}, text);
  if (text.size() > head.line().size() + 2) text += "\r\n";
  values.add(text);
}

void field_names(const Exchange& exchange, Direction direction, Values& values) {
  std::string& text = values.make();
  exchange.heads[direction].for_each_field(
      [&](std::string_view name, std::string_view) { text.append("\r\n").append(name); });
  if (!text.empty()) values.add(text += "\r\n\r\n");
}

void each_field(const Exchange& exchange, Direction direction, Values& values) {
  exchange.heads[direction].for_each_field([&](std::string_view name, std::string_view value) {
    values.add(values.make().append(name).append(": ").append(value));
  });
}

void body(const Exchange& exchange, Direction direction, Values& values) {
  const auto& files = exchange.files[direction];
  const File* const file = direction == kToServer && exchange.form ? exchange.form.get()
                           : files.empty()                         ? nullptr
                                                                   : &files[0];
  if (file && !file->bytes().empty()) values.add(file->bytes(), file->is_growing());
}

std::vector<Buffer> buffers() {
  using enum Buffer::Trait;
  return {
      {"http.method", kRequestLine, of<word<0>>, kCommon, "", "http_method", "M"},
      {"http.uri", kRequestLine, of<uri>, 0, "", "http_uri", "U"},
      {"http.uri.raw", kRequestLine, of<word<1>>, 0, "", "http_raw_uri", "I"},
      {"http.request_line", kRequestLine, of<line>, 0, "http_request_line"},
      {"http.protocol", {kLineRead, kLineRead}, of<protocol>, kCommon, "http_protocol"},
      {"http.stat_code", kStatusLine, of<word<1>>, kCommon, "", "http_stat_code", "S"},
      {"http.stat_msg", kStatusLine, of<word<2>>, kCommon, "", "http_stat_msg", "Y"},
      {"http.response_line", kStatusLine, of<line>, kCommon, "http_response_line"},
      {"http.header", kEither, of<fields>, 0, "", "http_header", "H"},
      {"http.header.raw", kEither, of<raw_fields>, 0, "", "http_raw_header", "D"},
      {"http.header_names", kEither, of<field_names>, kCommon, "http_header_names"},
      {"http.start", kEither, of<start>, 0, "http_start"},
      {"http.request_header", kRequest, of<each_field>, kRepeats, "http_request_header"},
      {"http.response_header", kResponse, of<each_field>, kRepeats, "http_response_header"},
      {"http.host", kRequest, of<host>, kLowerCase, "", "http_host", "W"},
      {"http.host.raw", kRequest, of<raw_host>, 0, "", "http_raw_host", "Z"},
      {"http.cookie", kEither, of<cookie>, 0, "", "http_cookie", "CK"},
      {"http.user_agent", kRequest, of<field<"user-agent">>, 0, "", "http_user_agent", "V"},
      {"http.referer", kRequest, of<field<"referer">>, 0, "http_referer"},
      {"http.accept", kRequest, of<field<"accept">>, kCommon, "http_accept"},
      {"http.accept_enc", kRequest, of<field<"accept-encoding">>, kCommon, "http_accept_enc"},
      {"http.accept_lang", kRequest, of<field<"accept-language">>, kCommon, "http_accept_lang"},
      {"http.connection", kEither, of<field<"connection">>, kCommon, "http_connection"},
      {"http.content_len", kEither, of<field<"content-length">>, kCommon, "http_content_len"},
      {"http.content_type", kEither, of<field<"content-type">>, kCommon, "http_content_type"},
      {"http.location", kResponse, of<field<"location">>, 0, "http_location"},
      {"http.server", kResponse, of<field<"server">>, kCommon, "http_server"},
      {"http.request_body", kRequest, of<body>, kGrows, "", "http_client_body", "P"},
      {"http.response_body", kResponse, of<body>, kGrows, "", "http_server_body", "Q", "file.data"},
  };
}

}  // namespace
}  // namespace http

const Protocol& http_protocol() {
  const auto& anomalies = names_of(http::Anomaly{});
  static const Protocol protocol{.name = "http",
                                 .on_tcp = true,
                                 .recognise = http::recognise,
                                 .make_parser = parser_of<http::HttpParser>,
                                 .buffers = with_file_buffers(http::kEither, http::buffers()),
                                 .events = {anomalies.begin(), anomalies.end()},
                                 .has_records = true,
                                 .numbers_records = true,
                                 .settled_stage = http::kHeadRead};
  return protocol;
}

}  // namespace mobius::app
