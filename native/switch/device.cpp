#include "device.hpp"

namespace mobius::embedded {
namespace {

constexpr uint32_t kRequestUpdates = 4;
constexpr size_t kUpdatesPerTurn = 256;  // packets get their turn in between

class Updates {
 public:
  explicit Updates(Wire request) {
    for_each_bytes(request, kRequestUpdates, [&](Wire update) { updates_.push_back(update); });
  }

  // Applies the next few updates, and says whether there are more.
  bool advance(Pipeline& pipeline, bool for_program) {
    Writer writer(pipeline, for_program);
    for (const size_t end = std::min(next_ + kUpdatesPerTurn, updates_.size()); next_ < end;
         ++next_) {
      try {
        if (!writer.apply(updates_[next_])) unapplied.push_back({next_, {Code::kOk, ""}});
      } catch (const Refusal& refusal) {
        unapplied.push_back({next_, refusal});
      } catch (const protozero::exception&) {
        unapplied.push_back({next_, kUndecodable});
      }
    }
    pipeline.finish_writes();
    return next_ < updates_.size();
  }

  std::vector<Unapplied> unapplied;

 private:
  std::vector<Wire> updates_;
  size_t next_ = 0;
};

}  // namespace

void Device::load(const std::string& library, const Layout& layout, Wire entries, uint32_t queues) {
  auto loaded = std::make_unique<Pipeline>(library, layout, queues);
  Updates updates(entries);
  while (updates.advance(*loaded, true)) continue;
  for (const Unapplied& entry : updates.unapplied) {
    if (entry.refusal.code == Code::kAlreadyExists) continue;  // the first of two equal keys wins
    throw std::runtime_error(std::string("a constant entry is bad: ") + entry.refusal.message);
  }
  with_pipeline([&](auto& pipeline) { pipeline.swap(loaded); });
}

void Device::adopt(Device& other) {
  auto taken = other.with_pipeline([](auto& pipeline) { return std::move(pipeline); });
  with_pipeline([&](auto& pipeline) { pipeline.swap(taken); });
}

std::optional<std::vector<std::string>> Device::read(Wire entity) {
  const std::lock_guard held(mutex_);
  Responses responses{[this] { unlock(), lock(); }};
  if (!read_entity(*pipeline_, entity, responses)) return {};
  return std::move(responses.serialized);
}

std::vector<Unapplied> Device::write(Wire request) {
  Updates updates(request);
  while (with_pipeline([&](auto& pipeline) { return updates.advance(*pipeline, false); })) continue;
  return std::move(updates.unapplied);
}

void Device::process(Bytes batch, Batch& output) {
  for_each_record(batch, [](const RecordHead&, Bytes) {});  // a bad batch changes nothing
  const std::lock_guard lock(mutex_);
  for_each_record(batch, [&](const RecordHead& head, Bytes frame) { run(head, frame, output); });
}

}  // namespace mobius::embedded
