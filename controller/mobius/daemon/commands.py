"""What `mobius ctl` can ask for."""

import inspect
import itertools
from typing import Any

from pydantic import ValidationError

from mobius.daemon import hits, inside
from mobius.daemon.channel import Channel
from mobius.daemon.core import Daemon
from mobius.daemon.overlay import section
from mobius.daemon.plan import Plan
from mobius.daemon.state import Flow, Item, State, explain
from mobius.errors import MobiusError
from mobius.policy import document
from mobius.policy.settings import Core
from mobius.runtime.frames import End

_NOUNS = {"policies": "policy", "plugins": "plugin"}


def handle(daemon: Daemon, channel: Channel, command: str, arguments: dict[str, Any]) -> None:
    if command == "attach":
        daemon.attend_worker(channel, **arguments)
        return
    try:
        method = getattr(_Commands(daemon), f"do_{command}")
        inspect.signature(method).bind(**arguments)
    except (AttributeError, TypeError):
        channel.send({"error": "the daemon does not know this command; is it another version?"})
        return
    try:
        channel.send({"result": method(**arguments)})
    except MobiusError as error:
        channel.send({"error": str(error)})


class _Commands:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def do_stats(self) -> dict[str, Any]:
        return self._daemon.stats()

    def do_health(self) -> dict[str, Any]:
        return {"faults": self._daemon.faults()}

    def do_signatures(self, with_silent: bool) -> list[dict[str, Any]]:
        """The busiest first. A rule that a reload has removed has no `signature`."""
        loaded = {
            (rule.gid, rule.sid): rule.msg for rule in self._daemon.plan.deployment.rules.rules
        }
        alerts = dict.fromkeys(loaded if with_silent else (), 0)
        for name, count in self._daemon.alerts_by_rule().items():
            gid, sid = map(int, name.split(":"))
            alerts[gid, sid] = count
        return [
            {"gid": gid, "sid": sid, "alerts": count, "signature": loaded.get((gid, sid))}
            for (gid, sid), count in sorted(alerts.items(), key=lambda item: (-item[1], item[0]))
        ]

    def do_reload(self) -> dict[str, Any]:
        return self._done(rules=self._daemon.reload())

    def do_reset(self) -> dict[str, Any]:
        with self._daemon.changing:
            shunted = self._daemon.plan.state.shunted
            self._daemon.edit(lambda _: State())
            for flow in shunted:
                self._tell_switches(flow, False)
            with self._daemon.changing_blocks() as blocks:
                blocks.clear()
        return self._done()

    def do_list_rules(self) -> list[dict[str, Any]]:
        with self._daemon.changing:
            return hits.list_rules(self._daemon.plan, self._hits())

    def do_add_rule(self, rule: Item, last: bool) -> dict[str, Any]:
        def change(plan: Plan) -> State:
            taken = {each.get("name") for each in plan.document.value["acl"]}
            free = (name for n in itertools.count(1) if (name := f"ctl-{n}") not in taken)
            if rule.setdefault("name", next(free)) in taken:
                raise MobiusError(f"a rule is named '{rule['name']}' already")
            named = {"name": rule["name"]} | rule
            if last:
                return plan.state.but(last_rules=(*plan.state.last_rules, named))
            return plan.state.but(first_rules=(named, *plan.state.first_rules))

        self._daemon.edit(change)
        return self._done(name=rule["name"])

    def do_delete_rule(self, which: str) -> dict[str, Any]:
        def change(plan: Plan) -> State:
            state, rules = plan.state, plan.document.value["acl"]
            by_name = [i for i, rule in enumerate(rules) if rule.get("name") == which]
            found = by_name or [i for i in range(len(rules)) if str(i + 1) == which]
            if not found:
                raise MobiusError(f"no rule has the name or number '{which}'")
            if found[1:]:
                raise MobiusError(f"several rules are named '{which}'; give the number of one")
            index, from_end = found[0], found[0] - len(rules)
            if index < len(state.first_rules):
                return state.but(first_rules=_without(state.first_rules, index))
            if -from_end <= len(state.last_rules):
                return state.but(last_rules=_without(state.last_rules, from_end))
            return state.but(deleted_rules=(*state.deleted_rules, rules[index]))

        self._daemon.edit(change)
        return self._done()

    def do_block(self, bounds: list[int], ttl: float | None) -> dict[str, Any]:
        with self._daemon.changing_blocks() as blocks:
            return self._done(added=blocks.add(_spans(bounds), ttl), blocked=blocks.count)

    def do_unblock(self, bounds: list[int], must_exist: bool) -> dict[str, Any]:
        with self._daemon.changing_blocks() as blocks:
            deleted = blocks.delete(_spans(bounds), must_exist=must_exist)
            return self._done(deleted=deleted, blocked=blocks.count)

    def do_list_blocks(self) -> list[dict[str, Any]]:
        with self._daemon.changing:
            return [{"address": text, "ttl": ttl} for text, ttl in self._daemon.blocks.listing()]

    def do_list_policies(self) -> list[dict[str, Any]]:
        with self._daemon.changing:
            return hits.list_policies(self._daemon.plan, self._hits())

    def do_set_policy(self, name: str, policy: Item, replace: bool) -> dict[str, Any]:
        def change(plan: Plan) -> State:
            if name in plan.document.value["policies"] and not replace:
                raise MobiusError(f"a policy is named '{name}' already; `replace` changes it")
            return plan.state.but(policies=plan.state.policies | {name: policy})

        self._daemon.edit(change)
        return self._done()

    def do_delete_policy(self, name: str) -> dict[str, Any]:
        return self._delete("policies", name)

    def do_list_plugins(self) -> list[dict[str, Any]]:
        with self._daemon.changing:
            plugins, stats = self._daemon.plan.plugins, self._daemon.stats()
        hosts = {each["address"]: each["host"] for each in stats["switches"]}
        hosts |= {each["interface"]: each["host"] for each in stats["workers"] if "host" in each}
        return [
            {"name": spec.name, "id": spec.id, "use": spec.use, "next": list(spec.next)}
            | {"places": {place: host["plugins"].get(spec.name) for place, host in hosts.items()}}
            for spec, _ in reversed(plugins)
        ]

    def do_load_plugin(self, name: str, plugin: Item) -> dict[str, Any]:
        options = {k: document.Plain(v) for k, v in plugin.get("options", {}).items()}
        typed = plugin | {"options": document.typed(options)}
        self._daemon.edit(lambda p: p.state.but(plugins=p.state.plugins | {name: typed}), name)
        return self._done()

    def do_unload_plugin(self, name: str) -> dict[str, Any]:
        return self._delete("plugins", name)

    def do_cores(self) -> list[dict[str, Any]]:
        sessions = self._daemon.sessions
        return [{"switch": each.address} | core for each in sessions for core in each.cores()]

    def do_drain(self, core: str, drained: bool) -> dict[str, Any]:
        named = Core.parse(core)

        def change(plan: Plan) -> State:
            if named not in plan.cores | plan.state.drained_cores:
                raise MobiusError(f"no service has the core {named}")
            others = tuple(each for each in plan.state.drained if each != str(named))
            if drained:
                for session in self._daemon.sessions:
                    session.drain(named)
            return plan.state.but(drained=(*others, str(named)) if drained else others)

        self._daemon.edit(change)
        return self._done()

    def do_flows(self) -> dict[str, Any]:
        return {
            "top": [flow for session in self._daemon.sessions for flow in session.top_flows()],
            "shunted": [flow.model_dump() for flow in self._daemon.plan.state.shunted],
        }

    def do_tables(self, name: str | None) -> list[dict[str, Any]]:
        return inside.tables(self._daemon.sessions, name)

    def do_flow(self, one: End, other: End, vlans: list[int]) -> list[dict[str, Any]]:
        return inside.flows(self._daemon.sessions, one, other, vlans)

    def do_shunt(self, flow: dict[str, Any], shunted: bool) -> dict[str, Any]:
        try:
            named = Flow.model_validate(flow)
        except ValidationError as error:
            raise MobiusError(explain(error)) from None

        def change(plan: Plan) -> State:
            self._tell_switches(named, shunted)
            others = tuple(each for each in plan.state.shunted if not each.same_as(named))
            return plan.state.but(shunted=(*others, named) if shunted else others)

        self._daemon.edit(change)
        return self._done()

    def _tell_switches(self, flow: Flow, shunted: bool) -> None:
        for session in self._daemon.sessions:
            session.shunt(flow, shunted)

    def _delete(self, key: str, name: str) -> dict[str, Any]:
        def change(plan: Plan) -> State:
            if name not in plan.document.value[key]:
                raise MobiusError(f"no {_NOUNS[key]} of the policy file or ctl is named '{name}'")
            changes = getattr(plan.state, key) | {name: None}
            if name not in section(plan.written, key):
                del changes[name]
            return plan.state.but(**{key: changes})

        try:
            self._daemon.edit(change)
        except MobiusError as error:
            in_use = f"no {_NOUNS[key]} is named '{name}'"
            if in_use not in str(error):
                raise
            raise MobiusError(f"the {_NOUNS[key]} '{name}' is in use", error.location) from None
        return self._done()

    def _hits(self) -> hits.Hits:
        total = hits.Hits()
        for session in self._daemon.sessions:
            total.update(session.hits())
        return total

    def _done(self, **more: Any) -> dict[str, Any]:
        """`pending` are the switches that get the change once they can be reached."""
        sessions = self._daemon.sessions
        return more | {"pending": [each.address for each in sessions if each.role != "primary"]}


def _spans(bounds: list[int]) -> list[tuple[int, int]]:
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def _without(items: tuple[Item, ...], index: int) -> tuple[Item, ...]:
    remaining = list(items)
    del remaining[index]
    return tuple(remaining)
