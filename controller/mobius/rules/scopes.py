"""The packets that a rule's header and its header keywords admit."""

from dataclasses import replace

from mobius._shared import ranges
from mobius.errors import MobiusError
from mobius.rules.draft import Draft
from mobius.rules.model import SCTP, TCP, UDP
from mobius.rules.trigger import ANY_PORT, Addresses, Scope
from mobius.rules.variables import Variables

_WITH_PORTS = ranges.of_values((TCP, UDP, SCTP))
# For each side that iprep can name, the ends that must be listed, in each way that it can hold.
_REPUTED_ENDS = {
    "src": [["sources"]],
    "dst": [["destinations"]],
    "both": [["sources", "destinations"]],
    "any": [["sources"], ["destinations"]],
}
_MOST_SCOPES = 8


def _reputed(scope: Scope, draft: Draft) -> list[Scope]:
    """What is left of a scope where `iprep` holds."""

    def narrowed(scope: Scope, listed: Addresses, *ends: str) -> Scope:
        for end in ends:
            own: Addresses = getattr(scope, end)
            both = Addresses(
                ranges.intersect(listed.v4, own.v4), ranges.intersect(listed.v6, own.v6)
            )
            scope = replace(scope, **{end: both})  # type: ignore[arg-type]
        return scope

    scopes = [scope]
    for side, listed in draft.reputations:
        scopes = [narrowed(each, listed, *ends) for each in scopes for ends in _REPUTED_ENDS[side]]
        if len(scopes) > _MOST_SCOPES:
            raise MobiusError("a rule may have at most three iprep keywords with `any`")
    return scopes


def scopes_of(draft: Draft, header: list[str], variables: Variables) -> tuple[Scope, ...]:
    """Most rules have the same as many others, and share them."""
    if draft.reputations:
        return _scopes(draft, header, variables)
    of_packet = draft.protocols, draft.ip_version, draft.payload_lengths, draft.tcp_flags
    key = (*header[2:], *of_packet, draft.to_server, draft.established)
    if key not in variables.scopes:
        variables.scopes[key] = _scopes(draft, header, variables)
    return variables.scopes[key]


def _scopes(draft: Draft, header: list[str], variables: Variables) -> tuple[Scope, ...]:
    def addresses(text: str) -> Addresses:
        found = variables.addresses(text)
        if draft.ip_version is None:
            return found
        return Addresses(found.v4, ()) if draft.ip_version == 4 else Addresses((), found.v6)

    ports = variables.ports(header[3]), variables.ports(header[6])
    transports = draft.protocols
    if ports != (ANY_PORT, ANY_PORT):
        transports = ranges.intersect(transports, _WITH_PORTS)
    scope = Scope(
        transports,
        addresses(header[2]),
        addresses(header[5]),
        *ports,
        draft.payload_lengths,
        draft.tcp_flags,
        draft.to_server,
        draft.established,
    )
    if header[4] == "->":
        return tuple(_reputed(scope, draft))
    reverse = replace(
        scope,
        sources=scope.destinations,
        destinations=scope.sources,
        source_ports=scope.destination_ports,
        destination_ports=scope.source_ports,
    )
    return tuple(each for way in dict.fromkeys((scope, reverse)) for each in _reputed(way, draft))
