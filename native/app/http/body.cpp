#include "app/http/body.hpp"

namespace mobius::app::http {
namespace {

constexpr size_t kMostCodings = 3;
// Past this, a body is a bomb: so many bytes of output, and so many more for each one received.
constexpr uint64_t kFreeOutput = 1 << 20, kMostRatio = 256;

std::string file_name_of(const Exchange& exchange, Direction direction) {
  const auto disposition = exchange.heads[direction].find("content-disposition");
  if (auto named = parameter_of(disposition.value_or(""), "filename")) return std::move(*named);
  std::string path;
  append_normal_path(exchange.target().path, path);
  return path;
}

}  // namespace

Body::Body(Exchange& exchange, Direction direction, Session& session)
    : exchange_(exchange), direction_(direction), session_(session) {
  const Head& head = exchange.heads[direction];
  const Settings& settings = session.settings();
  const size_t limit = settings.body_limits[direction];
  const std::string_view type = head.find("content-type").value_or("");
  const std::string boundary = direction == kToServer && starts_with_word(type, "multipart/")
                                   ? parameter_of(type, "boundary").value_or("")
                                   : "";
  if (!boundary.empty() && boundary.size() <= Multipart::kLongestBoundary) {
    exchange.form = std::make_unique<File>(settings, limit);
    multipart_ = std::make_unique<Multipart>(boundary, exchange.files[direction], session);
  } else {
    exchange.files[direction].emplace_back(settings, limit, file_name_of(exchange, direction));
  }
  for (const auto name : {"content-encoding", "transfer-encoding"})
    add_codings(head.find(name).value_or(""));
}

void Body::add_codings(std::string_view list) {
  while (!list.empty() && !stopped_) {
    const std::string name = lowered(trimmed(take_until(list, ',')));
    const bool is_zlib = name.ends_with("gzip") || name.ends_with("deflate");
    if (name == "zstd" || name == "lzma" || name.ends_with("compress")) {
      stop_unless_ok(Result::kDamaged);
    } else if ((is_zlib || name == "br") && layers_.size() == kMostCodings) {
      stop_unless_ok(Result::kTooLarge);
    } else if (is_zlib || name == "br") {
      using enum Decompressor::Coding;
      layers_.insert(layers_.begin(), std::make_unique<Decompressor>(is_zlib ? kZlib : kBrotli));
    }
  }
}

void Body::add(Bytes bytes) {
  received_ += bytes.size();
  if (stopped_) return session_.lose(*stopped_, bytes.size(), false);
  if (layers_.empty()) {
    store(bytes);
  } else {
    const Result result = layers_[0]->add(bytes, sink_after(0));
    if (result == Result::kDamaged) exchange_.flag(Anomaly::kGzipDecompressionFailed);
    stop_unless_ok(result);
  }
}

Decompressor::Sink Body::sink_after(size_t layer) {
  return [this, layer](Bytes bytes) {
    if ((decoded_ += bytes.size()) > kFreeOutput + kMostRatio * received_) {
      exchange_.flag(Anomaly::kCompressionBomb);
      return Result::kTooLarge;
    }
    return layer + 1 < layers_.size() ? layers_[layer + 1]->add(bytes, sink_after(layer + 1))
                                      : store(bytes);
  };
}

Body::Result Body::store(Bytes bytes) {
  file().append(bytes, session_);
  if (multipart_) multipart_->add(bytes);
  return multipart_ || file().wants_more() ? Result::kOk : Result::kUnwanted;
}

void Body::stop_unless_ok(Result result) {
  if (result == Result::kOk) return;
  stopped_ = result == Result::kUnwanted  ? Loss::kBodyLimit
             : result == Result::kDamaged ? Loss::kUnparsed
                                          : Loss::kParserLimit;
  // The file has counted that it met its limit.
  session_.lose(*stopped_, 0, result != Result::kUnwanted);
  layers_.clear();
}

// Zeros keep later bytes at their offsets, and keep a pattern from matching across the gap.
void Body::skip(uint64_t length) {
  has_gap_ = true;
  if (!layers_.empty()) stop_unless_ok(Result::kDamaged);
  if (stopped_) return;
  file().append_gap(length);
  if (multipart_) multipart_->finish();
}

void Body::finish(bool is_whole) {
  for (size_t layer = 0; layer < layers_.size(); ++layer)
    stop_unless_ok(layers_[layer]->finish(is_whole, sink_after(layer)));
  if (multipart_) multipart_->finish();
  file().close(is_whole && !has_gap_ && !stopped_);
}

size_t Body::memory() const {
  size_t memory = sizeof *this + (multipart_ ? multipart_->memory() : 0);
  for (const auto& layer : layers_) memory += layer->memory();
  return memory;
}

}  // namespace mobius::app::http
