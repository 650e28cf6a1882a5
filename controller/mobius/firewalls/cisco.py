"""The access lists of Cisco's IOS and ASA."""

from collections.abc import Iterator

from mobius._shared import ranges
from mobius.errors import MobiusError
from mobius.firewalls.cisco_config import AccessList, Binding, Config
from mobius.firewalls.cisco_entries import EntryReader
from mobius.firewalls.model import (
    TRANSLATION,
    Action,
    Chain,
    Firewall,
    Options,
    Origin,
    Step,
    UnsupportedError,
    listed,
)
from mobius.firewalls.packets import (
    ANY_BYTE,
    EVERYTHING,
    NEIGHBOR_DISCOVERY,
    Packets,
    in_states,
)
from mobius.policy.wellknown import ICMP, ICMPV6


def read(file: str, text: str, options: Options) -> Firewall:
    device = _Device(file, Config(file, text), options)
    if options.interfaces and not options.chain:
        return device.by_interface()
    return device.for_every_packet()


class _Device:
    def __init__(self, file: str, config: Config, options: Options) -> None:
        self._file, self._config, self._options = file, config, options
        self._firewall = Firewall([], (), idle_seconds=3600)
        if any(each.startswith(("nat ", "ip nat ", "static (")) for each in config.commands):
            self._firewall.notes.append(f"{file}: NAT is left out: {TRANSLATION}")

    def for_every_packet(self) -> Firewall:
        for listing in self._chosen():
            self._firewall.stages.append(self._stage(listing.name, [self._entering(listing)]))
            for binding in self._config.bindings:
                if binding.key[0] == listing.name and binding.interface:
                    self._firewall.notes.append(
                        f"{binding.origin} binds {listing.name} to {binding.interface}, but here "
                        "it judges every packet; to follow the file, give --interface NAME=PORT"
                    )
        return self._firewall

    def _chosen(self) -> list[AccessList]:
        lists = [each for each in self._config.lists.values() if each.entries]
        known = listed(dict.fromkeys(each.name for each in lists))
        if not lists:
            raise MobiusError(f"{self._file}: it has no access list with an entry")
        names = self._options.chain.split(",") if self._options.chain else []
        for name in set(names) - {each.name for each in lists}:
            raise MobiusError(f"{self._file}: no access list is named {name}: {known}")
        chosen = [each for each in lists if not names or each.name in names]
        if not names and len({each.ipv6 for each in chosen}) < len(chosen):
            ways = "--interface NAME=PORT for each interface, or " if self._config.bindings else ""
            raise MobiusError(f"{self._file}: give {ways}--chain with one of {known}")
        return chosen

    def by_interface(self) -> Firewall:
        if not self._config.bindings and not self._config.levels:
            raise MobiusError(f"{self._file}: it binds no list to an interface; give --chain")
        for direction in ("in", "out"):
            bindings = [each for each in self._config.bindings if each.direction == direction]
            steps = [step for each in bindings for step in self._bound(each)]
            if direction == "in":
                steps += self._unbound()
            self._firewall.stages.append(self._stage(direction, steps))
        return self._firewall

    def _bound(self, binding: Binding) -> Iterator[Step]:
        if binding.interface:
            listing = self._config.lists.get(binding.key)
            if listing is None:
                reason = f"the list {binding.key[0]} is not in this file"
                yield Step(binding.origin, Action.UNKNOWN, unsupported=reason)
            elif listing.entries:
                is_open = binding.direction == "in" and self._global() is not None
                step = self._entering(listing, ends_in_deny=not is_open)
                side = "ingress_port" if binding.direction == "in" else "egress_port"
                yield from self._narrowed(
                    step._replace(origin=binding.origin), side, binding.interface
                )

    def _narrowed(self, step: Step, side: str, interface: str) -> Iterator[Step]:
        try:
            if ports := self._options.ports(interface):
                yield step._replace(packets=step.packets._replace(**{side: ports}))
        except UnsupportedError as error:
            yield step._replace(unsupported=str(error))

    def _global(self) -> Binding | None:
        return next((each for each in self._config.bindings if not each.interface), None)

    def _unbound(self) -> Iterator[Step]:
        """For packets that no interface's list has decided."""
        for binding in self._config.bindings:
            if not binding.direction:
                reason = "IOS inspects this interface's connections, by a policy that is not read"
                step = Step(binding.origin, Action.UNKNOWN, unsupported=reason)
                yield from self._narrowed(step, "ingress_port", binding.interface)
        if everywhere := self._global():
            if everywhere.key not in self._config.lists:
                raise MobiusError(f"{everywhere.origin}: the list is not in this file")
            yield self._entering(self._config.lists[everywhere.key])
            return
        # Without a list, an ASA lets a connection start only towards a lower security level.
        levels = self._config.levels
        same = "same-security-traffic permit inter-interface" in self._config.commands
        bound = {each.interface for each in self._config.bindings if each.direction == "in"}
        for name in (name for name in levels if name not in bound):
            origin, level = levels[name]
            self._firewall.families = EVERYTHING.source
            for other, (_, theirs) in levels.items():
                if other != name and (theirs > level or (theirs == level and not same)):
                    for step in self._narrowed(Step(origin, Action.DENY), "ingress_port", name):
                        yield from self._narrowed(step, "egress_port", other)

    def _entering(self, listing: AccessList, ends_in_deny: bool = True) -> Step:
        reader = EntryReader(self._config, listing.ipv6)
        self._firewall.families = ranges.union([*self._firewall.families, *reader.family.families])
        entries = (listing.entries[place] for place in sorted(listing.entries))
        steps = [step for entry in entries for step in reader.steps(*entry)]
        end = Origin(self._file, f"{listing.name} end", "what a list implies at its end")
        if listing.ipv6 and not self._config.is_asa:
            steps.append(Step(end, Action.PERMIT, NEIGHBOR_DISCOVERY))
        if ends_in_deny:
            steps.append(Step(end, Action.DENY))
        return Step(listing.origin, Action.JUMP, reader.family, Chain(listing.name, steps))

    def _stage(self, name: str, steps: list[Step]) -> Chain:
        """An ASA's lists judge only the packets that start a connection."""
        if not self._config.is_asa or not steps:
            return Chain(name, steps)
        commands = self._config.commands
        icmp = () if "inspect icmp" in commands else ranges.of_values([ICMP, ICMPV6])
        known = [Packets(state=in_states("established"), protocol=ranges.subtract(ANY_BYTE, icmp))]
        if "inspect icmp error" in commands:
            known.append(Packets(state=in_states("related")))
        origin = Origin(self._file, "replies", "an ASA is stateful")
        return Chain(name, [*(Step(origin, Action.PERMIT, part) for part in known), *steps])
