"""Mutated policy, filter and trace files are read or refused, and never crash the reader."""

import contextlib
from functools import partial

import pytest

from mobius import MobiusError, load_policy
from mobius.compiler.classifier import shadowed
from mobius.compiler.deployment import prepare
from mobius.compiler.program import compile_policy
from mobius.explain.coverage import report
from mobius.policy.classbench import read_filters, read_trace
from mobius.policy.model import Definition
from mobius.runtime.pipeline import v1model
from mobius.runtime.tables import Tables
from support import mutation
from support.policies import EXAMPLES

SETTINGS = b"""version: 1
ports: {pairs: [[1, 2]], static: {"02:00:00:00:00:01": 3}}
services: {ids: {cores: [256, {port: 257, queue: 1}], mode: flagged}}
plugins: {a: {use: capture, id: 3, options: {size: 1.5}, next: b}, b: {use: streams}}
passes: {clock_mhz: 160, chunk_bits: 256, gbps: 10}
timeouts: {open: 600, other: 0.5}
shed: {tls: true, after_bytes: 1000}
acl:
  - &web {source: "10.0.0.0/8, ::1", protocol: tcp, destination_port: 80-90, policy: p, priority: 1}
  - {<<: *web, name: x, service: ids, plugin: b}
policies:
  p: {id: 9, nth_packet: 3, match: {plugin: a}, mismatch: q}
  q: {headers: [{tcp_flags: "syn, !ack"}], match: shunt}
"""
FILTERS = b"""@10.0.0.0/8\t192.0.2.1/32\t0 : 65535\t80 : 80\t0x06/0xFF\t0x0000/0x0200
@0.0.0.0/0 0.0.0.0/1 1024 : 2047 0 : 65535 0x00/0x00
@2001:db8::/32 ::/0 0 : 9 0 : 9 0x11/0xFF
"""
TRACE = b"167772161\t3221225985\t5\t80\t6\t1\n::1 ::2 1 2 17\n"


def use_policy(path, tables):
    deployment = prepare(load_policy(path)._definition)
    report(deployment)
    list(tables.changes(0, {}, tables.bank(deployment.program.entries)))


def use_filters(path, tables):
    rules = read_filters(path)
    shadowed(rules)
    list(tables.changes(0, {}, tables.bank(compile_policy(Definition(acl=rules)).entries)))


def use_acl(path, tables):
    with contextlib.suppress(MobiusError):
        list(read_trace(path))
    use_filters(path, tables)


@pytest.mark.timeout(0)
@pytest.mark.parametrize(
    ("use", "seeds"),
    [
        (use_policy, [SETTINGS, SETTINGS, (EXAMPLES / "protocol-tree.yaml").read_bytes()]),
        (use_acl, [FILTERS, FILTERS, TRACE]),
    ],
    ids=["policy", "acl"],
)
def test_a_mutated_file_is_used_or_refused(tmp_path, use, seeds):
    mutation.use_or_refuse(tmp_path / "file", seeds, partial(use, tables=Tables(v1model().p4info)))
