// mobius.rules._engine. It reads the dataclasses of mobius.rules.model by their fields' names.
#include <nanobind/nanobind.h>

#include <unordered_map>

#include "detect/detector.hpp"

namespace mobius::detect {
namespace {

namespace nb = nanobind;
using nb::handle;

bool flag(handle object, const char* name) { return nb::cast<bool>(object.attr(name)); }
int64_t integer(handle object, const char* name) { return nb::cast<int64_t>(object.attr(name)); }
std::string text(handle value) { return nb::cast<nb::str>(value).c_str(); }

std::string raw(handle value) {
  const auto bytes = nb::cast<nb::bytes>(value);
  return {bytes.c_str(), bytes.size()};
}

std::optional<int64_t> maybe(handle object, const char* name) {
  return object.attr(name).is_none() ? std::nullopt : std::optional(integer(object, name));
}

// `names` are in the order of the enumeration.
template <typename Enum>
Enum choice(handle value, std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find(names, text(value));
  if (found == names.end()) throw std::invalid_argument("the engine knows no " + text(value));
  return static_cast<Enum>(found - names.begin());
}

Wide wide(handle value) {
  if (uint64_t small; nb::try_cast(value, small)) return small;
  return Wide{nb::cast<uint64_t>(value >> nb::int_(64))} << 64 |
         PyLong_AsUnsignedLongLongMask(value.ptr());
}

Number number(handle value) {
  if (nb::isinstance<nb::tuple>(value)) return {integer(value, "slot"), true};
  return {static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(value.ptr()))};
}

Track track(handle object) {
  return choice<Track>(object.attr("track"),
                       {"by_src", "by_dst", "by_both", "by_rule", "by_flow", "by_either"});
}

void read_byte_step(handle from, Step& step) {
  const nb::object read = from.attr("read");
  step.size = number(read.attr("size"));
  step.offset = number(read.attr("offset"));
  step.relative = flag(read, "relative");
  step.little_endian = flag(read, "little_endian");
  step.base = maybe(read, "base");
  step.mask = integer(read, "mask");
  if (step.kind == Step::kByteJump) {
    step.operation = Step::kMultiply;
    step.operand = number(from.attr("multiplier"));
    step.origin = choice<Step::Origin>(from.attr("origin"), {"here", "start", "end"});
    step.post_offset = integer(from, "post_offset");
  } else {
    step.operation = choice<Step::Operator>(
        from.attr("operator"),
        {"<", ">", "=", "&", "^", "<=", ">=", "+", "-", "*", "/", "<<", ">>"});
    step.operand = number(from.attr("operand"));
  }
  if (step.kind != Step::kByteTest) step.align = integer(from, "align");
  if (step.kind == Step::kByteExtract) {
    step.slot = integer(from, "slot");
    step.result_mask = integer(from, "result_mask");
  }
}

Step read_step(handle from) {
  Step step;
  step.kind =
      choice<Step::Kind>(from.type().attr("__name__"),
                         {"Content", "Pcre", "IsDataAt", "ByteTest", "ByteJump", "ByteExtract"});
  if (step.kind <= Step::kByteTest) step.negated = flag(from, "negated");
  if (step.kind <= Step::kIsDataAt) step.relative = flag(from, "relative");
  if (step.kind == Step::kContent) {
    step.literal = {raw(from.attr("pattern")), flag(from, "nocase")};
    step.offset = number(from.attr("skip"));
    if (!from.attr("span").is_none()) step.span = number(from.attr("span"));
    step.at_end = flag(from, "at_end");
  } else if (step.kind == Step::kPcre) {
    step.regex = std::make_shared<Regex>(raw(from.attr("pattern")), text(from.attr("flags")));
    step.at_end = flag(from, "sees_end");
  } else if (step.kind == Step::kIsDataAt) {
    step.offset = number(from.attr("position"));
  } else {
    read_byte_step(from, step);
  }
  return step;
}

class RuleReader {
 public:
  // `plan` is a mobius.rules.plan.Plan.
  Rule read(handle from, handle plan) {
    Rule rule;
    rule.action = choice<Action>(from.attr("action"), {"pass", "drop", "reject", "alert"});
    rule.silent = flag(from, "silent");
    rule.on_stream = flag(from, "on_stream");
    rule.on_segments = flag(from, "on_segments");
    rule.addresses_only = flag(from, "addresses_only");
    rule.once_per_direction = flag(from, "once_per_direction");
    rule.has_trigger = nb::cast<nb::tuple>(from.attr("triggers")).size();
    for (handle scope : from.attr("scopes")) rule.scopes.push_back(read_scope(scope));
    for (handle test : from.attr("field_tests")) rule.tests.push_back(read_test(test));
    for (handle bit : from.attr("flowbits")) rule.flowbits.push_back(read_flowbit(bit));
    for (handle limit : from.attr("thresholds")) {
      const auto kind = choice<Threshold::Kind>(limit.attr("kind"),
                                                {"limit", "threshold", "both", "detection_filter"});
      rule.thresholds.emplace_back(kind, track(limit), integer(limit, "count"),
                                   integer(limit, "seconds"));
    }
    for (handle muted : from.attr("suppressions")) {
      rule.suppressions.push_back({track(muted), addresses(muted.attr("addresses"))});
    }
    read_buffers(from, plan, rule);
    if (const nb::object key = from.attr("fast_pattern"); !key.is_none()) {
      rule.key.emplace(integer(key, "test"), Literal(raw(key.attr("pattern")), flag(key, "nocase")),
                       integer(key, "tail"), maybe(key, "depth"));
    }
    rule.extent = {flag(plan, "anchored"), flag(plan, "excludes"), maybe(plan, "lead"),
                   integer(plan, "reach")};
    return rule;
  }

 private:
  static void read_buffers(handle from, handle plan, Rule& rule) {
    for (const auto [name, list] : nb::cast<nb::dict>(from.attr("buffers"))) {
      Steps steps;
      const nb::object retries = plan.attr("retries")[name];
      for (handle step : list) {
        steps.push_back(read_step(step));
        steps.back().retries = nb::cast<bool>(retries[steps.size() - 1]);
      }
      if (text(name) == "payload") {
        rule.steps = std::move(steps);
        continue;
      }
      const auto buffer = choice<Buffer>(
          name, {"ipv4.hdr", "ipv6.hdr", "tcp.hdr", "udp.hdr", "icmpv4.hdr", "icmpv6.hdr"});
      rule.header_steps.emplace_back(buffer, std::move(steps));
    }
    for (handle index : plan.attr("before_pattern"))
      rule.steps.at(nb::cast<int>(index)).awaited = false;
  }

  // The rules outlive the reader, so an object's address names it.
  Ranges ranges(handle from) {
    if (const auto known = ranges_.find(from.ptr()); known != ranges_.end()) return known->second;
    Ranges::List list;
    for (handle range : from) list.emplace_back(wide(range[0]), wide(range[1]));
    return ranges_.emplace(from.ptr(), std::move(list)).first->second;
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

  FieldTest read_test(handle from) {
    const auto field = choice<Field>(
        from.attr("field"),
        {"seq",      "ack",         "window",      "mss",         "itype",     "icode",
         "icmp_id",  "icmp_seq",    "ttl",         "tos",         "id",        "fragoffset",
         "fragbits", "ipopts",      "sameip",      "established", "in_stream", "defragmented",
         "flow_age", "client_size", "server_size", "either_size"});
    return {field, ranges(from.attr("values")), static_cast<uint32_t>(integer(from, "mask"))};
  }

  Flowbit read_flowbit(handle from) {
    Flowbit bit{choice<Flowbit::Command>(from.attr("command"),
                                         {"set", "unset", "toggle", "isset", "isnotset"}),
                {}};
    for (handle name : from.attr("names")) {
      if (!flowbits_.contains(name)) flowbits_[name] = flowbits_.size();
      bit.names.push_back(nb::cast<uint32_t>(flowbits_[name]));
    }
    return bit;
  }

  std::unordered_map<PyObject*, Ranges> ranges_;
  nb::dict flowbits_;
};

void construct(Detector* self, const nb::list& rules, const nb::list& plans, bool midstream,
               bool is_inline, size_t memory_cap) {
  RuleReader reader;
  std::vector<Rule> read;
  read.reserve(rules.size());
  for (handle rule : rules) read.push_back(reader.read(rule, plans[read.size()]));
  nb::gil_scoped_release released;
  new (self) Detector(std::move(read), {midstream, is_inline, memory_cap});
}

// (position, whether the flow goes too) for each report to drop.
nb::list feed(Detector& self, const nb::bytes& batch) {
  const Bytes records(static_cast<const uint8_t*>(batch.data()), batch.size());
  std::vector<std::pair<size_t, Verdict>> verdicts;
  {
    nb::gil_scoped_release released;
    size_t position = 0;
    for_each_report(records, [&](const Report& report) {
      const Verdict verdict = self.inspect(report);
      if (verdict != Verdict::kPass) verdicts.emplace_back(position, verdict);
      ++position;
    });
  }
  nb::list drops;
  for (const auto& [position, verdict] : verdicts) {
    drops.append(nb::make_tuple(position, verdict == Verdict::kDropFlow));
  }
  return drops;
}

// The fields of mobius.host.detector.Alert.
nb::list take_alerts(Detector& self) {
  nb::list alerts;
  for (const Alert& alert : self.evaluator().take_alerts()) {
    const Packet& packet = alert.packet;
    const size_t size = packet.ip_version == 4 ? 4 : 16;
    nb::list vlans;
    for (const uint16_t vlan : packet.vlans) {
      if (vlan) vlans.append(vlan);
    }
    nb::object ports = nb::none(), icmp = nb::none();
    if (packet.has_ports()) ports = nb::make_tuple(packet.source_port, packet.destination_port);
    if (packet.is_icmp()) icmp = nb::make_tuple(packet.icmp_type, packet.icmp_code);
    alerts.append(nb::make_tuple(alert.rule, alert.stamp.time_ns, alert.stamp.number, alert.flow_id,
                                 vlans, packet.protocol, nb::bytes(packet.source.data(), size),
                                 nb::bytes(packet.destination.data(), size), ports, icmp,
                                 alert.to_server, alert.blocked));
  }
  return alerts;
}

nb::dict stats(Detector& self) {
  const EvaluatorStats& rules = self.evaluator().stats();
  const DetectorStats& flows = self.stats();
  const DefragStats& fragments = self.dissector().fragments().stats();
  const std::pair<const char*, uint64_t> counts[] = {
      {"alerts", rules.alerts},
      {"alerts_flagged", rules.alerts_flagged},
      {"alerts_uncertain", rules.alerts_uncertain},
      {"alerts_suppressed", rules.suppressed},
      {"payload_bytes", flows.payload_bytes},
      {"buffered_bytes", flows.buffered_bytes},
      {"evaluated_bytes", rules.evaluated_bytes},
      {"evaluated_packets", flows.evaluated_packets},
      {"pcre_limit_hits", rules.pcre_limit_hits},
      {"retry_limit_hits", rules.retry_limit_hits},
      {"postponed", rules.postponed},
      {"flows", flows.flows},
      {"flows_evicted", flows.flows_evicted},
      {"thresholds_evicted", self.evaluator().limiter().forgotten()},
      {"stream_gaps", flows.gaps},
      {"stream_conflicts", flows.conflicts},
      {"datagrams_reassembled", fragments.reassembled},
      {"datagrams_lost", fragments.timed_out + fragments.evicted},
      {"malformed", self.dissector().malformed()},
      {"memory", self.memory() + self.dissector().fragments().memory()},
  };
  nb::dict result;
  for (const auto& [name, count] : counts) result[name] = count;
  return result;
}

nb::list profile(Detector& self) {
  nb::list rows;
  for (const RuleProfile& rule : self.evaluator().profile()) {
    rows.append(nb::make_tuple(rule.hits, rule.confirmed, rule.work));
  }
  return rows;
}

}  // namespace
}  // namespace mobius::detect

NB_MODULE(_engine, module) {
  using namespace mobius::detect;
  nb::set_leak_warnings(false);
  module.def("check_pcre",
             [](handle pattern, handle flags) { const Regex compiled(raw(pattern), text(flags)); });
  nb::class_<Detector>(module, "Detector")
      .def("__init__", construct)
      .def("feed", feed)
      .def("advance", &Detector::advance)
      .def("finish", &Detector::finish)
      .def("take_alerts", take_alerts)
      .def("stats", stats)
      .def("profile", profile);
}
