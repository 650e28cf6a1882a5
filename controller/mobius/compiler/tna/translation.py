"""The compiler's entries, which are v1model's, as those of a TNA program."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mobius.compiler.entries import LANES, Entry, entry, pair
from mobius.compiler.profile import Profile
from mobius.compiler.tna import acl, ports
from mobius.compiler.tna.broker import broker_entries
from mobius.compiler.tna.classes import class_entries
from mobius.compiler.tna.masks import port_keys
from mobius.compiler.tna.searches import search_entries
from mobius.compiler.tna.steering import steering_entries
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna

# The most trips of one pass: for each window a skim, the window, and a VERIFY for each byte.
_WINDOWS = -(-tna.MAX_SEARCHED_PAYLOAD // tna.WINDOW_BYTES)
_PASS_TRIPS = 2 + 2 * _WINDOWS + tna.MAX_SEARCHED_PAYLOAD
_OTHER_TRIPS = 16
MOST_PASSES = (tna.BARRIER_TRIPS - _OTHER_TRIPS) // _PASS_TRIPS

sessions = ports.sessions


def translate(entries: Iterable[Entry], profile: Profile, longest_chain: int) -> list[Entry]:
    tables: defaultdict[str, list[Entry]] = defaultdict(list)
    for each in entries:
        tables[each.table].append(each)
    common = [*tables["port_pairs"], *tables["static_routes"], *acl.entries(tables, profile)]
    if profile.broker:
        return [*common, *broker_entries(tables, profile.device_ports or {})]
    max_waits = min(_OTHER_TRIPS + longest_chain * _PASS_TRIPS, profile.max_waits)
    return [
        *common,
        *(row for each in tables["settings"] for row in _settings(each, max_waits)),
        *map(_service, tables["services"]),
        *tables["pass_budget"],
        *_port_entries(profile.device_ports or {}),
        *_loop_entries(ports.loop(profile)),
        *dict.fromkeys(row for each in tables["header_tests"] for row in _header_tests(each)),
        *search_entries(tables["policy_memory"], tables[LANES]),
        *class_entries(tables),
        *steering_entries(tables),
    ]


def ticks(nanoseconds: float) -> int:
    return max(1, round(nanoseconds) >> tna.TICK_BITS)


def _settings(settings: Entry, max_waits: int) -> Iterator[Entry]:
    given = dict(settings.arguments)
    names = "plugin", "track_flows", "inspect_payloads", "signatures", "drop_uncertain"
    kept = {name: given[name] for name in names}
    yield entry(
        "settings", {}, "configure", unclassed=given["signatures"], max_waits=max_waits, **kept
    )
    for lifetime, name in ((tna.LIFETIME_OPEN, "open"), (tna.LIFETIME_OTHER, "other")):
        timeout = ticks(given[f"{name}_timeout_ns"])
        yield entry("timeouts", {"lifetime": lifetime}, "time_out_after", ticks=timeout)


def _service(service: Entry) -> Entry:
    given = dict(service.arguments)
    flags = constants.FLAG_SENSOR if given.pop("sensor") else 0
    return entry("services", dict(service.match), "serve", flags=flags, **given)


def _header_tests(test: Entry) -> Iterator[Entry]:
    for keys in port_keys(pair(test, "source_port"), pair(test, "destination_port")):
        yield entry(test.table, dict(test.match) | keys, test.action, test.priority)


def _loop_entries(loop: Sequence[int]) -> Iterator[Entry]:
    for slot in range(tna.HASH_BUNDLES):
        yield entry("loop_ports", {"slot": slot}, "enter_by", device_port=loop[slot % len(loop)])


def _port_entries(device_ports: Mapping[int, int]) -> Iterator[Entry]:
    for port, device_port in device_ports.items():
        yield entry("device_ports", {"device_port": device_port}, "number_port", port=port)
        yield entry("exits", {"port": port}, "send", device_port=device_port)
        plain = port < constants.FIRST_HOST_PORT
        if plain:
            yield entry("wire_sessions", {"port": port}, "copy_to", session=ports.session_of(port))
        for queue in range(8):
            match = {"to_core": 1, "core": port << 3 | queue}
            action = "send_to_sensor" if plain else "send_to_worker"
            yield entry("core_exits", match, action, device_port=device_port, queue=queue)
