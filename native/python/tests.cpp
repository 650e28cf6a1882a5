#include "python/tests.hpp"

namespace mobius::detect {
namespace {

Operator operator_of(const std::string& symbol) {
  using enum Operator;
  static const std::unordered_map<std::string, Operator> operators = {
      {"<", kLess},    {">", kGreater},    {"=", kEqual},      {"&", kAnd},      {"^", kXor},
      {"<=", kAtMost}, {">=", kAtLeast},   {"+", kAdd},        {"-", kSubtract}, {"*", kMultiply},
      {"/", kDivide},  {"<<", kShiftLeft}, {">>", kShiftRight}};
  return operators.at(symbol);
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

}  // namespace

Tests TestReader::read_tests(handle list, handle retries) {
  Tests tests;
  tests.reserve(nb::len(list));
  for (handle test : list) {
    tests.push_back(read_test(test));
    tests.back().retries = nb::cast<bool>(retries[tests.size() - 1]);
  }
  return tests;
}

Test TestReader::read_test(handle from) {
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
  } else if (test.kind > TestKind::kByteExtract) {
    test.details = read_details(from, test);
  } else {
    read_byte_test(from, test);
  }
  return test;
}

std::shared_ptr<const TestDetails> TestReader::read_details(handle from, Test& test) {
  auto details = std::make_shared<TestDetails>();
  if (test.kind == TestKind::kBase64Decode) {
    test.size = number(from.attr("size"));
    test.offset = number(from.attr("offset"));
    test.relative = flag(from, "relative");
    const nb::object retries_of = nb::module_::import_("mobius.rules.plan").attr("retries_of");
    details->decoded = read_tests(from.attr("tests"), retries_of(from.attr("tests")));
    return details;
  }
  details->values = ranges(from.attr("values"));
  if (test.kind == TestKind::kLookup) {
    details->command = choice<LookupCommand>(from, "command");
    details->dataset = nb::cast<std::shared_ptr<Dataset>>(dataset_of_(from.attr("dataset")));
    has_changing_datasets_ |= details->dataset->changes();
  }
  return details;
}

Transforms TestReader::read_transforms(handle from) {
  Transforms transforms;
  for (handle each : from) {
    Transform& transform = transforms.emplace_back();
    transform = {choice<TransformKind>(each, "kind"), raw(each.attr("argument")), nullptr};
    if (transform.kind == TransformKind::kPcrexform)
      transform.regex = std::make_shared<Regex>(transform.argument, "");
  }
  return transforms;
}

Ranges TestReader::ranges(handle from) {
  if (const auto known = ranges_.find(from.ptr()); known != ranges_.end()) return known->second;
  Ranges::List list;
  for (handle range : from) list.emplace_back(wide(range[0]), wide(range[1]));
  return ranges_.emplace(from.ptr(), std::move(list)).first->second;
}

}  // namespace mobius::detect
