#include "source/decompressor.hpp"

#include <archive.h>
#include <fcntl.h>
#include <poll.h>

namespace mobius {
namespace {

constexpr uint8_t kFirstByteOfGzip = 0x1F;
constexpr int kStopCheckMilliseconds = 50;

bool has_input(int descriptor, int milliseconds) {
  pollfd input{descriptor, POLLIN, 0};
  return poll(&input, 1, milliseconds) > 0;
}

}  // namespace

Decompressor::Decompressor(const std::string& path, const std::atomic<bool>& stopping)
    : name_(path == "-" ? "standard input" : path),
      descriptor_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(path.c_str(), O_RDONLY | O_CLOEXEC),
                  name_),
      is_pipe_(lseek(descriptor_, 0, SEEK_CUR) < 0),
      stopping_(stopping),
      archive_(archive_read_new(), archive_read_free) {
  if (!archive_) throw std::bad_alloc();
  at_end_ = !open_archive();
  ready_ = next_block();
  if (ready_.empty() || ready_[0] != kFirstByteOfGzip) return;
  if (inflateInit2(&gzip_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  is_gzip_ = true;
  gzip_.next_in = const_cast<uint8_t*>(ready_.data());
  gzip_.avail_in = std::exchange(ready_, {}).size();
}

Decompressor::~Decompressor() {
  if (is_gzip_) inflateEnd(&gzip_);
}

bool Decompressor::open_archive() {
  archive* const reader = archive_.get();
  for (const auto support : {archive_read_support_filter_zstd, archive_read_support_filter_xz,
                             archive_read_support_filter_lz4, archive_read_support_filter_bzip2,
                             archive_read_support_format_raw, archive_read_support_format_empty}) {
    support(reader);
  }
  const auto supply = [](archive*, void* self, const void** block) -> la_ssize_t {
    *block = static_cast<Decompressor*>(self)->stored_.data();
    return static_cast<Decompressor*>(self)->take();
  };
  archive_entry* entry;
  int status = archive_read_open(reader, this, nullptr, supply, nullptr);
  if (status == ARCHIVE_OK) status = archive_read_next_header(reader, &entry);
  if (status < ARCHIVE_OK && damage_.empty()) damage_ = "its compressed data is cut or damaged";
  return status == ARCHIVE_OK;
}

ssize_t Decompressor::take() {
  // A signal ends the wait for a pipe's first bytes, when nobody can set `stopping_` yet.
  while (is_pipe_ && taken_ && !has_input(descriptor_, kStopCheckMilliseconds)) {
    if (stopping_) return 0;
  }
  const ssize_t count = ::read(descriptor_, stored_.data(), stored_.size());
  if (count < 0) damage_ = std::generic_category().message(errno);
  has_taken_all_ = !count;
  taken_ += std::max<ssize_t>(count, 0);
  return count;
}

Bytes Decompressor::next_block() {
  const void* block = nullptr;
  size_t size = 0;
  la_int64_t offset;
  const int status =
      at_end_ ? ARCHIVE_EOF : archive_read_data_block(archive_.get(), &block, &size, &offset);
  if (status == ARCHIVE_OK) return {static_cast<const uint8_t*>(block), size};
  at_end_ = true;
  if (status < ARCHIVE_OK && damage_.empty()) {
    cut_short_ = has_taken_all_ || stopping_;
    if (!cut_short_) damage_ = "its compressed data is damaged";
  }
  return {};
}

Bytes Decompressor::inflate_some() {
  gzip_.next_out = inflated_.data();
  gzip_.avail_out = inflated_.size();
  while (gzip_.avail_out == inflated_.size() && damage_.empty()) {
    const int status = inflate(&gzip_, Z_NO_FLUSH);
    if (status == Z_STREAM_END) {
      inflateReset(&gzip_);  // another member may follow
    } else if (status == Z_BUF_ERROR) {
      const Bytes block = next_block();
      cut_short_ |= block.empty() && gzip_.total_in;
      if (block.empty()) break;
      gzip_.next_in = const_cast<uint8_t*>(block.data());
      gzip_.avail_in = block.size();
    } else if (status != Z_OK) {
      damage_ = "its gzip data is damaged";
    }
  }
  return Bytes(inflated_).first(inflated_.size() - gzip_.avail_out);
}

Bytes Decompressor::peek() {
  if (ready_.empty()) ready_ = is_gzip_ ? inflate_some() : next_block();
  return ready_;
}

size_t Decompressor::read(void* into, size_t size) {
  Bytes bytes = peek();
  bytes = bytes.first(std::min(size, bytes.size()));
  copy_bytes(bytes, static_cast<uint8_t*>(into));
  consume(bytes.size());
  return bytes.size();
}

bool Decompressor::would_wait(int milliseconds) const {
  return is_pipe_ && ready_.empty() && !gzip_.avail_in && !has_input(descriptor_, milliseconds);
}

}  // namespace mobius
