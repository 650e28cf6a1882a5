"""What the compiler must know of a target."""

from collections.abc import Mapping
from dataclasses import dataclass

from mobius.compiler.entries import LANES
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna


@dataclass(frozen=True)
class Profile:
    name: str
    lanes: int
    key_bytes: int
    class_bits: int
    passes: int  # the budget, unless the policy sets one
    capacities: Mapping[str, int]  # entries of one bank, for each table that can fill up
    loop_slots: int = constants.LOOP_SLOTS  # 1 takes packets strictly one at a time
    max_waits: int = 32768  # about two seconds of BMv2's resubmits
    acl_rules: int = constants.ACL_RULES - 1
    history_bytes: int = constants.HISTORY_BYTES
    tna: bool = False  # the entries go through compiler.tna.translation
    device_ports: Mapping[int, int] | None = None  # the chip's number for each of the policy's
    broker: bool = False  # of Tofino's two programs, the one that has no loop
    loop_ports: int = 1  # that the other has
    mirrors_to_zero: bool = True  # Stratum refuses a mirror session to device port 0


V1MODEL = Profile(
    name="v1model",
    lanes=constants.LANES,
    key_bytes=constants.KEY_BYTES,
    class_bits=constants.CLASS_BITS,
    passes=16,
    capacities={
        LANES: constants.LANE_SIZE // 2,
        "policy_memory": constants.POLICY_IDS - 1,
        "header_tests": constants.HEADER_TEST_SIZE // 2,
        "static_routes": constants.STATIC_ROUTE_SIZE // 2,
        "source_classes": constants.ADDRESS_CLASS_SIZE // 2,
        "destination_classes": constants.ADDRESS_CLASS_SIZE // 2,
        "source_port_classes": constants.RANGE_CLASS_SIZE // 2,
        "destination_port_classes": constants.RANGE_CLASS_SIZE // 2,
        "length_classes": constants.RANGE_CLASS_SIZE // 2,
        **{
            f"way{way}.{level}": constants.ACL_TABLE_SIZE // 2
            for way in range(constants.ACL_WAYS)
            for level in ("sources", "destinations", "tests", "detailed_tests", "fragments")
        },
        **{
            f"listed_{end}.{family}": constants.LIST_TABLE_SIZE // 2
            for end in ("sources", "destinations")
            for family in ("ipv4", "ipv6")
        },
    },
)

TOFINO = Profile(
    name="tofino",
    lanes=tna.WINDOW_BYTES,
    key_bytes=tna.LONG_KEY_BYTES,
    class_bits=tna.CLASS_COUNT,
    passes=8,
    capacities={
        LANES: tna.PATTERN_ROWS // 2,
        "skim0": tna.SKIM_ROWS // 2,
        "long_patterns": tna.PATTERN_ROWS // 2,
        "policy_memory": tna.NUMBERS - 1,
        "header_tests": tna.HEADER_TEST_ROWS // 2,
        "static_routes": constants.STATIC_ROUTE_SIZE // 2,
        "ipv4_acl": tna.IPV4_ACL_ROWS // 2,
        "ipv6_acl": tna.IPV6_ACL_ROWS // 2,
        "length_classes": tna.LENGTH_CLASS_ROWS // 2,
        **{
            table.format(end): rows // 2
            for end in ("source", "destination")
            for table, rows in (
                ("ipv4_{}_hosts", tna.IPV4_HOST_ROWS),
                ("ipv4_{}_classes", tna.IPV4_CLASS_ROWS),
                ("ipv6_{}_classes", tna.IPV6_CLASS_ROWS),
                ("{}_port_classes", tna.PORT_CLASS_ROWS),
            )
        },
    },
    max_waits=tna.BARRIER_TRIPS,
    acl_rules=tna.NUMBERS - 1,
    history_bytes=tna.LANE_KEY_BYTES - 1,
    tna=True,
)
