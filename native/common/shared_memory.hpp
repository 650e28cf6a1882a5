// Memory under a lock, which is one process's until it gives others its descriptor. It has no name,
// so no other user can reach it.
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>

#include "common/descriptor.hpp"

namespace mobius {

class SharedMemory {
  struct alignas(64) Head {
    pthread_mutex_t mutex;  // among processes, and given up by one that dies
    bool is_abandoned;
  };

 public:
  class Lock {
   public:
    explicit Lock(SharedMemory& memory) : own_(memory.mutex_), head_(memory.acquire()) {}
    ~Lock() {
      if (head_) pthread_mutex_unlock(&head_->mutex);
    }
    // Null if a process that is stopped holds the lock.
    void* bytes() const { return head_ ? head_ + 1 : nullptr; }
    // True once after a holder has died, perhaps in the middle of a change.
    bool was_abandoned() { return std::exchange(head_->is_abandoned, false); }

   private:
    const std::lock_guard<std::mutex> own_;
    Head* const head_;
  };

  // It starts as zeros.
  explicit SharedMemory(size_t size) : size_(sizeof(Head) + size), head_(map(-1)) { make_lock(); }

  // For join() in another process. The descriptor stays this object's.
  int share() {
    const std::lock_guard lock(mutex_);
    if (file_) return *file_;
    Descriptor file(memfd_create("mobius", MFD_CLOEXEC), kName);
    if (fchmod(file, 0600) || ftruncate(file, size_)) throw FileError(kName);
    const auto old = std::exchange(head_, map(file));
    const auto* const from = reinterpret_cast<const uint64_t*>(old.get());
    auto* const to = reinterpret_cast<uint64_t*>(head_.get());
    for (size_t word = 0; word < size_ / sizeof *to; ++word) {
      if (from[word]) to[word] = from[word];  // so that unused pages stay unmade
    }
    make_lock();
    return file_.emplace(std::move(file));
  }

  // Gives up its own contents for those of another's share().
  void join(int descriptor) {
    const std::lock_guard lock(mutex_);
    Descriptor file(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), kName);
    struct stat status;
    if (fstat(file, &status) || size_t(status.st_size) != size_)
      throw FileError(kName, "it is of another version of Mobius");
    head_ = map(file);
    file_ = std::move(file);
  }

 private:
  static constexpr char kName[] = "the workers' shared memory";
  static constexpr std::chrono::milliseconds kLongestWait{500};

  std::shared_ptr<Head> map(int file) const {
    const int kind = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void* const start = mmap(nullptr, size_, PROT_READ | PROT_WRITE, kind, file, 0);
    if (start == MAP_FAILED) throw FileError(kName);
    return {static_cast<Head*>(start), [size = size_](Head* head) { munmap(head, size); }};
  }

  void make_lock() {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&head_->mutex, &kind);
  }

  // A holder that has stalled is waited for only once.
  Head* acquire() {
    int result = pthread_mutex_trylock(&head_->mutex);
    if (result == EBUSY && !is_stalled_) {
      const std::chrono::nanoseconds end =
          std::chrono::steady_clock::now().time_since_epoch() + kLongestWait;
      const timespec deadline{end.count() / 1'000'000'000, end.count() % 1'000'000'000};
      result = pthread_mutex_clocklock(&head_->mutex, CLOCK_MONOTONIC, &deadline);
    }
    if (result == EOWNERDEAD) {
      head_->is_abandoned = true;
      result = pthread_mutex_consistent(&head_->mutex);
    }
    is_stalled_ = result;
    return is_stalled_ ? nullptr : head_.get();
  }

  const size_t size_;
  std::mutex mutex_;
  std::shared_ptr<Head> head_;
  std::optional<Descriptor> file_;
  bool is_stalled_ = false;
};

}  // namespace mobius
