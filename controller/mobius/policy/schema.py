"""The shape of a policy file. `python -m mobius.policy.schema` prints it as a JSON Schema."""

import json
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

from mobius.errors import MobiusError
from mobius.pipeline import constants
from mobius.policy import fields
from mobius.policy.addresses import Prefix
from mobius.policy.settings import ENTRY_BY_ENTRY, FAIL_FAST, Model, Settings, as_list

FORMAT_VERSION = 1

_Values = str | int | list[str | int]


def _validate_once(value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
    """Each use of a YAML anchor is the same object. The context holds what became of it."""
    known = {} if info.context is None else info.context
    key = info.field_name, id(value)
    if key not in known:
        known[key] = value, validate(value)  # holding the value keeps its ID from being reused
    return known[key][1]


def _parsed_by(parse: Callable[[Any], object], written: Any = _Values) -> PlainValidator:
    """Parses a field where it stands, so that the message names that field's line."""

    def validate(value: Any) -> object:
        is_file = isinstance(value, dict) and written is _WrittenAddresses
        items = value.values() if is_file else as_list(value)
        if not all(isinstance(item, str | int) for item in items):
            raise ValueError("should be a value or a list of values")
        try:
            return parse(value)
        except MobiusError as error:
            raise ValueError(error.message) from None

    return PlainValidator(
        lambda value, info: _validate_once(value, validate, info), json_schema_input_type=written
    )


class ListSpec(Model):
    """The addresses in a file, or with `negate` all others."""

    file: str
    negate: bool = False


_ANY = Field(default="any", validate_default=True)
_Pairs = tuple[tuple[int, int], ...]
_WrittenAddresses = _Values | ListSpec
_Addresses = Annotated[
    tuple[Prefix, ...] | fields.ListFile,
    _parsed_by(fields.parse_addresses, _WrittenAddresses),
    _ANY,
]


class HeaderSpec(Model):
    source: _Addresses
    destination: _Addresses
    protocol: Annotated[_Pairs, _parsed_by(fields.parse_protocols), _ANY]
    source_port: Annotated[_Pairs, _parsed_by(fields.parse_ports), _ANY]
    destination_port: Annotated[_Pairs, _parsed_by(fields.parse_ports), _ANY]
    tcp_flags: Annotated[_Pairs, _parsed_by(fields.parse_tcp_flags), _ANY]


class MatchSpec(HeaderSpec):
    """With the fields that only the classifier sees."""

    icmp_type: Annotated[_Pairs | None, _parsed_by(fields.parse_icmp_types), _ANY]
    ingress_port: Annotated[_Pairs, _parsed_by(fields.parse_switch_ports), _ANY]
    egress_port: Annotated[_Pairs, _parsed_by(fields.parse_switch_ports), _ANY]
    vlan: Annotated[_Pairs, _parsed_by(fields.parse_vlans), _ANY]
    state: Annotated[_Pairs, _parsed_by(fields.parse_states), _ANY]
    ipv6_extensions: Annotated[bool | None, _parsed_by(fields.parse_switch, bool | str), _ANY]


class AclSpec(MatchSpec):
    """A classifier rule. The first that matches wins."""

    name: str | None = None
    action: Literal["permit", "deny", "shunt"] = "permit"
    policy: str | None = None
    service: str | None = None
    plugin: str | None = None
    priority: Annotated[int, Field(ge=0, lt=constants.PRIORITIES)] = 0
    log: bool = False

    @model_validator(mode="after")
    def _only_permitted_packets_go_on(self) -> Self:
        if self.action != "permit" and (self.policy or self.service or self.plugin):
            raise ValueError(f"a `{self.action}` rule has no policy, service or plugin")
        return self


class PatternSpec(Model):
    text: str | None = None
    hex: Annotated[str, Field(pattern=r"^\s*([0-9a-fA-F]{2}\s*)+$")] | None = None
    nocase: bool | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.text is None) == (self.hex is None):
            raise ValueError("a pattern has `text` or `hex`")
        if self.text == "":
            raise ValueError("a pattern is empty")
        return self


def _as_pattern(value: Any) -> Any:
    return {"text": value} if isinstance(value, str) else value


class PluginTarget(Model):
    plugin: str


_Pattern = Annotated[
    PatternSpec, BeforeValidator(_as_pattern, json_schema_input_type=PatternSpec | str)
]
_Patterns = Annotated[list[_Pattern], FAIL_FAST]
_Headers = Annotated[list[HeaderSpec], FAIL_FAST]


class CustomSpec(Model):
    """An action of a changed P4 program. The other keys are its arguments."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[int, Field(ge=0)]]

    action: str


class PolicySpec(Model):
    """One pass: a test, and where a packet goes when it matches and when it does not."""

    id: Annotated[int, Field(ge=1, lt=constants.POLICY_IDS)] | None = None
    headers: Annotated[
        _Headers | None, BeforeValidator(as_list, json_schema_input_type=_Headers | HeaderSpec)
    ] = None
    patterns: Annotated[
        _Patterns | None,
        BeforeValidator(as_list, json_schema_input_type=_Patterns | str),
        WrapValidator(_validate_once),
    ] = None
    nocase: bool = False
    nth_packet: Annotated[int, Field(ge=1, lt=2**32)] | None = None
    custom: CustomSpec | None = None
    match: str | PluginTarget = "out"
    mismatch: str | PluginTarget = "out"

    @model_validator(mode="after")
    def _one_test(self) -> Self:
        if [self.headers, self.patterns, self.nth_packet, self.custom].count(None) != 3:
            kinds = "`headers`, `patterns`, `nth_packet` and `custom`"
            raise ValueError(f"a policy has exactly one of {kinds}")
        return self


class RulesSpec(Model):
    """Signatures. Paths count from the policy file's folder."""

    files: Annotated[
        list[str], FAIL_FAST, BeforeValidator(as_list, json_schema_input_type=list[str] | str)
    ] = []
    variables: dict[str, str] = {}
    suricata_config: str | None = None
    classification: str | None = None
    thresholds: str | None = None
    midstream: bool = False


class PolicyFile(Settings):
    """A Mobius policy file."""

    version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)]
    start: str | PluginTarget = "out"
    acl: Annotated[list[AclSpec], FAIL_FAST] = []
    policies: Annotated[dict[str, PolicySpec], ENTRY_BY_ENTRY] = {}
    rules: RulesSpec = RulesSpec()


def json_schema() -> str:
    return json.dumps(PolicyFile.model_json_schema(), indent=1) + "\n"


if __name__ == "__main__":
    print(json_schema(), end="")
