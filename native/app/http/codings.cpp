#include "app/http/codings.hpp"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <malloc.h>
#include <zlib.h>

#include <utility>

namespace mobius::app::http {

class Decompressor::Codec {
 public:
  virtual ~Codec() = default;
  virtual Result add(Bytes bytes, const Sink& sink) = 0;
  virtual size_t memory() const = 0;

  bool has_ended = false;
};

namespace {

using Result = Decompressor::Result;

constexpr size_t kPieceBytes = 16 << 10;
// A format with no magic number is tried on this much.
constexpr size_t kTrialBytes = 256;
// Brotli's usual window of 4 MiB, and its tables.
constexpr size_t kMostBrotliBytes = 5 << 20;

class Zlib final : public Decompressor::Codec {
 public:
  explicit Zlib(bool has_header) : has_header_(has_header) {
    constexpr int kEitherHeader = 32;
    if (inflateInit2(&stream_, has_header ? MAX_WBITS + kEitherHeader : -MAX_WBITS) != Z_OK)
      throw std::bad_alloc();
  }
  ~Zlib() override { inflateEnd(&stream_); }

  Result add(Bytes bytes, const Decompressor::Sink& sink) override {
    stream_.next_in = bytes.data();
    stream_.avail_in = bytes.size();
    uint8_t piece[kPieceBytes];
    do {
      // Another member of a gzip file may follow. Anything else is ignored, as browsers do.
      if (has_ended) {
        is_done_ |= !has_header_ || (stream_.avail_in && *stream_.next_in != 0x1F);
        if (is_done_ || !stream_.avail_in) break;
        inflateReset(&stream_);
      }
      stream_.next_out = piece;
      stream_.avail_out = sizeof piece;
      const int status = inflate(&stream_, Z_NO_FLUSH);
      has_ended = status == Z_STREAM_END;
      if (const Result result = sink({piece, stream_.next_out}); result != Result::kOk)
        return result;
      if (status != Z_OK && status != Z_BUF_ERROR && !has_ended) return Result::kDamaged;
    } while (stream_.avail_in || !stream_.avail_out);
    return Result::kOk;
  }
  size_t memory() const override { return 40 << 10; }

 private:
  z_stream stream_{};
  const bool has_header_;
  bool is_done_ = false;
};

class Brotli final : public Decompressor::Codec {
 public:
  Brotli() : state_(BrotliDecoderCreateInstance(allocate, release, this)) {
    if (!state_) throw std::bad_alloc();
  }
  ~Brotli() override { BrotliDecoderDestroyInstance(state_); }

  Result add(Bytes bytes, const Decompressor::Sink& sink) override {
    const uint8_t* next = bytes.data();
    size_t left = bytes.size();
    uint8_t piece[kPieceBytes];
    for (size_t room = 0; !has_ended && !room;) {
      uint8_t* end = piece;
      room = sizeof piece;
      const auto status = BrotliDecoderDecompressStream(state_, &left, &next, &room, &end, nullptr);
      has_ended = status == BROTLI_DECODER_RESULT_SUCCESS;
      if (const Result result = sink({piece, end}); result != Result::kOk) return result;
      if (status == BROTLI_DECODER_RESULT_ERROR)
        return was_refused_ ? Result::kTooLarge : Result::kDamaged;
    }
    return Result::kOk;
  }
  size_t memory() const override { return memory_; }

 private:
  static void* allocate(void* self, size_t size) {
    Brotli& owner = *static_cast<Brotli*>(self);
    owner.was_refused_ |= size > kMostBrotliBytes || owner.memory_ > kMostBrotliBytes;
    void* const block = owner.was_refused_ ? nullptr : malloc(size);
    owner.memory_ += malloc_usable_size(block);
    return block;
  }
  static void release(void* self, void* block) {
    static_cast<Brotli*>(self)->memory_ -= malloc_usable_size(block);
    free(block);
  }

  size_t memory_ = 0;
  bool was_refused_ = false;
  BrotliDecoderState* const state_;
};

bool has_zlib_header(Bytes opening) {
  if (opening.size() < 2) return false;
  return be16(opening.data()) == 0x1F8B || (opening[0] == 0x78 && be16(opening.data()) % 31 == 0);
}

}  // namespace

Decompressor::Decompressor(Coding coding) : coding_(coding) {}
Decompressor::~Decompressor() = default;

Result Decompressor::add(Bytes bytes, const Sink& sink) {
  if (!has_started_) {
    const size_t taken = std::min(bytes.size(), kTrialBytes - opening_.size());
    opening_ += as_text(bytes.first(taken));
    bytes = bytes.subspan(taken);
    if (opening_.size() < kTrialBytes && !has_zlib_header(as_bytes(opening_))) return Result::kOk;
    if (const Result result = start(false, sink); result != Result::kOk) return result;
  }
  return codec_ ? codec_->add(bytes, sink) : sink(bytes);
}

Result Decompressor::finish(bool is_whole, const Sink& sink) {
  return has_started_ ? Result::kOk : start(is_whole, sink);
}

Result Decompressor::start(bool must_end, const Sink& sink) {
  has_started_ = true;
  const std::string opening = std::exchange(opening_, {});
  const auto make = [&]() -> std::unique_ptr<Codec> {
    if (coding_ == Coding::kBrotli) return std::make_unique<Brotli>();
    return std::make_unique<Zlib>(false);
  };
  if (has_zlib_header(as_bytes(opening))) {
    codec_ = std::make_unique<Zlib>(true);
  } else {
    size_t decoded = 0;
    const std::unique_ptr<Codec> trial = make();
    const Result result = trial->add(as_bytes(opening), [&](Bytes piece) {
      return (decoded += piece.size()) > kPieceBytes ? Result::kUnwanted : Result::kOk;
    });
    const bool is_plain =
        result == Result::kDamaged ||
        (result == Result::kOk && (trial->has_ended ? !decoded && opening.size() > 8 : must_end));
    if (!is_plain) codec_ = make();
  }
  return codec_ ? codec_->add(as_bytes(opening), sink) : sink(as_bytes(opening));
}

size_t Decompressor::memory() const {
  return sizeof *this + opening_.capacity() + (codec_ ? codec_->memory() : 0);
}

}  // namespace mobius::app::http
