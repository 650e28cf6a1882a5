// mobius._shared.native: the worker, and what configures it.
#include <malloc.h>

#include "common/error.hpp"
#include "python/bindings.hpp"

NB_MODULE(native, module) {
  using namespace mobius;
  // The daemon thread of a plugin that hangs holds on to its objects at exit.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const FileError& error) {
      const nb::object type = nb::module_::import_("mobius.errors").attr("MobiusError");
      PyErr_SetObject(type.ptr(), with_file_name(error.what()).ptr());
    }
  });
  // Gives the system what has been freed, which the allocator would keep.
  module.def("trim_heap", [] { without_gil([] { return malloc_trim(0); }); });
  bind_captures(module);
  bind_log(module);
  bind_plugins(module);
  bind_rules(module);
  bind_workers(module);
}
