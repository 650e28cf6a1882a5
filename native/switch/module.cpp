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

nb::tuple read(Device& device, const nb::bytes& entity) {
  const Wire wire = as_wire(entity);
  nb::list responses;
  try {
    const auto read_from = [&](Pipeline& pipeline) { return read_entity(pipeline, wire); };
    for (const std::string& response : with_loaded(device, read_from)) {
      responses.append(nb::bytes(response.data(), response.size()));
    }
  } catch (const Refusal& refusal) {
    return nb::make_tuple(int(refusal.code), refusal.message, responses);
  }
  return nb::make_tuple(int(Code::kOk), "", responses);
}

nb::bytes process(Device& device, const nb::bytes& batch) {
  thread_local Batch output;
  output.clear();
  const Bytes bytes = bytes_of(batch);
  without_gil([&] { device.process(bytes, output); });
  return nb::bytes(output.bytes().data(), output.bytes().size());
}

void set_replicas(Device& device, bool is_clone_session, uint32_t id,
                  const std::vector<std::pair<uint16_t, uint16_t>>& replicas) {
  with_loaded(device, [&](Pipeline& pipeline) {
    auto& groups = is_clone_session ? pipeline.clone_sessions : pipeline.multicast_groups;
    groups.erase(id);
    for (const auto& [port, instance] : replicas) groups[id].push_back({port, instance});
  });
}

void want_digest(Device& device, uint32_t list, bool wanted) {
  with_loaded(device, [&](Pipeline& pipeline) {
    pipeline.wanted_digests.erase(list);
    if (wanted) pipeline.wanted_digests.insert(list);
  });
}

nb::list take_digests(Device& device) {
  const auto take = [](Pipeline& pipeline) { return std::exchange(pipeline.digests, {}); };
  nb::list digests;
  for (const auto& [list, values] : with_loaded(device, take)) {
    digests.append(nb::make_tuple(list, nb::bytes(values.data(), values.size() * sizeof(Word))));
  }
  return digests;
}

nb::tuple losses(Device& device) {
  const PipelineLosses lost =
      with_loaded(device, [](Pipeline& pipeline) { return pipeline.losses; });
  return nb::make_tuple(lost.looping, lost.oversize, lost.digests);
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
      .def("write", write)
      .def("read", read)
      .def("process", process)
      .def("capsule",
           [](Device& self) {
             return nb::capsule(static_cast<Switch*>(&self), Switch::kCapsuleName);
           })
      .def("set_replicas", set_replicas)
      .def("want_digest", want_digest)
      .def("take_digests", take_digests)
      .def("losses", losses);
  nb::class_<Ports>(module, "Ports")
      .def(nb::init<Device&, const std::map<uint32_t, std::string>&, std::optional<uint32_t>>(),
           nb::arg(), nb::arg(), nb::arg().none(), nb::keep_alive<1, 2>())
      .def("inject", inject)
      .def("wait", wait)
      .def("stop", &Ports::stop, Released())
      .def("attach", &Ports::attach, Released())
      .def("was_down", &Ports::was_down, Released())
      .def("stats", &Ports::stats, Released());
}

}  // namespace mobius::embedded
