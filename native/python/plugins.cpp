#include "python/bindings.hpp"
#include "worker/recorders.hpp"

namespace mobius {
namespace {

// Calls a mobius.host.runner.Runner, once for a batch.
class RunnerCalls {
 public:
  RunnerCalls(Plugin& plugin, nb::object runner)
      : plugin_(plugin), runner_(share(std::move(runner))) {}

  size_t judge(const char* method, std::span<Verdict> verdicts, auto&& describe) {
    nb::gil_scoped_acquire acquired;
    const nb::object given = runner_->attr(method)(describe());
    size_t handled = 0;
    for (nb::handle verdict : given)
      verdicts[handled++] = named<Verdict>(text(verdict.attr("value")));
    if (handled < verdicts.size()) plugin_.counts["bypassed"] += verdicts.size() - handled;
    take_events();
    return handled;
  }

  void close() {
    nb::gil_scoped_acquire acquired;
    runner_->attr("close")();
    take_events();
  }

  void take_events() {
    nb::gil_scoped_acquire acquired;
    for (nb::handle event : runner_->attr("take_events")()) {
      if (nb::isinstance<nb::dict>(event)) {
        plugin_.events.push_back(read_event(event));
      } else {
        plugin_.fail(text(event.attr("message")), nb::cast<bool>(event.attr("is_hung")));
      }
    }
  }

 private:
  Plugin& plugin_;
  const std::shared_ptr<nb::object> runner_;
};

class PythonPacketPlugin final : public Plugin {
 public:
  PythonPacketPlugin(std::string name, nb::object runner)
      : Plugin(std::move(name)), calls_(*this, std::move(runner)) {
    counts["bypassed"] = 0;
  }

  size_t judge_packets(std::span<const Record> reports, std::span<Verdict> verdicts) override {
    return calls_.judge("judge_packets", verdicts, [&] {
      nb::list packets;
      for (const Record& record : reports) {
        const Report report = Report::from_switch(record);
        packets.append(nb::make_tuple(to_python(report.frame), report.wire_length,
                                      report.packet.time_ns, report.packet.number,
                                      report.ingress_port, report.has(FLAG_FLAGGED),
                                      report.has(FLAG_HELD)));
      }
      return packets;
    });
  }
  void tick(uint64_t) override { calls_.take_events(); }
  void close() override { calls_.close(); }

 private:
  RunnerCalls calls_;
};

class PythonBlockPlugin final : public BlockPlugin {
 public:
  PythonBlockPlugin(std::string name, nb::object runner, const WorkerSettings& settings,
                    std::shared_ptr<BlockQueue> queue = std::make_shared<BlockQueue>())
      : BlockPlugin(std::move(name), settings, queue),
        queue_(queue),
        calls_(*this, std::move(runner)) {
    counts["bypassed"] = 0;
  }

  bool takes_blocks() const override { return true; }
  std::vector<BlockPointer> new_blocks() override { return queue_->take_blocks(); }
  size_t judge_blocks(std::span<const BlockPointer> blocks, std::span<Verdict> verdicts) override {
    return calls_.judge("judge_blocks", verdicts, [&] { return describe_blocks(blocks); });
  }
  void tick(uint64_t clock_ns) override {
    BlockPlugin::tick(clock_ns);
    calls_.take_events();
  }
  void close() override { calls_.close(); }

 private:
  const std::shared_ptr<BlockQueue> queue_;
  RunnerCalls calls_;
};

struct Discard final : BlockSink {
  void take(const Block&) override {}
};

nb::tuple describe_frame(const nb::bytes& frame, uint32_t cut, const WorkerSettings& settings) {
  const Packet packet = Decoder::innermost(view(frame), cut, settings.tunnels);
  const nb::object flow =
      packet.ip_version ? nb::object(describe_flow(FlowKey(packet, 0), 0)) : nb::none();
  return nb::make_tuple(flow, to_python(packet.payload));
}

nb::list take_flaws(StreamFiles& files) {
  nb::list rows;
  for (const StreamFiles::Flaws& flaws : files.take_flaws()) {
    rows.append(nb::make_tuple(flaws.file, flaws.gaps, flaws.gap_bytes, flaws.conflicts,
                               flaws.first_offset));
  }
  return rows;
}

}  // namespace

nb::tuple describe_flow(const FlowKey& key, int side) {
  nb::list vlans;
  for (const uint16_t vlan : key.vlans) {
    if (vlan) vlans.append(vlan);
  }
  const auto address = [&](int end) { return address_text(key.addresses[end], key.ip_version); };
  return nb::make_tuple(key.protocol, address(side), key.ports[side], address(!side),
                        key.ports[!side], nb::tuple(vlans));
}

nb::list describe_blocks(std::span<const BlockPointer> blocks) {
  nb::list described;
  for (const BlockPointer& block : blocks) {
    nb::list parts, conflicts;
    Bytes rest = block->bytes;
    for (const SubBlock& part : block->parts) {
      parts.append(nb::make_tuple(part.side == block->client, part.offset,
                                  to_python(rest.first(part.length)), part.gap));
      rest = rest.subspan(part.length);
    }
    for (const Conflict& conflict : block->conflicts) {
      conflicts.append(
          nb::make_tuple(conflict.side == block->client, conflict.offset, conflict.length));
    }
    described.append(nb::make_tuple(describe_flow(block->key, block->client), parts, conflicts,
                                    name_of(block->reason), block->connection, block->last,
                                    block->handshake, block->time_ns, block->ingress_port));
  }
  return described;
}

void bind_plugins(nb::module_& module) {
  using PluginPointer = std::shared_ptr<Plugin>;
  module.def("describe_frame", describe_frame);

  nb::class_<BlockSink>(module, "BlockSink");
  nb::class_<Discard, BlockSink>(module, "Discard").def(nb::init<>());
  nb::class_<BlockQueue, BlockSink>(module, "BlockQueue")
      .def(nb::init<>())
      .def("take_blocks", [](BlockQueue& self) { return describe_blocks(self.take_blocks()); });
  nb::class_<StreamFiles, BlockSink>(module, "StreamFiles")
      .def("__init__",
           [](StreamFiles* self, const nb::bytes& folder) { new (self) StreamFiles(raw(folder)); })
      .def("take_flaws", take_flaws)
      .def("files", &StreamFiles::files);

  nb::class_<Plugin>(module, "Plugin");
  module.def("packet_plugin", [](nb::handle name, nb::object runner) -> PluginPointer {
    return std::make_shared<PythonPacketPlugin>(text(name), runner);
  });
  module.def(
      "block_plugin",
      [](nb::handle name, nb::object runner, const WorkerSettings& settings) -> PluginPointer {
        return std::make_shared<PythonBlockPlugin>(text(name), runner, settings);
      });
  module.def("stream_recorder",
             [](nb::handle name, const WorkerSettings& settings,
                std::shared_ptr<StreamFiles> files) -> PluginPointer {
               return std::make_shared<StreamRecorder>(text(name), settings, files);
             });
  module.def("capture_recorder",
             [](nb::handle name, const nb::bytes& folder, uint64_t size, uint64_t keep,
                const std::vector<CaptureRecorder::FileId>& inputs) -> PluginPointer {
               return std::make_shared<CaptureRecorder>(text(name), raw(folder), size, keep,
                                                        std::set(inputs.begin(), inputs.end()));
             });
}

}  // namespace mobius
