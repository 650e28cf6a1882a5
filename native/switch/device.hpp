// The switch as its threads see it: one pipeline, which each of them uses in turn.
#pragma once

#include "common/fair_mutex.hpp"
#include "common/switch.hpp"
#include "control.hpp"

namespace mobius::embedded {

// An update that was refused, or, with Code::kOk, one of an entity that is the caller's to write.
struct Unapplied {
  size_t index;
  Refusal refusal;
};

class Device final : public Switch {
 public:
  void lock() override { mutex_.lock(); }
  void unlock() override { mutex_.unlock(); }
  void run(const RecordHead& head, Bytes frame, Batch& output) override {
    if (pipeline_) pipeline_->process(head, frame, output);
  }

  // Calls `use` with the pipeline's pointer, which is null until a program is loaded.
  template <typename Use>
  auto with_pipeline(Use use) {
    const std::lock_guard lock(mutex_);
    return use(pipeline_);
  }

  // `entries` is a WriteRequest with the entries that the program itself declares.
  void load(const std::string& library, const Layout& layout, Wire entries, uint32_t queues);
  // Takes the other's pipeline, with all that was written to it, in place of its own.
  void adopt(Device& other);
  std::vector<Unapplied> write(Wire request);
  // Serialized ReadResponses, or nothing for an entity that is the caller's to read. Packets get
  // turns meanwhile, so the caller keeps writes and loads away.
  std::optional<std::vector<std::string>> read(Wire entity);
  // Appends to `output`. Without a program, every frame is dropped.
  void process(Bytes batch, Batch& output);

 private:
  FairMutex mutex_;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace mobius::embedded
