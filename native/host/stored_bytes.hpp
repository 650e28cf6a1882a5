// The bytes of a file or pipe, inflated if they are gzip.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <vector>

#include "host/error.hpp"

namespace mobius {

// Not zlib's gzread, which waits until its buffer is full and so holds back a live pipe's packets.
class StoredBytes {
 public:
  // "-" is standard input.
  explicit StoredBytes(const std::string& path);
  StoredBytes(const StoredBytes&) = delete;
  ~StoredBytes();

  // As read(2).
  ssize_t read(char* into, size_t size);

  const std::string& name() const { return name_; }
  uint64_t taken() const { return taken_; }  // as they are stored
  uint64_t given() const { return given_; }
  bool is_pipe() const { return is_pipe_; }
  bool would_wait() const;
  bool damaged() const { return damaged_; }
  // At the end: whether that came amid gzip data.
  bool cut_short() const { return gzip_.total_in; }

 private:
  ssize_t take(void* into, size_t size);
  void start_inflating(const char* first, size_t size);
  ssize_t inflate_some(char* into, size_t size);

  std::string name_;
  int descriptor_;
  bool is_pipe_, damaged_ = false;
  uint64_t taken_ = 0, given_ = 0;
  z_stream gzip_{};
  std::vector<uint8_t> deflated_;  // empty unless the bytes are gzip
};

}  // namespace mobius
