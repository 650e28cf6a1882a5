"""The entries that only the broker has."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, product

from mobius.compiler.entries import Entry, entry
from mobius.compiler.tna import ports
from mobius.compiler.tna.lists import CAPACITIES
from mobius.compiler.tna.steering import maps
from mobius.pipeline import constants
from mobius.pipeline import tna_constants as tna

_LAST_STOP = 0


def broker_entries(
    tables: Mapping[str, Sequence[Entry]], device_ports: Mapping[int, int]
) -> Iterator[Entry]:
    cores = list(maps(tables))
    by_flow = {each.service for each in cores if not each.spread.get("by_addresses")}
    settings = dict(tables["settings"][0].arguments)
    for row in tables["services"]:
        service = dict(row.match)["service"]
        arguments = _service(dict(row.arguments), settings)
        for fragment, tunnel in product((0, 1), repeat=2):
            action = "by_flow" if service in by_flow and not fragment + tunnel else "by_addresses"
            match = {"service": service, "fragment": fragment, "tunnel": tunnel}
            yield entry("services", match, action, **arguments)
        # No rule reads ARP, LACP and the like, so they wait for no host.
        arguments |= {"manner": arguments["manner"] & ~tna.HOLDS, "flags": 0}
        yield entry(
            "services", {"service": service, "link_control": 1}, "by_addresses", **arguments
        )
    for each in cores:
        for bundle, core in enumerate(each.homes):
            match = {"service": each.service, "bundle": bundle}
            yield entry("bundles", match, "choose", **_way_to(core, device_ports))
    yield from (row for name in CAPACITIES for row in tables[name])
    yield from _port_entries(device_ports, tna.FAILS_CLOSED * settings["fail_closed"])


def _service(service: Mapping[str, int], settings: Mapping[str, int]) -> dict[str, int]:
    manners = {
        tna.MIRRORS: service["mirror"],
        tna.HOLDS: service["hold"],
        tna.FAILS_CLOSED: settings["fail_closed"],
        tna.PLUGINS_FAIL_CLOSED: settings["plugins_fail_closed"],
    }
    manner = sum(bit for bit, is_so in manners.items() if is_so)
    if service["sensor"]:
        return {
            "manner": manner,
            "flags": 0,
            "sheds": settings["sheds"],
            "releases": 0,
            "spares": 0,
        }
    return {
        "manner": manner,
        # Nothing has been searched, so a signature may match any packet.
        "flags": constants.FLAG_FLAGGED if settings["inspect_payloads"] else 0,
        "sheds": settings["sheds"] if settings["sheds_for_workers"] else 0,
        "releases": settings["releases"],
        "spares": settings["spares"],
    }


def _way_to(core: int, device_ports: Mapping[int, int]) -> dict[str, int]:
    port, queue = divmod(core, 8)
    return {
        "core": core,
        "device_port": device_ports.get(port, 0),  # `check` has no port map
        "queue": queue,
        "session": ports.session_of(port),
        "way": tna.OP_BARE if port < constants.FIRST_HOST_PORT else constants.OP_PACKET,
    }


def _port_entries(device_ports: Mapping[int, int], manner: int) -> Iterator[Entry]:
    def arrival(device_port: int, has_header: int, action: str, **arguments: int) -> Entry:
        match = {"device_port": device_port, "has_header": has_header, "damaged": 0}
        return entry("device_ports", match, action, **arguments)

    def stop_of(device_port: int) -> int:
        return device_port - device_port % ports.PORTS_OF_A_PIPE + tna.RECIRCULATION_PORT

    plain = (port for port in device_ports if port < constants.FIRST_HOST_PORT)
    stops = sorted({stop_of(device_ports[port]) for port in plain})
    for stop, following in pairwise([*stops, _LAST_STOP]):
        yield arrival(stop, 1, "from_pipe", next_stop=following)
    for port, device_port in device_ports.items():
        if port < constants.FIRST_HOST_PORT:
            yield arrival(device_port, 0, "from_wire", port=port, op=tna.OP_LIVE)
            yield arrival(device_port, 1, "from_wire", port=port, op=tna.OP_FOREIGN)
            yield entry("exits", {"port": port}, "to_wire", device_port=device_port)
        else:
            first = next((stop for stop in stops if stop != stop_of(device_port)), _LAST_STOP)
            host = {"port": port, "core": port << 3, "next_stop": first, "manner": manner}
            yield arrival(device_port, 1, "from_host", **host)
            yield entry("senders", {"port": port}, "to_sender", device_port=device_port)
