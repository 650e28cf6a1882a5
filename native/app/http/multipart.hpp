// Finds the uploaded files in a multipart/form-data body.
#pragma once

#include "app/file.hpp"
#include "app/http/head.hpp"

namespace mobius::app::http {

class Multipart {
 public:
  static constexpr size_t kLongestBoundary = 256;

  Multipart(std::string_view boundary, std::vector<File>& files, Session& session)
      : delimiter_("\n--" + std::string(boundary)), files_(files), session_(session) {}

  void add(Bytes bytes);
  void finish();
  size_t memory() const {
    return sizeof *this + delimiter_.capacity() + waiting_.capacity() + head_.memory();
  }

 private:
  enum class Place { kInPart, kAfterDelimiter, kInHead };

  // These return how much of `text` they have used.
  size_t read_part(std::string_view text);
  size_t read_line(std::string_view text);
  void begin_part();

  const std::string delimiter_;
  std::vector<File>& files_;
  Session& session_;
  std::string waiting_ = "\n";  // the first delimiter needs no line before it
  Head head_;
  Place place_ = Place::kInPart;
  bool is_file_ = false;
};

}  // namespace mobius::app::http
