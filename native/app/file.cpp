#include "app/file.hpp"

namespace mobius::app {
namespace {

constexpr size_t kHasherBytes = 512;

template <void (*read)(const File&, Values&)>
void of_each_file(const Transaction& transaction, Direction direction, Values& values) {
  for (const File& file : static_cast<const FileCarrier&>(transaction).files[direction])
    read(file, values);
}

// A file whose bytes have been let go keeps its place among the values.
void read_data(const File& file, Values& values) { values.add(file.bytes(), file.is_growing()); }

void read_name(const File& file, Values& values) { values.add_unless_empty(file.name()); }

void read_size(const File& file, Values& values) {
  if (file.is_closed()) values.add_number(file.size());
}

template <Hash kind>
void read_hash(const File& file, Values& values) {
  values.add_unless_empty(file.hash(kind));
}

}  // namespace

File::File(const Settings& settings, size_t limit, std::string_view name)
    : name_(name.substr(0, kLongestFileName)),
      limit_(settings.keeps_bodies ? limit : 0),
      is_sized_(settings.sizes_files) {
  for (size_t kind = 0; kind < settings.hashes_files.size(); ++kind) {
    if (!settings.hashes_files[kind]) continue;
    if (!hashes_) hashes_ = std::make_unique<Hashes>();
    hashes_->hashers[kind].emplace(static_cast<Hash>(kind));
  }
}

void File::append(Bytes bytes, Session& session) {
  if (is_closed_) return;
  const size_t kept = std::min<uint64_t>(bytes.size(), limit_ - std::min<uint64_t>(size_, limit_));
  if (bytes_.size() + kept > bytes_.capacity())
    bytes_.reserve(std::min(limit_, 2 * bytes_.size() + kept));
  bytes_.append(as_text(bytes.first(kept)));
  if (limit_ && counts_loss_ && kept < bytes.size())
    session.lose(Loss::kBodyLimit, bytes.size() - kept, size_ <= limit_);
  size_ += bytes.size();
  if (!hashes_) return;
  for (auto& hasher : hashes_->hashers) {
    if (hasher) hasher->add(bytes);
  }
}

void File::append_gap(uint64_t length) {
  size_ += length;
  bytes_.resize(std::min<uint64_t>(size_, limit_));
}

void File::close(bool is_whole) {
  if (std::exchange(is_closed_, true) || !hashes_) return;
  for (size_t kind = 0; auto& hasher : hashes_->hashers) {
    if (hasher && is_whole) hashes_->digests[kind] = hasher->finish();
    hasher.reset();
    ++kind;
  }
}

bool File::wants_more() const {
  return !is_closed_ && ((limit_ && size_ <= limit_) || hashes_ || is_sized_);
}

void File::release_bytes() { std::string().swap(bytes_); }

const std::string& File::hash(Hash kind) const {
  static const std::string none;
  return hashes_ ? hashes_->digests[static_cast<size_t>(kind)] : none;
}

size_t File::memory() const {
  return sizeof *this + name_.capacity() + bytes_.capacity() + (hashes_ ? kHasherBytes : 0);
}

// The newest file keeps its bytes, for a rule that also reads what the message has yet to bring.
void FileCarrier::on_inspected(Direction direction) {
  std::vector<File>& own = files[direction];
  const size_t done = stage(direction) == kComplete ? own.size() : own.size() - !own.empty();
  for (File& file : std::span(own).first(done)) file.release_bytes();
}

size_t FileCarrier::memory() const {
  size_t memory = 0;
  for (const auto& own : files) {
    for (const File& file : own) memory += file.memory();
  }
  return memory;
}

std::vector<Buffer> with_file_buffers(std::array<Stage, 2> stages, std::vector<Buffer> buffers) {
  constexpr uint8_t kShown = Buffer::kGrows | Buffer::kRepeats, kHidden = kShown | Buffer::kHidden;
  buffers.insert(buffers.end(),
                 {{"file.data", stages, of_each_file<read_data>, kShown, "file_data"},
                  {"file.name", stages, of_each_file<read_name>, kShown},
                  {"file.size", stages, of_each_file<read_size>, kHidden},
                  {"file.md5", stages, of_each_file<read_hash<Hash::kMd5>>, kHidden},
                  {"file.sha1", stages, of_each_file<read_hash<Hash::kSha1>>, kHidden},
                  {"file.sha256", stages, of_each_file<read_hash<Hash::kSha256>>, kHidden}});
  return buffers;
}

}  // namespace mobius::app
