"""The settings of a suricata.yaml that change Suricata's alerts, and that Mobius does not apply."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from mobius.rules.suricata_yaml import Setting

_YES = ("yes", "true", "on", "1")
_NO = ("no", "false", "off", "0")
_NO_POLICY = ("auto", "ignore")
_HTTP = "app-layer.protocols.http.libhtp"

# The values that need no warning: the stock file's, and those that say what Mobius does anyway.
# The first pattern that fits a setting's name counts.
_USUAL: dict[str, tuple[str, ...]] = {
    "action-order.0": ("pass",),
    "action-order.1": ("drop",),
    "action-order.2": ("reject",),
    "action-order.3": ("alert",),
    "packet-alert-max": ("15",),
    "exception-policy": _NO_POLICY,
    "*.memcap-policy": _NO_POLICY,
    "*.error-policy": _NO_POLICY,
    "bpf-filter": (),
    "*.bpf-filter": (),
    "*.copy-mode": ("none", "tap"),
    "multi-detect.enabled": _NO,
    "outputs.*.xff.enabled": _NO,
    "detect.inspection-recursion-limit": ("3000",),
    "pcre.match-limit": ("3500",),
    "pcre.match-limit-recursion": ("1500",),
    "livedev.use-for-tracking": _YES,
    "decoder.max-layers": ("16",),
    "decoder.recursion-level.use-for-tracking": _YES,
    "defrag.timeout": ("60",),
    "defrag.host-config.*": (),
    "host-os-policy.windows.*": ("0.0.0.0/0",),
    "host-os-policy.*": (),
    "flow-timeouts.tcp.new": ("60",),
    "flow-timeouts.tcp.established": ("600",),
    "flow-timeouts.tcp.closed": ("60",),
    "flow-timeouts.*.new": ("30",),
    "flow-timeouts.*.established": ("300",),
    "stream.midstream-policy": _NO_POLICY,
    "stream.async-oneside": _NO,
    "stream.inline": ("auto", *_NO),
    "stream.bypass": _NO,
    "stream.reassembly.depth": ("1mb", "1mib", "0"),
    "stream.reassembly.raw": _YES,
    "app-layer.protocols.tls.encryption-handling": ("default", "track-only"),
    f"{_HTTP}.default-config.personality": ("ids",),
    f"{_HTTP}.default-config.double-decode-*": _NO,
    f"{_HTTP}.default-config.swf-decompression.enabled": _NO,
    f"{_HTTP}.server-config.*": (),
    **{
        f"app-layer.protocols.{protocol}.enabled": _YES
        for protocol in ("http", "tls", "ssh", "quic", "dns", "dns.tcp", "dns.udp")
    },
}
_NAMED_AS_A_WHOLE = (
    "action-order",
    "defrag.host-config",
    "host-os-policy",
    "flow-timeouts",
    f"{_HTTP}.server-config",
)


def unapplied_settings(root: Setting, *, midstream: bool) -> Iterator[tuple[str, Setting]]:
    """A message for each, once. `midstream` is what Mobius itself was told."""
    if (setting := root.get("stream.midstream")) and setting.is_true and not midstream:
        yield "stream.midstream is not applied; give --midstream for the same alerts", setting
    found: dict[str, Setting] = {}
    for name, setting in root.leaves():
        usual = next((usual for key, usual in _USUAL.items() if fnmatchcase(name, key)), None)
        if usual is not None and setting.text.lower().replace(" ", "") not in usual:
            unnumbered = ".".join(step for step in name.split(".") if not step.isdecimal())
            found.setdefault(next(filter(name.startswith, _NAMED_AS_A_WHOLE), unnumbered), setting)
    for name, setting in found.items():
        yield f"{name} is not applied, so the alerts can differ from Suricata's", setting
