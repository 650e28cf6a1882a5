#include "python/bindings.hpp"
#include "worker/live.hpp"
#include "worker/rings.hpp"

namespace mobius {
namespace {

// A switch that Python reaches, as it does BMv2: `exchange` takes a batch, and returns its answers.
class RemoteSwitch final : public Switch {
 public:
  explicit RemoteSwitch(nb::object exchange) : exchange_(share(std::move(exchange))) {}

  void lock() override {}
  void unlock() override {}
  void run(const RecordHead& head, Bytes frame, Batch& output) override {
    Batch batch;
    batch.add(head, frame);
    nb::gil_scoped_acquire acquired;
    const auto answers = nb::cast<nb::bytes>((*exchange_)(to_python(batch.bytes())));
    for_each_record(view(answers),
                    [&](const RecordHead& its, Bytes answer) { output.add(its, answer); });
  }

 private:
  const std::shared_ptr<nb::object> exchange_;
};

void set_embedded_switch(Worker& worker, nb::object device) {
  const nb::object capsule = device.attr("capsule")();
  void* const pointer = PyCapsule_GetPointer(capsule.ptr(), Switch::kCapsuleName);
  if (!pointer) throw nb::python_error();
  worker.set_switch({share(device), static_cast<Switch*>(pointer)});
}

auto locked(Worker& worker, auto&& work) {
  nb::gil_scoped_release released;
  const std::lock_guard lock(worker);
  return work();
}

// Returns the frames that the change has made for the switch.
nb::bytes change(Worker& worker, auto&& work) {
  const Batch answers = locked(worker, [&] {
    work();
    worker.publish();
    return std::exchange(worker.answers(), {});
  });
  return to_python(answers.bytes());
}

nb::bytes set_plugins(Worker& worker, const nb::list& listed, bool is_strict) {
  std::vector<PluginNode> nodes;
  for (nb::handle node : listed) {
    nodes.push_back({nb::cast<uint16_t>(node[0]), nb::cast<std::vector<size_t>>(node[1]),
                     node[2].is_none() ? nullptr : nb::cast<std::shared_ptr<Plugin>>(node[2])});
  }
  return change(worker, [&] { worker.set_plugins(std::move(nodes), is_strict); });
}

struct PluginStatus {
  uint16_t id;
  Counts counts, own_counts;
  std::string state;
  std::optional<std::string> last_error;
};

// As mobius.host.stats reads it.
nb::dict stats(Worker& worker) {
  Counts host, counts;
  std::map<std::string, Counts> lost;
  std::vector<PluginStatus> plugins;
  locked(worker, [&] {
    add_counts(host, worker.host_stats());
    counts = worker.counts();
    for (size_t reason = 0; const auto& [packets, bytes] : worker.losses().by_reason()) {
      lost[name_of(static_cast<Loss>(reason++))] = {{"packets", packets}, {"bytes", bytes}};
    }
    for (const auto& [id, next, plugin, packets] : worker.plugins().nodes()) {
      plugins.push_back(
          plugin ? PluginStatus{id, plugin->counts, plugin->own_counts(), plugin->state,
                                plugin->last_error}
                 : PluginStatus{id, {{"packets", packets}, {"errors", 0}}, {}, "running", {}});
    }
  });
  nb::dict result, by_id;
  for (const auto& [id, common, own, state, error] : plugins)
    by_id[nb::int_(id)] = nb::make_tuple(common, own, state, error);
  result["host"] = host;
  result["counts"] = counts;
  result["lost"] = lost;
  result["plugins"] = by_id;
  return result;
}

// For each rule: its gid and sid, how often it was tried, how often it alerted, its work and its
// time.
nb::list profile(Worker& worker) {
  const auto [rules, costs] = locked(
      worker, [&] { return std::pair(worker.detector().rules(), worker.detector().profile()); });
  auto confirmed = worker.merger()->confirmed();
  nb::list rows;
  for (size_t id = 0; id < costs.size(); ++id) {
    const detect::Signature& signature = rules->rules[id].signature;
    rows.append(nb::make_tuple(signature.gid, signature.sid, costs[id].hits,
                               confirmed[signature.key()], costs[id].work, costs[id].nanoseconds));
  }
  return rows;
}

void set_tunnel_ports(WorkerSettings& settings, nb::handle vxlan, nb::handle geneve,
                      nb::handle teredo) {
  const auto read = [](nb::handle listed) {
    std::bitset<65536> ports;
    for (nb::handle port : listed) ports.set(nb::cast<uint16_t>(port));
    return ports;
  };
  settings.tunnels = {read(vxlan), read(geneve), read(teredo)};
}

// What spans flows, and so is counted over all workers of a machine.
std::vector<SharedMemory*> shared_memories(Merger& merger) {
  return {&merger.thresholds().memory(), &merger.host_bits().memory()};
}

std::vector<int> share_tables(Merger& merger) {
  std::vector<int> descriptors;
  for (SharedMemory* memory : shared_memories(merger)) descriptors.push_back(memory->share());
  return descriptors;
}

void join_tables(Merger& merger, const std::vector<int>& descriptors) {
  const std::vector<SharedMemory*> memories = shared_memories(merger);
  for (size_t at = 0; at < memories.size(); ++at)
    memories[at]->join(at < descriptors.size() ? descriptors[at] : -1);
}

void bind_settings(nb::module_& module) {
  nb::class_<FlowSettings>(module, "FlowSettings")
      .def_rw("midstream", &FlowSettings::midstream)
      .def_rw("by_vlan", &FlowSettings::by_vlan)
      .def_rw("keeps_records", &FlowSettings::keeps_records)
      .def_rw("timeout_ns", &FlowSettings::timeout_ns)
      .def_rw("memory_cap", &FlowSettings::memory_cap);
  nb::class_<StreamSettings>(module, "StreamSettings")
      .def_rw("look_back", &StreamSettings::look_back)
      .def_rw("most_held", &StreamSettings::most_held)
      .def_rw("gap_segments", &StreamSettings::gap_segments)
      .def_rw("gap_bytes", &StreamSettings::gap_bytes)
      .def_rw("follows_acknowledgments", &StreamSettings::follows_acknowledgments)
      .def_rw("is_inline", &StreamSettings::is_inline);
  nb::class_<BlockSettings>(module, "BlockSettings")
      .def_rw("block_size", &BlockSettings::block_size)
      .def_rw("depth", &BlockSettings::depth)
      .def_rw("sizing", &BlockSettings::sizing);
  nb::class_<WorkerSettings>(module, "WorkerSettings")
      .def(nb::init<>())
      .def_ro("flows", &WorkerSettings::flows)
      .def_ro("streams", &WorkerSettings::streams)
      .def_ro("blocks", &WorkerSettings::blocks)
      .def_rw("index", &WorkerSettings::index)
      .def_rw("workers", &WorkerSettings::workers)
      .def_rw("reads_captures", &WorkerSettings::reads_captures)
      .def("set_tunnel_ports", set_tunnel_ports);
}

}  // namespace

void bind_workers(nb::module_& module) {
  using Rules = std::shared_ptr<const detect::RuleSet>;
  bind_settings(module);
  module.def("alerts_by_rule", [](const Merger& merger) {
    Counts alerts;
    for (const auto& [key, count] : without_gil([&] { return merger.confirmed(); }))
      alerts[std::to_string(key >> 32) + ':' + std::to_string(uint32_t(key))] = count;
    return alerts;
  });
  module.def("share_tables", share_tables, Released());
  module.def("join_tables", join_tables, Released());
  nb::class_<Worker>(module, "Worker")
      .def(nb::init<const WorkerSettings&, std::shared_ptr<Merger>, std::shared_ptr<BlockSink>>(),
           nb::arg(), nb::arg(), nb::arg().none())
      .def("set_embedded_switch", set_embedded_switch)
      .def("set_remote_switch",
           [](Worker& self, nb::object exchange) {
             self.set_switch(std::make_shared<RemoteSwitch>(exchange));
           })
      .def(
          "set_rules",
          [](Worker& self, Rules rules, const WorkerSettings& settings) {
            locked(self, [&] { self.set_rules(rules, settings); });
          },
          nb::arg().none(), nb::arg())
      .def("set_plugins", set_plugins)
      .def("feed",
           [](Worker& self, const nb::bytes& batch) {
             return to_python(
                 without_gil([&, reports = view(batch)] { return feed(self, reports); }).bytes());
           })
      .def("tick", [](Worker& self,
                      uint64_t clock_ns) { return change(self, [&] { self.tick(clock_ns); }); })
      .def("collect_counts",
           [](Worker& self) { return change(self, [&] { self.collect_all_counts(); }); })
      .def("finish", [](Worker& self) { return change(self, [&] { self.finish(); }); })
      .def("stats", stats)
      .def("profile", profile);

  nb::class_<AlertCaptures>(module, "AlertCaptures")
      .def("__init__",
           [](AlertCaptures* self, const nb::bytes& folder, uint64_t disk_cap, bool is_live) {
             new (self) AlertCaptures(raw(folder), disk_cap, is_live);
           })
      .def("serve", [](std::shared_ptr<AlertCaptures> self,
                       Merger& merger) { merger.save_packets(std::move(self)); })
      .def("lost_files", &AlertCaptures::lost_files)
      .def("failure", [](AlertCaptures& self) {
        return with_file_name(without_gil([&] { return self.failure(); }));
      });

  nb::class_<Link>(module, "Link")
      .def(nb::init<const std::string&>())
      .def(
          "serve",
          [](Link& self, Worker& worker, double seconds) {
            return self.serve(worker, std::chrono::duration<double>(seconds));
          },
          Released())
      .def("send",
           [](Link& self, const nb::bytes& batch) {
             without_gil([&, frames = view(batch)] { self.send(frames); });
           })
      .def("attach", &Link::attach, Released())
      .def("was_down", &Link::was_down, Released())
      .def("stats", &Link::stats, Released());

  nb::class_<Rings>(module, "Rings")
      .def(nb::init<std::vector<std::string>, std::vector<std::shared_ptr<Worker>>, bool>())
      .def("attach", &Rings::attach, Released())
      .def(
          "serve",
          [](Rings& self, size_t worker, double seconds) {
            return self.serve(worker, std::chrono::duration<double>(seconds));
          },
          Released())
      .def("flush", &Rings::flush, Released())
      .def("was_down", &Rings::was_down, Released())
      .def("stats", &Rings::stats, Released());
}

}  // namespace mobius
