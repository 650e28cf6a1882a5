// Loading, and the state that outlives a packet. forwarding.cpp has the rest of the class.
#include "pipeline.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <system_error>

namespace mobius::embedded {
namespace {

constexpr size_t kMostWaitingDigests = 1 << 16, kMostWaitingMessages = 1 << 14;

std::shared_ptr<void> open_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw std::runtime_error(dlerror());
  return {library, dlclose};
}

const Program& find_program(void* library) {
  const void* program = dlsym(library, "mobius_program");
  if (!program) throw std::runtime_error(dlerror());
  return *static_cast<const Program*>(program);
}

// Pages cost nothing until they are written.
std::shared_ptr<void> map_zeros(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "registers");
  madvise(pages, bytes, MADV_NOHUGEPAGE);  // or each array that is touched at all would take 2 MiB
  return {pages, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

}  // namespace

Pipeline::Pipeline(const std::string& library, const Layout& layout, uint32_t priority_queues)
    : library_(open_library(library)),
      program_(find_program(library_.get())),
      memory_(map_zeros(layout.memory_bytes + kSlack)),
      arrays_(layout.arrays),
      priority_queues_(priority_queues),
      views_(layout.tables.size()),
      headers_(program_.header_bytes + kSlack) {
  tables = views_.data();
  memory = static_cast<uint8_t*>(memory_.get());

  std::unordered_map<size_t, std::pair<std::shared_ptr<Store>, Word>> shared;
  for (const SweepLayout& sweep : layout.sweeps) {
    const auto store = std::make_shared<Store>();
    for (size_t lane = 0; lane < sweep.tables.size(); ++lane) {
      shared[sweep.tables[lane]] = {store, Word{1} << lane};
    }
  }
  for (size_t i = 0; i < layout.tables.size(); ++i) {
    const auto& [store, bit] = shared.try_emplace(i, std::make_shared<Store>(), 1).first->second;
    tables_by_id_[layout.tables[i].id] =
        &tables_.emplace_back(layout.tables[i], views_[i], store, bit, blocks_);
  }
  for (const SweepLayout& sweep : layout.sweeps) {
    std::vector<Table*> lanes;
    for (const Word table : sweep.tables) lanes.push_back(&tables_[table]);
    sweeps_.emplace_back(std::move(lanes), sweep.descending);
  }
  for (const ProfileLayout& profile : layout.profiles) {
    profiles.emplace_back(profile, tables_[profile.table].layout());
  }
}

Table* Pipeline::find_table(uint32_t id) {
  const auto found = tables_by_id_.find(id);
  return found == tables_by_id_.end() ? nullptr : found->second;
}

void Pipeline::finish_writes() {
  for (Sweep& each : sweeps_) each.refresh();
}

const Word* Pipeline::build(const TableView& table, const Word* exact) {
  return tables_[&table - tables].block(exact);
}

const SweepView& Pipeline::aim(size_t sweep, const Word* context, size_t words, Guard guard) {
  return sweeps_[sweep].aim({context, words}, guard);
}

void Pipeline::digest(uint32_t list, const Word* values, size_t words) {
  if (!wanted_digests.contains(list)) return;
  if (digests.size() < kMostWaitingDigests) {
    digests.push_back({list, {values, values + words}});
  } else {
    ++losses.digests;
  }
}

void Pipeline::log(uint32_t message, const Word* values, size_t words) {
  if (messages.size() < kMostWaitingMessages) {
    messages.push_back({message, {values, values + words}});
  } else {
    ++losses.messages;
  }
}

void Pipeline::fail_assertion() {
  has_failed_ = true;
  budget = -1;
}

const Word* Pipeline::choose(const Direct& entry, Word hash) {
  return static_cast<const Resources&>(entry).group->choose(hash, down_ports);
}

Word Pipeline::random(Word low, Word high) {
  return std::uniform_int_distribution<Word>(low, high)(random_);
}

}  // namespace mobius::embedded
