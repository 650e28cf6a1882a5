// Writes one JSON object, in ASCII, to the end of a string.
#pragma once

#include <rapidjson/writer.h>

#include <concepts>
#include <string>

#include "common/bytes.hpp"

namespace mobius {

class Json {
 public:
  explicit Json(std::string& text) : stream_{text}, writer_(stream_) { writer_.StartObject(); }
  void finish() { writer_.EndObject(); }

  // A literal is trusted to need no escapes.
  struct Name {
    template <size_t size>
    Name(const char (&literal)[size]) : text(literal, size - 1), is_plain(true) {}
    Name(const std::convertible_to<std::string_view> auto& any)
      requires(!std::is_array_v<std::remove_reference_t<decltype(any)>>)
        : text(any) {}

    std::string_view text;
    bool is_plain = false;
  };

  // A value is text, bytes, a whole number, a bool, or a vector of those.
  void add(Name name, const auto& value) {
    key(name);
    item(value);
  }
  void add_unless_empty(Name name, const auto& value) {
    if (!value.empty()) add(name, value);
  }
  void add_object(Name name, auto&& fill) {
    key(name);
    object(fill);
  }
  // `fill` calls item() or object() for each element.
  void add_array(Name name, auto&& fill) {
    key(name);
    writer_.StartArray();
    fill();
    writer_.EndArray();
  }
  // The members of an object that another Json has finished.
  void add_members(std::string_view object) {
    if (object.size() > 2) stream_.text.append(",").append(object.substr(1, object.size() - 2));
  }

  void object(auto&& fill) {
    writer_.StartObject();
    fill();
    writer_.EndObject();
  }
  // In text that is not UTF-8, a byte above 127 is spelled \xNN, as Suricata does.
  void item(std::string_view text);
  void item(Bytes bytes) { item(as_text(bytes)); }
  template <std::integral Number>
  void item(Number number) {
    if constexpr (std::same_as<Number, bool>) {
      writer_.Bool(number);
    } else {
      writer_.Int64(number);
    }
  }
  template <typename Item>
  void item(const std::vector<Item>& items) {
    writer_.StartArray();
    for (const Item& each : items) item(each);
    writer_.EndArray();
  }

 private:
  struct Stream {
    using Ch = char;
    std::string& text;
    void Put(char letter) { text.push_back(letter); }
    void Flush() {}
    friend void PutUnsafe(Stream& stream, char letter) { stream.Put(letter); }
  };
  // Passes text that needs no escapes in one piece.
  struct Writer : rapidjson::Writer<Stream, rapidjson::UTF8<>, rapidjson::ASCII<>> {
    using rapidjson::Writer<Stream, rapidjson::UTF8<>, rapidjson::ASCII<>>::Writer;
    void plain(std::string_view text) {
      Prefix(rapidjson::kStringType);
      os_->Put('"');
      os_->text.append(text).push_back('"');
    }
  };

  void key(Name name) { name.is_plain ? writer_.plain(name.text) : item(name.text); }

  Stream stream_;
  Writer writer_;
};

}  // namespace mobius
