// Finds the attachments of a mail, and decodes them as they come (RFC 2045, RFC 2046, RFC 2231).
#pragma once

#include "app/file.hpp"
#include "app/lines.hpp"

namespace mobius::app::smtp {

// An attachment is a part that has a file name.
class MimeReader {
 public:
  MimeReader(Session& session, std::vector<File>& files) : session_(session), files_(files) {}

  void read(const Line& line);
  // What follows a gap in an attachment is another file of the same name.
  void skip();
  void finish(bool is_whole);
  size_t memory() const;

 private:
  enum class Encoding { kNone, kBase64, kQuotedPrintable };

  struct Part {
    std::string header;  // the one that is being read, if it is one that matters
    std::string name, boundary;
    Encoding encoding = Encoding::kNone;
    bool is_in_head = true, is_message = false, has_gap = false;
    bool has_file = false, is_past_limit = false;
    std::string pending;  // a line break that may belong to a boundary, or half an escape
    Base64Decoder base64 = {};
  };

  bool read_boundary(std::string_view line);
  void read_head(const Line& line);
  void end_header();
  void end_head();
  void open_file();
  void close_file(bool is_whole);
  void read_content(const Line& line);
  void decode_quoted(std::string_view text, bool is_line_end, std::string& decoded);

  Session& session_;
  std::vector<File>& files_;
  std::vector<std::string> boundaries_;  // outermost first
  Part part_;
};

}  // namespace mobius::app::smtp
