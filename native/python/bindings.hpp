// What the parts of mobius._shared.native share.
//
// A worker's thread takes the GIL to call a plugin, so a worker is only ever locked without it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "log/event.hpp"
#include "stream/block_queue.hpp"

namespace mobius {

namespace nb = nanobind;

using Released = nb::call_guard<nb::gil_scoped_release>;

inline Bytes view(const nb::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}
inline nb::bytes to_python(Bytes bytes) { return nb::bytes(bytes.data(), bytes.size()); }

// File names need not be UTF-8, so they come as bytes and go back as os.fsdecode() gives them.
inline std::string raw(nb::handle value) {
  const auto bytes = nb::cast<nb::bytes>(value);
  return {bytes.c_str(), bytes.size()};
}
inline nb::object with_file_name(const std::string& text) {
  return nb::steal(PyUnicode_DecodeFSDefault(text.c_str()));
}
// Any object's str(), as valid UTF-8.
inline std::string text(nb::handle value) {
  return raw(
      nb::steal(PyUnicode_AsEncodedString(nb::str(value).ptr(), "utf-8", "backslashreplace")));
}

template <typename Work>
auto without_gil(Work&& work) {
  nb::gil_scoped_release released;
  return work();
}

// Any thread may let go of it.
inline std::shared_ptr<nb::object> share(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            nb::gil_scoped_acquire acquired;
            delete held;
          }};
}

// (protocol, source, its port, destination, its port, VLANs), with the end at `side` as the source.
nb::tuple describe_flow(const FlowKey& key, int side);
// The fields of mobius.plugin.Block.
nb::list describe_blocks(std::span<const BlockPointer> blocks);
// From a dict of JSON's types.
Event read_event(nb::handle event);

void bind_captures(nb::module_& module);
void bind_log(nb::module_& module);
void bind_plugins(nb::module_& module);
void bind_rules(nb::module_& module);
void bind_workers(nb::module_& module);

}  // namespace mobius
