import contextlib
import subprocess

import grpc
import pytest
from finsy.proto import p4r, rpc_code, rpc_status
from google.protobuf.wrappers_pb2 import BytesValue

from mobius.embedded import EmbeddedSwitch
from mobius.embedded.server import Server, Tls
from mobius.errors import MobiusError
from mobius.runtime.pipeline import Pipeline
from mobius.runtime.remote import Remote
from support.embedded_cases import routed_frame, sum_frame
from support.embedded_client import DEADLINE, Client
from support.embedded_programs import CPU_PORT, answers, program, read, replicas, request

ROUTER = program("router")
ROUTE = ROUTER.entry("routes", [1], "forward", 300, 2)


@contextlib.contextmanager
def serving(**options):
    server = Server(EmbeddedSwitch(cpu_port=CPU_PORT), "127.0.0.1:0", **options)
    try:
        yield server
    finally:
        server.stop()


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.port, 5) as client:
        assert standing(client) == ("OK", 5)
        yield client


def standing(client):
    update = client.receive().arbitration
    return rpc_code.Code.Name(update.status.code), update.election_id.low


def refusal(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value.code().name


def packet_out(payload, port=b"\0"):
    fields = [{"metadata_id": 1, "value": port}, {"metadata_id": 2, "value": b"\0"}]
    return {"payload": payload, "metadata": fields}


def get_config(client, kind="ALL"):
    request = p4r.GetForwardingPipelineConfigRequest(device_id=1, response_type=kind)
    return client.stub.GetForwardingPipelineConfig(request).config


def test_only_the_highest_election_id_may_write(server, client):
    client.set_program(ROUTER)
    with Client(server.port, 3) as standby:
        assert standing(standby) == ("ALREADY_EXISTS", 5)
        assert refusal(standby.write, request([ROUTE])) == "PERMISSION_DENIED"
        assert refusal(standby.set_program, ROUTER) == "PERMISSION_DENIED"
        standby.send(packet={"payload": b"x"})
        assert standby.receive().error.canonical_code == rpc_code.PERMISSION_DENIED
        assert read(standby, ROUTER.entry("routes")) == []
        standby.arbitrate(9)
        assert (standing(standby), standing(client)) == (("OK", 9), ("ALREADY_EXISTS", 9))
        standby.write(request([ROUTE]))
    assert standing(client) == ("NOT_FOUND", 9)
    assert refusal(client.write, request([])) == "PERMISSION_DENIED"
    client.arbitrate(9)
    assert standing(client) == ("OK", 9)
    assert read(client, ROUTER.entry("routes")) == [ROUTE]


def test_an_election_id_of_0_is_one_and_an_unset_one_is_none(server):
    with Client(server.port, None) as standby:
        assert standing(standby) == ("NOT_FOUND", 0)
        with Client(server.port, 0) as primary:
            assert (standing(primary), standing(standby)) == (("OK", 0), ("ALREADY_EXISTS", 0))
            primary.set_program(ROUTER)
            assert refusal(standby.write, request([])) == "PERMISSION_DENIED"
            primary.arbitrate(0)
            assert standing(standby) == ("ALREADY_EXISTS", 0)


def test_each_role_has_its_primary(server, client):
    client.set_program(program("calculator"))
    with Client(server.port, 5, role="routing") as other:
        update = other.receive().arbitration
        assert (update.role.name, update.status.code) == ("routing", rpc_code.OK)
        other.write(request([]))
        other.send(packet={"payload": sum_frame()})
        assert other.receive().packet == client.receive().packet != p4r.PacketIn()
        other.role = "another"
        other.arbitrate(5)
        assert refusal(other.receive) == "FAILED_PRECONDITION"
        assert refusal(other.write, request([])) == "NOT_FOUND"


@pytest.mark.parametrize(
    ("election_id", "device_id", "code"), [(5, 1, "INVALID_ARGUMENT"), (6, 2, "NOT_FOUND")]
)
def test_a_bad_arbitration_ends_the_stream(server, client, election_id, device_id, code):
    with Client(server.port, election_id, device_id=device_id) as other:
        assert refusal(other.receive) == code


def test_the_config_is_verified_saved_committed_and_given_back(client):
    assert refusal(client.write, request([ROUTE])) == "FAILED_PRECONDITION"
    assert refusal(client.configure, "COMMIT") == "NOT_FOUND"
    client.set_program(ROUTER, "VERIFY_AND_SAVE", cookie={"cookie": 7})
    assert get_config(client) == p4r.ForwardingPipelineConfig()
    client.configure("COMMIT")
    bad = {"p4info": ROUTER.p4info, "p4_device_config": b"{"}
    assert refusal(client.configure, "VERIFY_AND_COMMIT", config=bad) == "INVALID_ARGUMENT"
    config = get_config(client)
    assert (config.p4info, config.p4_device_config) == (ROUTER.p4info, ROUTER.json)
    assert get_config(client, "COOKIE_ONLY") == p4r.ForwardingPipelineConfig(cookie={"cookie": 7})


def test_writes_go_to_a_saved_config_while_the_old_one_forwards(client):
    client.set_program(program("calculator"))
    client.set_program(ROUTER, "VERIFY_AND_SAVE")
    client.write(request([ROUTE]))
    client.send(packet={"payload": sum_frame(a=1, b=1)})
    assert int.from_bytes(client.receive().packet.payload[1:26]) == 2
    client.configure("COMMIT")
    client.send(packet=packet_out(routed_frame()[2:], b"\1"))
    assert int.from_bytes(client.receive().packet.metadata[0].value) == 300
    client.write(request([replicas("multicast_group", 1, 1)]))


def test_the_program_may_come_in_a_p4deviceconfig(client):
    fields = BytesValue(value=ROUTER.json).SerializeToString()
    config = b"\x08\x01\x1a" + fields[1:]  # `reassign`, and then the same bytes as field 3
    client.configure(
        "VERIFY_AND_COMMIT", config={"p4info": ROUTER.p4info, "p4_device_config": config}
    )
    client.write(request([ROUTE]))
    assert get_config(client).p4_device_config == config


def test_an_idle_entry_is_sent_to_the_controller(client):
    client.set_program(program("balancer"))
    entry = program("balancer").entry("flows", [1], "police", idle_timeout_ns=10**6)
    client.write(request([entry]))
    (idle,) = client.receive().idle_timeout_notification.table_entry
    assert (idle.match, idle.idle_timeout_ns) == (entry.table_entry.match, 10**6)


def test_a_failed_write_has_a_status_for_each_update(client):
    client.set_program(ROUTER)
    with pytest.raises(grpc.RpcError) as caught:
        client.write(request([ROUTE, ROUTE]))
    details = dict(caught.value.trailing_metadata())["grpc-status-details-bin"]
    errors = [p4r.Error.FromString(d.value) for d in rpc_status.Status.FromString(details).details]
    assert caught.value.code() == grpc.StatusCode.UNKNOWN
    assert [error.canonical_code for error in errors] == [rpc_code.OK, rpc_code.ALREADY_EXISTS]


def test_mobius_s_client_keeps_the_reason_for_a_large_refused_write(server):
    with contextlib.closing(Remote(f"127.0.0.1:{server.port}", timeout=DEADLINE)) as remote:
        remote.set_pipeline(Pipeline(ROUTER.p4info, ROUTER.json))
        with pytest.raises(MobiusError, match="already has this entry"):
            remote.write(request([ROUTE] * 2000))


def test_packets_carry_the_controller_headers_as_metadata(client):
    client.set_program(ROUTER)
    client.write(request([ROUTE]))
    payload = routed_frame()[2:]
    client.send(packet=packet_out(payload, b"\1"))
    packet = client.receive().packet
    assert (int.from_bytes(packet.metadata[0].value), len(packet.payload)) == (300, len(payload))
    client.send(packet=packet_out(payload, b"\2\0"))
    assert client.receive().error.canonical_code == rpc_code.OUT_OF_RANGE
    client.send(packet={"payload": payload})
    assert client.receive().error.canonical_code == rpc_code.INVALID_ARGUMENT


def test_packets_with_no_controller_header_keep_their_order(client):
    client.set_program(program("calculator"))
    for number in range(900):
        client.send(packet={"payload": sum_frame(a=number, b=1)})
    sums = [int.from_bytes(client.receive().packet.payload[1:26]) for _ in range(900)]
    assert sums == list(range(1, 901))


def test_a_digest_is_not_repeated_until_it_is_acknowledged(client):
    client.set_program(ROUTER)
    number = ROUTER.id("digests", "station_t")
    config = {"max_list_size": 2, "max_timeout_ns": 10**12, "ack_timeout_ns": 10**12}
    client.write(request([p4r.Entity(digest_entry={"digest_id": number, "config": config})]))

    def learnt(*stations):
        for station in stations:
            client.send(packet=packet_out(bytes(11) + bytes([station]) + b"\x08\x06"))
        while not (message := client.receive()).HasField("digest"):
            continue
        return message.digest.list_id, [
            d.struct.members[0].bitstring[0] for d in message.digest.data
        ]

    first, stations = learnt(1, 1, 2)
    assert (stations, learnt(1, 3, 4)[1]) == ([1, 2], [3, 4])
    client.send(digest_ack={"digest_id": number, "list_id": first})
    assert learnt(3, 2, 1)[1] == [2, 1]


def test_the_switch_wakes_for_a_digest_s_timeout():
    switch, config = ROUTER.switch(), {"max_timeout_ns": 1000 * 10**9}
    entry = {"digest_id": ROUTER.id("digests", "station_t"), "config": config}
    switch.write(request([p4r.Entity(digest_entry=entry)]))
    assert switch.seconds_to_digest(5000) == 5000
    answers(switch, bytes(14) + b"\x08\x06")
    assert switch.take_digests() == []
    assert 500 < switch.seconds_to_digest(5000) <= 1000


def test_a_controller_that_stops_reading_does_not_stop_the_switch(server):
    frames, arrivals = 300, p4r.Entity(counter_entry={"index": {"index": 0}})
    with Client(server.port, reads=False) as stalled, Client(server.port, None) as watcher:
        stalled.set_program(ROUTER)
        for _ in range(frames):
            stalled.send(packet=packet_out(bytes(400_000)))
        while read(watcher, arrivals)[0].counter_entry.data.packet_count < frames:
            continue
        losses = server.stop()
    assert losses["unread by the controller"] + losses["packet-ins"] > 0


def test_an_address_is_not_shared(server):
    with pytest.raises(MobiusError, match=f"cannot listen on 127.0.0.1:{server.port}"):
        Server(EmbeddedSwitch(), f"127.0.0.1:{server.port}")


def test_tls_can_require_a_client_s_certificate(tmp_path):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key -out certificate"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    key, certificate = ((tmp_path / name).read_bytes() for name in ("key", "certificate"))
    with serving(tls=Tls(key, certificate, certificate)) as server:
        known = grpc.ssl_channel_credentials(certificate, key, certificate)
        with Client(server.port, credentials=known) as client:
            assert standing(client) == ("OK", 1)
        with Client(server.port, credentials=grpc.ssl_channel_credentials(certificate)) as stranger:
            call = stranger.stub.Capabilities
            assert refusal(call, p4r.CapabilitiesRequest(), timeout=DEADLINE) == "UNAVAILABLE"
