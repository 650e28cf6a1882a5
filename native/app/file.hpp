// A body, an attachment or a transfer, as rules read it.
#pragma once

#include <optional>

#include "app/session.hpp"
#include "common/encodings.hpp"

namespace mobius::app {

// A transaction keeps no more. The bytes of further files are counted as lost.
constexpr size_t kMostFiles = 256;
constexpr size_t kLongestFileName = 4096;

class File {
 public:
  // Keeps the first `limit` bytes if rules read bodies, and counts the rest as lost.
  File(const Settings& settings, size_t limit, std::string_view name = {});

  void append(Bytes bytes, Session& session);
  // Bytes that the capture lacks are kept as zeros.
  void append_gap(uint64_t length);
  // For a part of a body that counts its own loss.
  void count_no_loss() { counts_loss_ = false; }
  // A file that is not whole has no hash.
  void close(bool is_whole);
  // Whether append() would make use of more bytes. Decoding them may be costly.
  bool wants_more() const;
  void release_bytes();

  const std::string& name() const { return name_; }
  Bytes bytes() const { return as_bytes(bytes_); }
  uint64_t size() const { return size_; }
  bool is_closed() const { return is_closed_; }
  bool is_growing() const { return !is_closed_ && size_ < limit_; }
  const std::string& hash(Hash kind) const;
  size_t memory() const;

 private:
  struct Hashes {
    std::array<std::optional<Hasher>, 3> hashers;
    std::array<std::string, 3> digests;
  };

  std::string name_, bytes_;
  std::unique_ptr<Hashes> hashes_;
  uint64_t size_ = 0;
  size_t limit_;  // 0 if no bytes are kept
  bool is_sized_, is_closed_ = false, counts_loss_ = true;
};

// A transaction that carries files. Only the last of a direction may be open.
class FileCarrier : public Transaction {
 public:
  std::array<std::vector<File>, 2> files;

  void on_inspected(Direction direction) override;
  // Of the files alone.
  size_t memory() const override;
};

// `buffers`, with file.data, file.name and the hidden buffers of a FileCarrier, read from `stages`.
std::vector<Buffer> with_file_buffers(std::array<Stage, 2> stages, std::vector<Buffer> buffers);

}  // namespace mobius::app
