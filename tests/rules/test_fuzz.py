"""Mutated rule and configuration files are refused, or compile and run."""

import random

import pytest

from mobius._shared.batch import pack
from mobius.compiler.plugins import PluginSpec
from mobius.compiler.program import compile_policy
from mobius.pipeline import constants
from mobius.policy.model import Definition
from mobius.rules import load_rules
from support import mutation, rule_cases
from support.commands import save
from support.host_traffic import report
from support.hosts import LiveHost
from support.policies import udp
from support.rules import Session, icmp, rule

OPTIONS = [
    'msg:"a\\"b"; classtype:misc-attack; priority:2; metadata:a b, c d; target:src_ip; rev:1;',
    "flow:established,to_server; flowbits:isnotset,a|b; flowbits:toggle,a; flags:SA+,12;",
    "dsize:1<>90; ttl:>2; tos:!8; id:5; fragbits:!MD; ipopts:any; stream_size:both,<,99;",
    'content:"hit"; threshold:type both,track by_src,count 2,seconds 9; tcp.hdr; content:"P";',
    "byte_math:bytes 1,offset 0,oper /,rvalue 2,result n,string hex; byte_jump:1,n,from_end;",
    'byte_extract:2,0,n,string,align 4; content:"t"; distance:n; within:n; isdataat:!n,relative;',
    'http.uri; xor:"00"; content:"t"; bsize:1<>9; file.data; pcre:"/h/R"; urilen:>1,raw;',
    'uricontent:"h"; base64_decode:bytes 4,offset 1,relative; base64_data; byte_test:1,>,0,0;',
    'http.host; pcrexform:"(h)?"; to_md5; dataset:set,a,type md5; flowint:a,+,b; fileext:!"x";',
    "xbits:toggle,a,track ip_pair,expire 9; app-layer-protocol:!dns; requires:version >= 7;",
    "tls_cert_notafter:2020-01<>2021; ssl_version:!sslv2; ssl_state:server_hello; bypass;",
]
HEADERS = [
    "alert ip any any -> any any",
    "drop tcp [$HOME_NET,!10.9.0.0/255.255.0.0,::1/64] 1024: <> 10.0.0.1-10.0.0.9 [80,!1:9]",
]
CONFIGS = {
    "thresholds": b"suppress gen_id 1, sig_id 1, track by_src, ip [10.0.0.0/8,$HOME_NET]\n"
    b"threshold gen_id 0, sig_id 0, type limit, track by_both, count 1, seconds 60\n",
    "classification": b"config classification: misc-attack,Misc Attack,2\n",
    "suricata_config": b'vars:\n  address-groups:\n    HOME_NET: "[10.0.0.0/8, $B]"\n    B: ::1\n',
}


@pytest.mark.timeout(0)
def test_a_mutated_file_is_used_or_refused(tmp_path):
    cases = [rule_cases.case(random.Random(seed)) for seed in range(12)]
    options = OPTIONS * 2 + [case.options for case in cases]
    seeds = [rule(each, header).encode() for each in options for header in HEADERS]
    seeds += [b"%s\0%s" % (name.encode(), text) for name, text in CONFIGS.items()] * 3
    request = b"PUT /hit HTTP/1.1\r\nHost: h\r\nContent-Length: 99\r\n\r\n"
    payloads = [request, b"12 hit", *(case.match for case in cases)]
    frames = [*map(udp, payloads), icmp(8, b"hit"), *Session().up(*payloads).closed()]
    flags = constants.FLAG_TO_CORE | constants.FLAG_FLAGGED
    flagged = pack(report(frame, flags=flags) for frame in frames)
    sound = save(tmp_path / "sound", rule(OPTIONS[0], HEADERS[1]))

    def use(path):
        name, _, text = path.read_bytes().partition(b"\0")
        if (name := name.decode("latin-1")) in CONFIGS:
            (tmp_path / name).write_bytes(text)
            loaded = load_rules([sound], **{name: tmp_path / name})
        else:
            loaded = load_rules([path])
        for error in loaded.errors:
            raise error
        compile_policy(Definition(), loaded.rules)
        (tmp_path / "eve.json").unlink(missing_ok=True)
        host = LiveHost(tmp_path, [PluginSpec("rules", 1, "rules", {"rules": loaded})], [])
        host.feed(flagged)
        host.finish()

    mutation.use_or_refuse(tmp_path / "file", seeds, use)
