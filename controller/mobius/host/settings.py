"""What a worker is told: how to follow flows, and how much memory they may take."""

import os
from contextlib import suppress
from pathlib import Path

from mobius._shared import native
from mobius.rules.traffic import TrafficSettings

MIB = 1 << 20
MOST_WORKERS = 64
_MOST_BY_DEFAULT = 8
_CGROUPS = Path("/sys/fs/cgroup")


def default_workers() -> int:
    return min(_MOST_BY_DEFAULT, len(os.sched_getaffinity(0)))


def default_memory_cap() -> int:
    """Room for a million connections, if that is at most a quarter; more on a large machine."""
    memory = min(_memory_limits())
    return max(min(memory // 4, 1024 * MIB), memory // 32)


def _memory_limits() -> list[int]:
    """The machine's, and those of a container or a systemd unit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # "max" is no limit
                limits.append(int((_CGROUPS / group / "memory.max").read_text()))
    return limits


def worker_settings(traffic: TrafficSettings, workers: int = 1) -> native.WorkerSettings:
    settings = native.WorkerSettings()
    settings.set_tunnel_ports(traffic.vxlan_ports, traffic.geneve_ports, traffic.teredo_ports)
    settings.flows.by_vlan = traffic.by_vlan
    settings.flows.memory_cap = default_memory_cap() // workers
    settings.workers = workers
    return settings
