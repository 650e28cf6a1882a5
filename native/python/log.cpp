#include "log/merger.hpp"
#include "log/spelling.hpp"
#include "python/bindings.hpp"

namespace mobius {
namespace {

// A plugin's alert may lack any field.
AlertSummary read_summary(nb::handle event, nb::handle alert) {
  const auto field = [](nb::handle from, const char* name, const std::string& otherwise = "") {
    const nb::object value = from.attr("get")(name);
    return value.is_none() ? otherwise : text(value);
  };
  return {field(event, "timestamp"),
          field(alert, "gid"),
          field(alert, "signature_id"),
          field(alert, "rev"),
          field(alert, "signature"),
          field(alert, "category"),
          field(alert, "severity"),
          field(event, "proto"),
          field(event, "src_ip"),
          field(event, "src_port", field(event, "icmp_type", "0")),
          field(event, "dest_ip"),
          field(event, "dest_port", field(event, "icmp_code", "0")),
          field(alert, "action") == "blocked"};
}

nb::list signatures(const EventLog& log) {
  nb::list rows;
  for (const auto& [sid, message, alerts] : log.signatures())
    rows.append(nb::make_tuple(alerts, sid, message));
  return rows;
}

void keep_reports(Merger& merger, uint8_t flags, const std::optional<nb::bytes>& path) {
  merger.keep_reports(flags, path ? std::make_unique<CaptureWriter>(raw(*path)) : nullptr);
}

}  // namespace

Event read_event(nb::handle event) {
  const nb::object dumps = nb::module_::import_("json").attr("dumps");
  Event read{text(dumps(event, nb::arg("separators") = nb::make_tuple(",", ":"))), {}};
  const nb::object alert = event.attr("get")("alert");
  if (nb::isinstance<nb::dict>(alert)) read.alert = read_summary(event, alert);
  return read;
}

void bind_log(nb::module_& module) {
  module.def("timestamp", timestamp);
  module.def("protocol_name", protocol_name);

  nb::class_<EventLog>(module, "EventLog")
      .def("__init__", [](EventLog* self, const nb::bytes& folder,
                          bool is_live) { new (self) EventLog(raw(folder), is_live); })
      .def("write",
           [](EventLog& self, const nb::dict& event) {
             without_gil([&, read = read_event(event)] {
               self.write(read);
               self.flush();
             });
           })
      .def("follow_rotation", &EventLog::follow_rotation, Released())
      .def("alerts", &EventLog::alerts)
      .def("lost_events", &EventLog::lost_events)
      .def("failure",
           [](const EventLog& self) {
             return with_file_name(without_gil([&] { return self.failure(); }));
           })
      .def("signatures", signatures);

  nb::class_<Merger>(module, "Merger")
      .def(nb::init<std::shared_ptr<EventLog>>(), nb::arg().none())
      .def("keep_reports", keep_reports, nb::arg(), nb::arg().none())
      .def("take_reports", [](Merger& self) { return to_python(self.take_reports().bytes()); })
      .def("name_ports", &Merger::name_ports)
      .def("counts", &Merger::counts, Released());
}

}  // namespace mobius
