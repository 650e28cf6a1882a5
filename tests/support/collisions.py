"""Connections that share a bucket of the switch's flow table, on every target."""

import ipaddress
import itertools
import struct
import zlib
from functools import cache

from mobius.pipeline import constants as c
from support.host_traffic import Talk

_NETWORK, _SERVER = ipaddress.ip_address("10.200.0.0"), ("192.0.2.200", 80)


def _bucket(client, server):
    """As flow_table.p4 hashes an IPv4 TCP flow."""
    low, high = sorted((ipaddress.ip_address(a).packed, port) for a, port in (client, server))
    key = struct.pack("!16s16sHHH", low[0], high[0], 1 << 9 | 6, low[1], high[1])
    return zlib.crc32(key) % c.FLOW_BUCKETS


@cache
def _ports_by_effect():
    """A CRC is linear, so a port changes the bucket in the same way for every address."""
    base = _bucket((_NETWORK, 0), _SERVER)
    return {_bucket((_NETWORK, port), _SERVER) ^ base: port for port in range(1024, 5120)}


def neighbours(talk, count=c.FLOW_WAYS):
    """By default, enough to fill its bucket."""
    wanted, ports = _bucket(talk.client, talk.server), _ports_by_effect()
    effects = ((_NETWORK + n, _bucket((_NETWORK + n, 0), _SERVER) ^ wanted) for n in range(1 << 22))
    clients = ((str(address), ports[effect]) for address, effect in effects if effect in ports)
    return [Talk(client, _SERVER) for client in itertools.islice(clients, count)]
