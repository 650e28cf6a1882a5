"""What was not inspected, in plain words."""

from collections.abc import Collection, Iterator, Mapping

from mobius._shared.wording import counted

# What `packets` counts, and what became of them.
_REASONS = {
    "unknown_link": ("frame", "with a link header that cannot be read"),
    "unknown_tunnel": ("packet", "in a tunnel that cannot be read"),
    "too_deep": ("packet", "in too many tunnels"),
    "malformed": ("packet", "with cut or impossible headers"),
    "snap_length": ("packet", "cut by the snap length"),
    "fragments": ("fragment", "of datagrams that never became whole"),
    "no_handshake": ("segment", "of connections with no handshake; --midstream picks them up"),
    "gap": ("gap", "in TCP streams"),
    "evicted": ("eviction", "of a flow or its earlier bytes, at the memory cap"),
    "limit": ("packet", "on which a limit on work was met"),
    "parser_limit": ("message", "cut off by a parser's limit"),
    "body_limit": ("message", "with a body past the limit on bodies"),
    "unparsed": ("piece", "of flows that their protocol's parser could not read"),
    "plugin": ("packet", "for a plugin that hung or was not loaded"),
}
# The daemon's, whose sizes are not known.
_LIVE_REASONS = {
    "ring": ("packet", "that found a ring full"),
    "queue": ("packet", "that a switch gave a host, and that did not reach it"),
    "restart": ("packet", "that came to a process which had ended, or that it had not reported"),
    "unserved": ("packet", "that found no live core"),
    "send": ("frame", "that could not be sent"),
    "log": ("event", "that could not be written"),
}


def describe_losses(
    lost: Mapping[str, Mapping[str, int]], only: Collection[str] = _REASONS
) -> Iterator[str]:
    """A line for each reason that is not zero."""
    for reason, amount in lost.items():
        if amount["packets"] and reason in _LIVE_REASONS:
            unit, cause = _LIVE_REASONS[reason]
            yield f"lost: {counted(amount['packets'], unit)} {cause}"
        elif amount["packets"] and reason in only:
            unit, cause = _REASONS[reason]
            size = counted(amount["bytes"], "byte")
            yield f"not inspected in full: {counted(amount['packets'], unit)} ({size}) {cause}"
