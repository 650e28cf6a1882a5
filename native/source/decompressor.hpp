// The bytes of a file or pipe, decompressed.
#pragma once

#include <zlib.h>

#include <array>
#include <atomic>
#include <memory>

#include "common/batch.hpp"
#include "common/descriptor.hpp"

struct archive;

namespace mobius {

// libarchive reads zstd, xz, lz4 and bzip2. Its gzip reader is not used: that ignores the checksum,
// loses the last 64 KiB of a file that was cut, and holds back a pipe's bytes until it has as many.
class Decompressor {
 public:
  // Of the buffers that read() copies between. On AMD's Zen 3, a long copy is 25 times as slow if
  // its ends lie 16 bytes apart within their pages, as neighbours in the heap do.
  static constexpr size_t kAlignment = 64;

  // "-" is standard input. Once `stopping` is set, a pipe that has nothing to give has ended.
  Decompressor(const std::string& path, const std::atomic<bool>& stopping);
  Decompressor(const Decompressor&) = delete;
  ~Decompressor();

  // The next bytes, which stay until they are consumed. Empty at the end, or at the damage.
  Bytes peek();
  void consume(size_t count) {
    ready_ = ready_.subspan(count);
    given_ += count;
  }
  // Copies what is ready, and waits only if nothing is.
  size_t read(void* into, size_t size);
  // Whether a pipe has nothing to give within that time.
  bool would_wait(int milliseconds) const;

  const std::string& name() const { return name_; }
  uint64_t taken() const { return taken_; }  // as they are stored
  uint64_t given() const { return given_; }
  bool is_pipe() const { return is_pipe_; }
  // At the end: why it came early, if it did.
  const std::string& damage() const { return damage_; }
  bool cut_short() const { return cut_short_; }

 private:
  ssize_t take();
  bool open_archive();
  Bytes next_block();
  Bytes inflate_some();

  static constexpr size_t kBlockBytes = 64 << 10;

  alignas(kAlignment) std::array<uint8_t, kBlockBytes> stored_, inflated_;
  const std::string name_;
  const Descriptor descriptor_;
  const bool is_pipe_;
  const std::atomic<bool>& stopping_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  z_stream gzip_{};
  Bytes ready_;
  uint64_t taken_ = 0, given_ = 0;
  std::string damage_;
  bool is_gzip_ = false, at_end_ = false, has_taken_all_ = false, cut_short_ = false;
};

}  // namespace mobius
