#include "source/capture_reader.hpp"

#include "common/host_headers.hpp"

namespace mobius {
namespace {

constexpr size_t kBatchBytes = 256 << 10, kBatchPackets = 512;
constexpr size_t kMostOpenFiles = 64, kPrefetchAhead = 4096;
constexpr int kJumpWaitMilliseconds = 100;

}  // namespace

CaptureReader::CaptureReader(const std::vector<CaptureSource>& sources, const std::string& filter,
                             uint16_t ingress_port)
    : ingress_port_(ingress_port) {
  if (!filter.empty()) filter_.emplace(filter);
  for (const auto& [path, files] : sources) {
    if (!files) {
      add_source(path, sources.size() == 1);
      continue;
    }
    const size_t before = waiting_.size();
    for (const std::string& file : *files) {
      try {
        add_source(file, false);
      } catch (const NotACapture& error) {
        warnings_.push_back(std::string("skipped ") + error.what());
      }
    }
    if (waiting_.size() == before) {
      throw FileError(path, "the folder holds no pcap or pcapng capture");
    }
  }
  std::ranges::sort(waiting_);
}

// A file is opened again when its time has come, so that there can be any number of them.
void CaptureReader::add_source(const std::string& path, bool is_only) {
  auto file = std::make_unique<CaptureFile>(path, stopping_);
  if (is_only || file->is_pipe() || path == "-") return unread_.push_back(std::move(file));
  uint64_t first_ns = 0;
  try {
    if (file->advance()) first_ns = file->frame().time_ns;
    // The second packet keeps a stray first timestamp from putting the file out of turn.
    if (file->advance()) first_ns = std::min(first_ns, file->frame().time_ns);
  } catch (const FileError&) {
    if (!file->packets()) throw;
  }
  waiting_.emplace_back(first_ns, path);
}

bool CaptureReader::advance(CaptureFile& file) {
  if (file.advance()) return true;
  finished_bytes_ += file.position();
  if (file.cut_short() && !stopping_) {
    const std::lock_guard lock(mutex_);
    warnings_.push_back(file.name() + ": the capture is cut short after packet " +
                        std::to_string(file.packets()));
  }
  return false;
}

// The one with the earliest frame, which it moves to the back of `open_`. Null at the end.
CaptureFile* CaptureReader::next_file() {
  const auto time_of = [](const File& file) { return file->frame().time_ns; };
  while (true) {
    for (; !unread_.empty(); unread_.pop_back()) {
      if (advance(*unread_.back())) open_.push_back(std::move(unread_.back()));
    }
    const auto earliest = std::ranges::min_element(open_, {}, time_of);
    if (waiting_.empty() || open_.size() >= kMostOpenFiles ||
        (!open_.empty() && time_of(*earliest) <= waiting_.front().first)) {
      if (open_.empty()) return nullptr;
      std::rotate(earliest, earliest + 1, open_.end());
      return open_.back().get();
    }
    unread_.push_back(std::make_unique<CaptureFile>(waiting_.front().second, stopping_));
    waiting_.pop_front();
  }
}

// Appends the file's frame, unless the filter refuses it. False if a pipe has no more for now.
bool CaptureReader::add_frame(Batch& batch, CaptureFile& file) {
  const CapturedFrame& frame = file.frame();
  const uint64_t time_ns = frame.time_ns;
  const uint32_t length = frame.made_header.size() + frame.bytes.size();
  const size_t size = sizeof(from_host_t) + length;
  uint8_t* const record = batch.room_for(size + 2 * kPrefetchAhead);
  prefetch(record + kPrefetchAhead, sizeof(RecordHead) + size, true);
  uint8_t* const bytes = record + sizeof(from_host_t);
  copy_bytes(frame.bytes, copy_bytes(frame.made_header, bytes));
  from_host_t& header = *new (record) from_host_t(order(OP_PACKET));
  header.ingress_port = ingress_port_;
  header.wire_length = frame.wire_length;
  header.number = packets_ + 1;
  packets_.store(header.number, std::memory_order_relaxed);
  header.time_ns = clock_ns_;
  const bool is_wanted = !filter_ || filter_->accepts({bytes, length}, frame.wire_length);
  if (is_wanted) batch.add({uint32_t{sizeof header} + length, CPU_PORT, time_ns});

  const bool is_jump = clock_.is_jump(time_ns);
  const bool has_next = !file.would_wait(is_jump ? kJumpWaitMilliseconds : 0);
  unread_.push_back(std::move(open_.back()));
  open_.pop_back();
  const CaptureFile* next = is_jump && has_next ? next_file() : nullptr;
  clock_ns_ = next ? clock_.advance(time_ns, next->frame().time_ns) : clock_.advance(time_ns);
  header.time_ns = clock_ns_;
  return has_next;
}

void CaptureReader::fill(Batch& batch, uint64_t last_number) {
  for (size_t count = 0; batch.bytes().size() < kBatchBytes && packets_ < last_number; ++count) {
    if (stopping_ || (count >= kBatchPackets && !batch.empty())) return;
    CaptureFile* const file = next_file();
    if (!file || (!add_frame(batch, *file) && !batch.empty())) return;
  }
}

void CaptureReader::read(Batch& batch, uint64_t last_number) {
  batch.clear();
  try {
    if (!failure_) fill(batch, last_number);
  } catch (const FileError&) {
    failure_ = std::current_exception();
  }
  if (failure_ && batch.empty()) std::rethrow_exception(failure_);
  uint64_t position = finished_bytes_;
  for (const auto* files : {&open_, &unread_}) {
    for (const File& file : *files) position += file->position();
  }
  position_ = position;
}

}  // namespace mobius
