// Reads the dataclasses of mobius.rules.model, by their fields' names.
#include "common/encodings.hpp"
#include "detect/rule_set.hpp"
#include "python/tests.hpp"
#include "stream/stream_buffer.hpp"

namespace mobius::detect {
namespace {

// A flow's bits outlive a reload, so a name keeps its number. The GIL guards this.
uint32_t flowbit_number(const std::string& name) {
  static std::unordered_map<std::string, uint32_t> numbers;
  return numbers.try_emplace(name, numbers.size()).first->second;
}

Signature read_signature(handle from) {
  Signature signature;
  signature.gid = integer(from, "gid");
  signature.sid = integer(from, "sid");
  signature.rev = integer(from, "rev");
  signature.severity = maybe(from, "priority").value_or(signature.severity);
  signature.message = text(from.attr("msg"));
  signature.category = text(from.attr("category"));
  if (const nb::object target = from.attr("target"); !target.is_none()) {
    signature.targets_destination = text(target) == "dest_ip";
  }
  for (handle listed : from.attr("metadata")) signature.metadata += text(listed) + ',';
  return signature;
}

class RuleReader : public TestReader {
 public:
  using TestReader::TestReader;

  // `plan` is a mobius.rules.plan.Plan.
  Rule read(handle from, handle plan) {
    Rule rule;
    rule.signature = read_signature(from);
    rule.action = choice<Action>(from, "action");
    rule.rejects = {flag(from, "rejects_source"), flag(from, "rejects_destination")};
    rule.silent = flag(from, "silent");
    rule.on_stream = flag(from, "on_stream");
    rule.on_segments = flag(from, "on_segments");
    rule.addresses_only = flag(from, "addresses_only");
    rule.once_per_direction = flag(from, "once_per_direction");
    rule.once_per_protocol = flag(from, "once_per_protocol");
    rule.is_traced = flag(from, "is_traced");
    rule.bypasses = flag(from, "bypasses");
    rule.has_trigger = nb::cast<nb::tuple>(from.attr("triggers")).size();
    for (handle scope : from.attr("scopes")) {
      const auto [known, is_new] = scopes_.try_emplace(scope.ptr());
      if (is_new) known->second = read_scope(scope);
      rule.scopes.push_back(known->second);
    }
    for (handle test : from.attr("field_tests")) rule.field_tests.push_back(read_field_test(test));
    for (handle bit : from.attr("flowbits")) rule.flowbits.push_back(read_flowbit(bit));
    for (handle step : from.attr("flowints")) rule.flowints.push_back(read_flowint(step));
    for (handle bit : from.attr("host_bits")) rule.host_bits.push_back(read_host_bit(bit));
    if (const nb::object names = from.attr("app_protocols"); !names.is_none()) {
      rule.app_protocols = 0;
      for (handle name : names) rule.app_protocols |= 1u << app::protocol_named(text(name));
    }
    for (handle limit : from.attr("thresholds")) {
      const auto kind = choice<ThresholdKind>(limit, "kind");
      rule.threshold = {kind, choice<Track>(limit, "track"), count(limit, "count"),
                        count(limit, "seconds")};
    }
    for (handle filter : from.attr("rate_filters")) {
      rule.rate_filter = {choice<Track>(filter, "track"), count(filter, "count"),
                          count(filter, "seconds"), count(filter, "timeout"),
                          choice<Action>(filter, "new_action")};
    }
    for (handle muted : from.attr("suppressions")) {
      rule.suppressions.push_back(
          {choice<Track>(muted, "track"), addresses(muted.attr("addresses"))});
    }
    read_buffers(from, plan, rule);
    if (const nb::object fast = from.attr("fast_pattern"); !fast.is_none()) {
      rule.fast_pattern =
          FastPattern{count(fast, "test"), Literal(raw(fast.attr("pattern")), flag(fast, "nocase")),
                      integer(fast, "tail"), maybe(fast, "depth")};
    }
    rule.extent = {flag(plan, "anchored"), flag(plan, "excludes"), maybe(plan, "lead"),
                   integer(plan, "reach")};
    return rule;
  }

 private:
  void read_buffers(handle from, handle plan, Rule& rule) {
    rule.parsed.reserve(nb::len(nb::object(from.attr("parsed"))));
    for (handle part : from.attr("parsed")) {
      const nb::object retries = plan.attr("parsed_retries")[rule.parsed.size()];
      BufferTests& read = rule.parsed.emplace_back();
      read.buffer = text(part.attr("buffer"));
      read.transforms = read_transforms(part.attr("transforms"));
      read.tests = read_tests(part.attr("tests"), retries);
      if (const nb::object fast = part.attr("fast_pattern"); !fast.is_none())
        read.fast_pattern.emplace(raw(fast.attr("pattern")), flag(fast, "nocase"));
    }
    for (const auto [name, list] : nb::cast<nb::dict>(from.attr("buffers"))) {
      Tests tests = read_tests(list, plan.attr("retries")[name]);
      if (text(name) == "payload") {
        rule.tests = std::move(tests);
        continue;
      }
      std::string spelled = text(name);
      std::ranges::replace(spelled, '.', '_');
      const auto buffer = named<Buffer>(spelled);
      rule.header_tests.emplace_back(buffer, std::move(tests));
    }
    for (handle index : plan.attr("before_pattern"))
      rule.tests.at(nb::cast<int>(index)).awaited = false;
  }

  Addresses addresses(handle from) { return {ranges(from.attr("v4")), ranges(from.attr("v6"))}; }

  Scope read_scope(handle from) {
    Scope scope;
    scope.protocols = ranges(from.attr("protocols"));
    scope.sources = addresses(from.attr("sources"));
    scope.destinations = addresses(from.attr("destinations"));
    scope.source_ports = ranges(from.attr("source_ports"));
    scope.destination_ports = ranges(from.attr("destination_ports"));
    scope.payload_lengths = ranges(from.attr("payload_lengths"));
    const Ranges::List any_port{{0, UINT16_MAX}};
    scope.needs_ports =
        scope.source_ports.list() != any_port || scope.destination_ports.list() != any_port;
    if (const nb::object flags = from.attr("tcp_flags"); !flags.is_none()) {
      scope.tcp_flags.emplace();
      for (handle value : flags) scope.tcp_flags->set(nb::cast<size_t>(value));
    }
    if (!from.attr("to_server").is_none()) scope.to_server = flag(from, "to_server");
    scope.established = flag(from, "established");
    return scope;
  }

  FieldTest read_field_test(handle from) {
    const auto field = choice<Field>(from, "field");
    return {field, ranges(from.attr("values")), static_cast<uint32_t>(integer(from, "mask"))};
  }

  Flowbit read_flowbit(handle from) {
    Flowbit bit{choice<FlowbitCommand>(from, "command"), {}};
    for (handle name : from.attr("names")) bit.names.push_back(flowbit_number(text(name)));
    return bit;
  }

  static Flowint read_flowint(handle from) {
    const nb::object operand = from.attr("operand");
    const bool is_variable = nb::isinstance<nb::str>(operand);
    return {
        choice<FlowintCommand>(from, "command"),
        flowbit_number(text(from.attr("name"))),
        {is_variable ? flowbit_number(text(operand)) : nb::cast<uint32_t>(operand), is_variable}};
  }

  static HostBit read_host_bit(handle from) {
    const std::string hash = digest(Hash::kSha256, as_bytes(text(from.attr("name"))));
    return {choice<FlowbitCommand>(from, "command"), choice<Track>(from, "track"),
            uint32_t(count(from, "seconds")), load<uint64_t>(hash.data())};
  }

  std::unordered_map<PyObject*, Scope> scopes_;
};

// From a mobius.rules.events.EventSettings.
EventSettings read_events(handle from) {
  EventSettings events{.records = {}, .extended = {}, .alerts = false};
  for (handle type : from.attr("types")) {
    const std::string name = text(type);
    events.alerts |= name == "alert";
    events.flows |= name == "flow";
    if (name != "alert" && name != "flow") events.records.set(app::protocol_named(name));
  }
  events.extended.set();
  for (handle type : from.attr("brief")) events.extended.reset(app::protocol_named(text(type)));
  events.payload = flag(from, "payload");
  events.printable_payload = flag(from, "printable_payload");
  events.flow_losses = flag(from, "flow_losses");
  events.packet = flag(from, "packet");
  events.longest_payload = count(from, "longest_payload");
  return events;
}

// With no `body_limits`, nothing is parsed.
std::shared_ptr<RuleSet> compile_rules(const nb::list& rules, handle plan, handle dataset_of,
                                       handle events,
                                       std::optional<std::pair<size_t, size_t>> body_limits,
                                       const nb::bytes& cache) {
  RuleReader reader(dataset_of);
  std::vector<Rule> read;
  read.reserve(rules.size());
  for (handle rule : rules) read.push_back(reader.read(rule, plan(rule)));
  const auto set = without_gil(
      [&, folder = raw(cache)] { return std::make_shared<RuleSet>(std::move(read), folder); });
  set->has_changing_datasets = reader.has_changing_datasets();
  set->events = read_events(events);
  if (body_limits) set->parsing = {.body_limits = {body_limits->first, body_limits->second}};
  return set;
}

// As mobius.rules.protocols reads it.
nb::list describe_protocols() {
  const auto str = [](std::string_view text) { return nb::str(text.data(), text.size()); };
  nb::list described;
  for (const app::Protocol* const protocol : app::protocols()) {
    nb::list buffers, events;
    for (const app::Buffer& buffer : protocol->buffers) {
      using enum app::Buffer::Trait;
      const auto has = [&](uint8_t trait) { return (buffer.traits & trait) != 0; };
      buffers.append(nb::make_tuple(str(buffer.name), buffer.stages[0] != app::kNever,
                                    buffer.stages[1] != app::kNever, str(buffer.old_names),
                                    str(buffer.modifier), str(buffer.pcre_flags), has(kRepeats),
                                    has(kHidden), has(kLowerCase), has(kCommon)));
    }
    for (const std::string_view event : protocol->events) events.append(str(event));
    described.append(nb::make_tuple(str(protocol->name), protocol->on_tcp, protocol->on_udp,
                                    protocol->has_records, buffers, events));
  }
  return described;
}

void bind_datasets(nb::module_& module) {
  nb::class_<Dataset>(module, "Dataset")
      .def(nb::init<size_t, bool>())
      .def("allow_changes", &Dataset::allow_changes)
      .def("load", [](Dataset& self, handle value,
                      uint16_t reputation) { self.load(raw(value), reputation); })
      .def("values", [](const Dataset& self) {
        nb::list values;
        for (const std::string& value : self.values()) values.append(to_python(as_bytes(value)));
        return values;
      });
}

}  // namespace
}  // namespace mobius::detect

void mobius::bind_rules(nb::module_& module) {
  using namespace detect;
  module.attr("LOOK_BACK") = kLookBack;
  module.attr("LONGEST_FAST_PATTERN") = kLongestFastPattern;
  module.attr("TRANSFORMS") = names_of(TransformKind{});
  module.def("protocols", describe_protocols);
  module.def("check_pcre",
             [](handle pattern, handle flags) { const Regex compiled(raw(pattern), text(flags)); });
  bind_datasets(module);
  nb::class_<RuleSet>(module, "RuleSet")
      .def(nb::new_(&compile_rules), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg())
      .def_rw("is_timed", &RuleSet::is_timed)
      .def("joins_flows", &RuleSet::joins_flows);
}
