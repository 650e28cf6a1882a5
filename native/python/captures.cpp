#include "python/bindings.hpp"
#include "worker/scan.hpp"

namespace mobius {
namespace {

void open_captures(CaptureReader* self, const nb::list& listed, nb::handle filter, uint16_t port) {
  std::vector<CaptureSource> sources;
  for (nb::handle source : listed) {
    auto& files = sources.emplace_back(CaptureSource{raw(source[0]), {}}).files;
    if (source[1].is_none()) continue;
    files.emplace();
    for (nb::handle file : source[1]) files->push_back(raw(file));
  }
  without_gil(
      [&, expression = text(filter)] { new (self) CaptureReader(sources, expression, port); });
}

nb::bytes next_batch(CaptureReader& reader) {
  Batch batch;
  without_gil([&] { reader.read(batch); });
  return to_python(batch.bytes());
}

nb::list warnings(const CaptureReader& reader) {
  nb::list texts;
  for (const std::string& warning : reader.warnings()) texts.append(with_file_name(warning));
  return texts;
}

// Its threads may need the GIL before they can end.
std::shared_ptr<Scan> start_scan(std::shared_ptr<CaptureReader> reader,
                                 std::vector<std::shared_ptr<Worker>> workers, bool share_flows) {
  return {new Scan(std::move(reader), std::move(workers), share_flows),
          [](Scan* scan) { without_gil([&] { delete scan; }); }};
}

Counts traffic(const Scan& scan) {
  Counts counts;
  add_counts(counts, scan.traffic());
  return counts;
}

}  // namespace

void bind_captures(nb::module_& module) {
  nb::class_<CaptureReader>(module, "CaptureReader")
      .def("__init__", open_captures)
      .def("next_batch", next_batch)
      .def("stop", &CaptureReader::stop)
      .def("packets", &CaptureReader::packets)
      .def("position", &CaptureReader::position)
      .def("warnings", warnings);

  nb::class_<Scan>(module, "Scan")
      .def(nb::new_(&start_scan))
      .def("read_up_to", &Scan::read_up_to)
      .def(
          "wait",
          [](Scan& self, double seconds) {
            return self.wait(std::chrono::duration<double>(seconds));
          },
          Released())
      .def("is_finished", &Scan::is_finished)
      .def("traffic", traffic);
}

}  // namespace mobius
