// mobius.embedded._native. The GIL is released wherever a call may wait for the pipeline.
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "ports.hpp"

namespace mobius::embedded {
namespace {

namespace nb = nanobind;

using Released = nb::call_guard<nb::gil_scoped_release>;

Bytes bytes_of(const nb::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

Wire as_wire(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <typename Call>
auto without_gil(Call call) {
  const nb::gil_scoped_release released;
  return call();
}

// The Python side makes no such call before a program is loaded.
template <typename Use>
auto with_loaded(Device& device, Use use) {
  const nb::gil_scoped_release released;
  return device.with_pipeline([&](auto& pipeline) { return use(*pipeline); });
}

void load_program(Device& device, const std::string& library, const Words& layout,
                  const nb::bytes& entries, uint32_t queues) {
  const Wire wire = as_wire(entries);
  without_gil([&] { device.load(library, read_layout(layout), wire, queues); });
}

nb::list write(Device& device, const nb::bytes& request) {
  const Wire wire = as_wire(request);
  nb::list unapplied;
  for (const auto& [index, refusal] : without_gil([&] { return device.write(wire); })) {
    unapplied.append(nb::make_tuple(index, int(refusal.code), refusal.message));
  }
  return unapplied;
}

nb::list to_list(const std::vector<std::string>& messages) {
  nb::list list;
  for (const std::string& each : messages) list.append(nb::bytes(each.data(), each.size()));
  return list;
}

nb::tuple read(Device& device, const nb::bytes& entity) {
  const Wire wire = as_wire(entity);
  try {
    const auto responses = without_gil([&] { return device.read(wire); });
    return nb::make_tuple(int(Code::kOk), "",
                          responses ? nb::object(to_list(*responses)) : nb::none());
  } catch (const Refusal& refusal) {
    return nb::make_tuple(int(refusal.code), refusal.message, nb::none());
  }
}

nb::list take_idle(Device& device, uint64_t now_ns) {
  return to_list(
      with_loaded(device, [&](Pipeline& pipeline) { return take_idle_entries(pipeline, now_ns); }));
}

void set_down_ports(Device& device, const std::vector<uint16_t>& ports) {
  with_loaded(device, [&](Pipeline& pipeline) {
    pipeline.down_ports.reset();
    for (const uint16_t port : ports) pipeline.down_ports.set(port);
  });
}

nb::bytes process(Device& device, const nb::bytes& batch) {
  thread_local Batch output;
  output.clear();
  const Bytes bytes = bytes_of(batch);
  without_gil([&] { device.process(bytes, output); });
  return nb::bytes(output.bytes().data(), output.bytes().size());
}

void set_replicas(Device& device, bool is_clone_session, uint32_t id,
                  const std::vector<std::pair<uint16_t, uint16_t>>& replicas, uint32_t longest) {
  with_loaded(device, [&](Pipeline& pipeline) {
    auto& groups = is_clone_session ? pipeline.clone_sessions : pipeline.multicast_groups;
    groups.erase(id);
    for (const auto& [port, instance] : replicas) groups[id].each.push_back({port, instance});
    if (!replicas.empty()) groups[id].longest = longest;
  });
}

void want_digest(Device& device, uint32_t list, bool wanted) {
  with_loaded(device, [&](Pipeline& pipeline) {
    pipeline.wanted_digests.erase(list);
    if (wanted) pipeline.wanted_digests.insert(list);
  });
}

template <std::vector<Notice> Pipeline::* kQueue>
nb::list take_notices(Device& device) {
  const auto take = [](Pipeline& pipeline) { return std::exchange(pipeline.*kQueue, {}); };
  nb::list notices;
  for (const auto& [number, values] : with_loaded(device, take)) {
    notices.append(nb::make_tuple(number, nb::bytes(values.data(), values.size() * sizeof(Word))));
  }
  return notices;
}

nb::tuple losses(Device& device) {
  const PipelineLosses lost =
      with_loaded(device, [](Pipeline& pipeline) { return pipeline.losses; });
  return nb::make_tuple(lost.looping, lost.oversize, lost.digests, lost.messages, lost.asserted);
}

void inject(Ports& ports, const nb::bytes& frame) {
  const Bytes bytes = bytes_of(frame);
  without_gil([&] { ports.inject(bytes); });
}

nb::bytes wait(Ports& ports, double seconds) {
  const auto batch =
      without_gil([&] { return ports.wait(std::chrono::duration<double>(seconds)); });
  return nb::bytes(batch.data(), batch.size());
}

}  // namespace

NB_MODULE(_native, module) {
  nb::exception<protozero::exception>(module, "DecodeError");
  nb::class_<Device>(module, "Device")
      .def(nb::init<>())
      .def("load", load_program)
      .def("adopt", &Device::adopt, Released())
      .def("write", write)
      .def("read", read)
      .def("process", process)
      .def("capsule",
           [](Device& self) {
             return nb::capsule(static_cast<Switch*>(&self), Switch::kCapsuleName);
           })
      .def("set_replicas", set_replicas)
      .def("want_digest", want_digest)
      .def("take_digests", take_notices<&Pipeline::digests>)
      .def("take_messages", take_notices<&Pipeline::messages>)
      .def("take_idle_entries", take_idle)
      .def("set_down_ports", set_down_ports)
      .def("losses", losses);
  nb::class_<Ports>(module, "Ports")
      .def(nb::init<Device&, const std::map<uint32_t, std::string>&, std::optional<uint32_t>,
                    const std::optional<std::string>&>(),
           nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::keep_alive<1, 2>())
      .def("inject", inject)
      .def("wait", wait)
      .def("stop", &Ports::stop, Released())
      .def("uncaptured", &Ports::uncaptured)
      .def("attach", &Ports::attach, Released())
      .def("was_down", &Ports::was_down, Released())
      .def("stats", &Ports::stats, Released());
}

}  // namespace mobius::embedded
