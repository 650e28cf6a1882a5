#include "stream/stream_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "common/descriptor.hpp"

namespace mobius {
namespace {

std::string end_name(const FlowKey& key, int side) {
  const Address& address = key.addresses[side];
  char text[64];
  if (key.ip_version == 4) {
    std::snprintf(text, sizeof text, "%03d.%03d.%03d.%03d.%05d", address[0], address[1], address[2],
                  address[3], key.ports[side]);
  } else {
    std::snprintf(text, sizeof text, "%s.%05d", address_text(address, 6).c_str(), key.ports[side]);
  }
  return text;
}

std::string stream_name(const Block& block, int side) {
  const std::string name = end_name(block.key, side) + '-' + end_name(block.key, !side);
  const uint16_t vlan = block.first_vlans[side];
  return vlan ? name + "--" + std::to_string(vlan) : name;
}

std::string numbered(const std::string& name, int64_t copy) {
  return copy > 0 ? name + 'c' + std::to_string(copy) : name;
}

// Doubles and then bisects, since a port pair may be reused very many times.
int64_t free_copy_after(const std::string& path, int64_t taken) {
  const auto exists = [&](int64_t copy) {
    struct stat status;
    return lstat(numbered(path, copy).c_str(), &status) == 0;
  };
  int64_t free = taken + 1;
  while (exists(free)) taken = std::exchange(free, 2 * free);
  while (taken + 1 < free) {
    const int64_t middle = (taken + free) / 2;
    (exists(middle) ? taken : free) = middle;
  }
  return free;
}

}  // namespace

class StreamFiles::File {
 public:
  ~File() { close(); }

  bool is_open() const { return descriptor_ >= 0; }
  void close() {
    if (is_open()) ::close(std::exchange(descriptor_, -1));
  }

  // False if `flags` ask for a new file and there is one already.
  bool open(std::string path, int flags) {
    path_ = std::move(path);
    descriptor_ =
        ::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | flags, kFileMode);
    if (!is_open() && errno != EEXIST) throw FileError(path_);
    return is_open();
  }

  void write(Bytes bytes, int64_t position) {
    while (!bytes.empty()) {
      const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), position);
      if (written < 0) throw FileError(path_);
      bytes = bytes.subspan(written);
      position += written;
    }
  }

 private:
  int descriptor_ = -1;
  std::string path_;
};

void StreamFiles::take(const Block& block) {
  const auto entry = connections_.try_emplace(block.connection).first;
  std::array<Progress, 2>& streams = entry->second;
  // The last block takes the entry with it, also if a write fails.
  const auto leaving =
      block.last ? connections_.extract(entry) : decltype(connections_)::node_type{};
  for (const Conflict& conflict : block.conflicts) {
    Flaws& flaws = streams[conflict.side].flaws;
    ++flaws.conflicts;
    if (flaws.first_offset < 0) flaws.first_offset = conflict.offset;
  }
  for (const int side : {0, 1}) {
    Progress& stream = streams[side];
    write(block, side, stream);
    if (block.last && stream.flaws.first_offset >= 0) {
      stream.flaws.file = numbered(stream_name(block, side), stream.first_copy);
      stream.flaws.time_ns = block.time_ns;
      const std::lock_guard lock(mutex_);
      flaws_.push_back(std::move(stream.flaws));
    }
  }
}

void StreamFiles::write(const Block& block, int side, Progress& stream) {
  File file;
  Bytes rest = block.bytes;
  for (const SubBlock& part : block.parts) {
    const Bytes bytes = rest.first(part.length);
    rest = rest.subspan(part.length);
    if (part.side != side) continue;
    if (part.gap) {
      ++stream.flaws.gaps;
      stream.flaws.gap_bytes += part.gap;
      if (stream.flaws.first_offset < 0) stream.flaws.first_offset = part.offset - part.gap;
      stream.zeros += part.gap;
    }
    if (bytes.empty()) continue;
    if (stream.zeros > kMostZeros) {
      file.close();
      stream.copy = -1;
      stream.base = part.offset;
      stream.zeros = 0;
    }
    if (!file.is_open()) {
      const std::string path = folder_ + '/' + stream_name(block, side);
      if (stream.copy < 0) {
        create(path, stream, file);
      } else {
        file.open(numbered(path, stream.copy), 0);
      }
    }
    // Writing past the end of a file fills the gap with zeros.
    file.write(bytes, part.offset - stream.base);
  }
}

void StreamFiles::create(const std::string& path, Progress& stream, File& file) {
  int64_t copy = 0;
  while (!file.open(numbered(path, copy), O_EXCL)) copy = free_copy_after(path, copy);
  stream.copy = copy;
  if (stream.first_copy < 0) stream.first_copy = copy;
  ++files_;
}

}  // namespace mobius
