// Reads the dataclasses of mobius.rules.model, by their fields' names.
#include <unordered_map>

#include "detect/rule_set.hpp"
#include "python/bindings.hpp"
#include "stream/stream_buffer.hpp"

namespace mobius::detect {
namespace {

using nb::handle;

bool flag(handle object, const char* name) { return nb::cast<bool>(object.attr(name)); }
uint64_t count(handle object, const char* name) { return nb::cast<uint64_t>(object.attr(name)); }
int64_t integer(handle object, const char* name) { return nb::cast<int64_t>(object.attr(name)); }

std::optional<int64_t> maybe(handle object, const char* name) {
  return object.attr(name).is_none() ? std::nullopt : std::optional(integer(object, name));
}

template <typename Enum>
Enum choice(handle object, const char* name) {
  return named<Enum>(text(object.attr(name)));
}

Operator operator_of(const std::string& symbol) {
  using enum Operator;
  static const std::unordered_map<std::string, Operator> operators = {
      {"<", kLess},    {">", kGreater},    {"=", kEqual},      {"&", kAnd},      {"^", kXor},
      {"<=", kAtMost}, {">=", kAtLeast},   {"+", kAdd},        {"-", kSubtract}, {"*", kMultiply},
      {"/", kDivide},  {"<<", kShiftLeft}, {">>", kShiftRight}};
  return operators.at(symbol);
}

// A flow's bits outlive a reload, so a name keeps its number. The GIL guards this.
uint32_t flowbit_number(const std::string& name) {
  static std::unordered_map<std::string, uint32_t> numbers;
  return numbers.try_emplace(name, numbers.size()).first->second;
}

Wide wide(handle value) {
  if (uint64_t small = 0; nb::try_cast(value, small)) return small;
  return Wide{nb::cast<uint64_t>(value >> nb::int_(64))} << 64 |
         PyLong_AsUnsignedLongLongMask(value.ptr());
}

Number number(handle value) {
  if (nb::isinstance<nb::tuple>(value)) return {integer(value, "slot"), true};
  return {static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(value.ptr()))};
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
  for (const auto [name, listed] : nb::cast<nb::dict>(from.attr("metadata_by_name")())) {
    auto& values = signature.metadata.emplace_back(text(name), std::vector<std::string>{}).second;
    for (handle value : listed) values.push_back(text(value));
  }
  return signature;
}

void read_byte_test(handle from, Test& test) {
  const nb::object read = from.attr("read");
  test.size = number(read.attr("size"));
  test.offset = number(read.attr("offset"));
  test.relative = flag(read, "relative");
  test.little_endian = flag(read, "little_endian");
  test.base = maybe(read, "base");
  test.mask = integer(read, "mask");
  if (test.kind == TestKind::kByteJump) {
    test.operation = Operator::kMultiply;
    test.operand = number(from.attr("multiplier"));
    test.origin = choice<Origin>(from, "origin");
    test.post_offset = integer(from, "post_offset");
  } else {
    test.operation = operator_of(text(from.attr("operator")));
    test.operand = number(from.attr("operand"));
  }
  if (test.kind != TestKind::kByteTest) test.align = integer(from, "align");
  if (test.kind == TestKind::kByteExtract) {
    test.slot = integer(from, "slot");
    test.result_mask = integer(from, "result_mask");
  }
}

Test read_test(handle from) {
  Test test;
  test.kind = named<TestKind>(split_names('k' + text(from.type().attr("__name__")))[0]);
  if (test.kind <= TestKind::kByteTest) test.negated = flag(from, "negated");
  if (test.kind <= TestKind::kIsDataAt) test.relative = flag(from, "relative");
  if (test.kind == TestKind::kContent) {
    test.literal = {raw(from.attr("pattern")), flag(from, "nocase")};
    test.offset = number(from.attr("skip"));
    if (!from.attr("span").is_none()) test.span = number(from.attr("span"));
    test.at_end = flag(from, "at_end");
  } else if (test.kind == TestKind::kPcre) {
    test.regex = std::make_shared<Regex>(raw(from.attr("pattern")), text(from.attr("flags")));
    test.at_end = flag(from, "sees_end");
  } else if (test.kind == TestKind::kIsDataAt) {
    test.offset = number(from.attr("position"));
  } else {
    read_byte_test(from, test);
  }
  return test;
}

class RuleReader {
 public:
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
    rule.has_trigger = nb::cast<nb::tuple>(from.attr("triggers")).size();
    for (handle scope : from.attr("scopes")) rule.scopes.push_back(read_scope(scope));
    for (handle test : from.attr("field_tests")) rule.field_tests.push_back(read_field_test(test));
    for (handle bit : from.attr("flowbits")) rule.flowbits.push_back(read_flowbit(bit));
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
  static void read_buffers(handle from, handle plan, Rule& rule) {
    for (const auto [name, list] : nb::cast<nb::dict>(from.attr("buffers"))) {
      Tests tests;
      const nb::object retries = plan.attr("retries")[name];
      for (handle test : list) {
        tests.push_back(read_test(test));
        tests.back().retries = nb::cast<bool>(retries[tests.size() - 1]);
      }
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

  FieldTest read_field_test(handle from) {
    const auto field = choice<Field>(from, "field");
    return {field, ranges(from.attr("values")), static_cast<uint32_t>(integer(from, "mask"))};
  }

  Flowbit read_flowbit(handle from) {
    Flowbit bit{choice<FlowbitCommand>(from, "command"), {}};
    for (handle name : from.attr("names")) bit.names.push_back(flowbit_number(text(name)));
    return bit;
  }

  std::unordered_map<PyObject*, Ranges> ranges_;
};

std::shared_ptr<RuleSet> compile_rules(const nb::list& rules, const nb::list& plans) {
  RuleReader reader;
  std::vector<Rule> read;
  read.reserve(rules.size());
  for (handle rule : rules) read.push_back(reader.read(rule, plans[read.size()]));
  return without_gil([&] { return std::make_shared<RuleSet>(std::move(read)); });
}

}  // namespace
}  // namespace mobius::detect

void mobius::bind_rules(nb::module_& module) {
  using namespace detect;
  module.attr("LOOK_BACK") = kLookBack;
  module.def("check_pcre",
             [](handle pattern, handle flags) { const Regex compiled(raw(pattern), text(flags)); });
  nb::class_<RuleSet>(module, "RuleSet")
      .def(nb::new_(&compile_rules))
      .def("acts_by_count", [](const RuleSet& self, bool is_inline) {
        return std::ranges::any_of(self.rules,
                                   [&](const Rule& rule) { return rule.acts_by_count(is_inline); });
      });
}
