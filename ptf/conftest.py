"""Run with `make ptf TARGET=embedded` or `TARGET=bmv2`. See docs/testing.md."""

import itertools
import zlib
from functools import partial

import pytest

import on_tofino
from rig import TARGET
from support.host_traffic import Talk
from support.policies import udp


def pytest_collection_modifyitems(items):
    for item in items:
        if TARGET == "tofino" and (difference := on_tofino.difference(item.nodeid)):
            item.add_marker(pytest.mark.skip(f"on Tofino, {difference}"))


if TARGET == "tofino":

    @pytest.fixture(scope="session")
    def wiring():
        with on_tofino.connected() as parts:
            yield parts


@pytest.fixture
def talk(request):
    """Makes connections that no other test uses, since registers outlive a test."""
    first = zlib.crc32(request.node.name.encode())
    ports = itertools.count(1024)

    def connection(ipv6=False, port=80, **options):
        digits = first.to_bytes(4)
        client = f"2001:db8::{digits.hex(':', 2)}" if ipv6 else "10.{}.{}.{}".format(*digits)
        server = "2001:db8:1::1" if ipv6 else "192.0.2.1"
        return Talk((client, next(ports)), (server, port), **options)

    return connection


@pytest.fixture
def own_udp(talk):
    """For a test that leaves its flow watched: the host would get other tests' packets too."""
    return partial(udp, source=talk().client)
