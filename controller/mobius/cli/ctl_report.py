"""A daemon's answers, as `mobius ctl` prints them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mobius._shared.output import columns
from mobius._shared.wording import counted
from mobius.cli import ctl_words as words
from mobius.daemon.notices import describe_rules
from mobius.explain.losses import describe_losses

Items = list[dict[str, Any]]

_LONGEST_SPELLING = 200
_PROTOCOLS = {None: "ip", 1: "icmp", 6: "tcp", 17: "udp"}
_OUTCOMES = ("received", "forwarded", "consumed", "copied", "flagged", "handed_back")


def table(heads: Sequence[str], rows: Sequence[Sequence[object]], nothing: str) -> Iterator[str]:
    if not rows:
        yield nothing
        return
    widths = [
        max(len(f"{c:,}") if isinstance(c, int) else 0 for c in col)
        for col in zip(*rows, strict=True)
    ]
    aligned = [head.rjust(width) for head, width in zip(heads, widths, strict=True)]
    yield from columns([aligned, *rows], indent="")


def _spelled(item: dict[str, Any]) -> str:
    text = words.spell(item)
    return text if len(text) <= _LONGEST_SPELLING else text[:_LONGEST_SPELLING] + " ..."


def done(result: dict[str, Any]) -> Iterator[str]:
    if "name" in result:
        yield f"added {result['name']}"
    if "rules" in result:
        yield describe_rules(result["rules"])
    for address in result["pending"]:
        yield f"{address} gets the change once this controller is its primary"


def rules(items: Items) -> Iterator[str]:
    rows = [
        (r["number"], r["packets"], r["bytes"], r["origin"], _spelled(r["rule"])) for r in items
    ]
    return table(("#", "packets", "bytes", "from", "rule"), rows, "no classifier rules")


def signatures(items: Items) -> Iterator[str]:
    rows = [
        (
            each["alerts"],
            f"{each['gid']}:{each['sid']}",
            "(no longer loaded)" if each["signature"] is None else each["signature"],
        )
        for each in items
    ]
    return table(("alerts", "gid:sid", "signature"), rows, "no rule has alerted")


def policies(items: Items) -> Iterator[str]:
    rows = [
        (p["name"], p["matched"], p["mismatched"], p["origin"], _spelled(p["policy"]))
        for p in items
    ]
    return table(("name", "matched", "mismatched", "from", "policy"), rows, "no policies")


def plugins(items: Items) -> Iterator[str]:
    rows = []
    for plugin in items:
        places = [place for place in plugin["places"].values() if place]
        rows.append(
            (
                *(plugin["name"], plugin["id"], plugin["use"], ",".join(plugin["next"]) or "-"),
                *(sum(place[key] for place in places) for key in ("packets", "errors")),
                ",".join(sorted({place["state"] for place in places})),
                next((place["error"] for place in places if place.get("error")), ""),
            )
        )
    heads = ("name", "id", "use", "next", "packets", "errors", "state", "")
    return table(heads, rows, "no plugins")


def cores(items: Items) -> Iterator[str]:
    heads = ("core", "service", "state", "packets", "bytes", "overloaded", "moved", "shunted")
    heads_and_place = _with_switch(heads, items)
    rows = [[core[head] for head in heads_and_place] for core in items]
    return table(heads_and_place, rows, "no switch is connected")


def flows(result: dict[str, Items]) -> Iterator[str]:
    heads = _with_switch(("weight", "core", "service", "flow"), result["top"])
    rows = []
    for flow in result["top"]:
        ends: Iterable[str] = map(words.endpoint, flow["addresses"], flow["ports"] or (None, None))
        protocol = _PROTOCOLS.get(flow["protocol"], str(flow["protocol"]))
        cells = flow | {"flow": " ".join([protocol, *ends])}
        rows.append([cells[head] for head in heads])
    yield from table(heads, rows, "no heavy flows")
    for flow in result["shunted"]:
        ends = (words.endpoint(flow[end], flow[f"{end}_port"]) for end in ("source", "destination"))
        yield f"shunted: {flow['protocol']} {' '.join(ends)}"


def _with_switch(heads: tuple[str, ...], items: Items) -> tuple[str, ...]:
    return (*heads, "switch") if len({item["switch"] for item in items}) > 1 else heads


def stats(
    now: dict[str, Any], earlier: dict[str, Any] | None = None, seconds: float = 1
) -> Iterator[str]:
    """With `earlier` statistics, rates are shown too."""
    alerts = now["detect"]["alert"]
    yield (
        f"up {now['uptime']:,} s, {counted(now['changes'], 'change')} "
        f"({now['refused_changes']:,} refused), {counted(alerts, 'alert')}"
    )
    for index, session in enumerate(now["switches"]):
        healthy = session["state"] == "primary"
        yield f"switch {session['address']}: primary" if healthy else _trouble(session)
        before = dict(_counts(earlier["switches"][index]["switch"])) if earlier else {}
        rows = [
            (name, count["packets"], "packets", count["bytes"], "bytes")
            + (_rates(count, before.get(name), seconds) if before else ())
            for name, count in _counts(session["switch"])
        ]
        yield from columns(rows)
        if unjudged := (session["switch"] or {}).get("unjudged"):
            yield f"  {counted(unjudged, 'held packet')} found no host to judge them"
        if stateless := (session["switch"] or {}).get("stateless"):
            yield f"  {counted(stateless, 'connection')} found no room for their state"
        for each in session.get("interfaces", ()):
            packets = (
                [counted(each["kernel_packets"], "packet")] if "kernel_packets" in each else []
            )
            yield f"  link {each['name']}: {', '.join([each['state'], *packets])}"
        yield from _host_lines("controller", session)
    for worker in now["workers"]:
        restarts = counted(worker["restarts"], "restart")
        yield f"worker {worker['interface']}: {worker['state']}, {restarts}"
        if "host" in worker:
            yield from _host_lines("worker", worker)
    yield from describe_losses(now["lost"])


def _trouble(session: dict[str, Any]) -> str:
    return f"switch {session['message'] or session['address'] + ': ' + session['state']}"


def _counts(counters: dict[str, Any] | None) -> Iterator[tuple[str, dict[str, int]]]:
    if not counters:
        return
    for name in _OUTCOMES:
        yield name.replace("_", " "), counters[name]
    if counters["blocked"]["packets"]:
        yield "blocked", counters["blocked"]
    for kind in ("dropped", "uncertain", "shed"):
        for reason, count in counters[kind].items():
            if count["packets"]:
                yield f"{kind}: {reason.replace('_', ' ')}", count


def _rates(count: dict[str, int], before: dict[str, int] | None, seconds: float) -> tuple[Any, ...]:
    packets, size = (max(0, count[u] - (before[u] if before else 0)) for u in ("packets", "bytes"))
    return round(packets / seconds), "packets/s", round(size * 8 / seconds / 1000), "kb/s"


def _host_lines(place: str, holder: dict[str, Any]) -> Iterator[str]:
    host = holder["host"]
    if host["packets"]:
        yield (
            f"  the {place} took {counted(host['packets'], 'packet')}, handed back "
            f"{host['handed_back']:,} and dropped {host['dropped']:,}"
        )
    for name, plugin in host["plugins"].items():
        if plugin["errors"]:
            yield f"  plugin {name} failed {counted(plugin['errors'], 'time')}: {plugin['error']}"
