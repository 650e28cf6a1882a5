from firewalls.samples import DATABASE_GROUP, NETWORK_ACL, WEB_GROUP
from support.acl_packets import ICMP, Packet, connection, datagram, echo, segment

A, B = "10.1.0.1", "10.2.0.1"
A6, B6 = "fd00:1::1", "fd00:2::1"


def test_a_security_group_is_stateful_and_has_two_directions(imported):
    made = imported({"SecurityGroups": [WEB_GROUP]})
    query = datagram(B, A, 53, port=2)
    made.judges(
        [
            *(*connection(segment(A6, B6, 444)), query, query.reply(), *echo(A, B)),
            *(Packet(A, B, 50), Packet("9.9.9.9", B, ICMP, icmp=(3, 4))),
        ],
        [
            *(segment(A, B, 22), query.reply(), echo("10.1.1.1", B)[0]),
            *(datagram(B6, A6, 53, port=2), Packet("9.9.9.9", B, ICMP, icmp=(3, 3))),
        ],
    )
    assert made.rules[1].name == "fw:sg-01 inbound 1"
    turned = imported({"SecurityGroups": [WEB_GROUP]}, "--interface=inside=1")
    assert turned.passes(segment(A, B, 22), query) == [True, False]


def test_groups_are_chosen_and_a_reference_is_unsupported(imported):
    both = {"SecurityGroups": [WEB_GROUP, DATABASE_GROUP]}
    assert "choose with --chain ID[,ID...] among sg-01 web, sg-02 db" in imported(both).result.err
    refusal = imported(both, "--chain", "db").result.err
    assert "fw:sg-02 inbound 1: leaving it out lets less through: the addresses of sg-01" in refusal
    made = imported(both, "--chain", "db,sg-01", "--skip-unsupported")
    made.judges([segment(A, B, 5432), segment(A, B, 443)], [segment("10.1.0.2", B, 5432)])
    assert "only one page" in imported(both | {"NextToken": "x"}).result.err


def test_the_rules_of_a_group_as_a_list_of_their_own(imported):
    rule = {
        "GroupId": "sg-01",
        "IsEgress": False,
        "IpProtocol": "tcp",
        "FromPort": 22,
        "ToPort": 22,
    }
    made = imported({"SecurityGroupRules": [rule | {"CidrIpv4": "10.1.0.0/24"}]})
    made.judges([segment(A, B, 22)], [segment("10.1.1.1", B, 22), segment(B, A, 22, port=2)])


def test_a_network_acl_is_stateless_and_goes_by_its_numbers(imported):
    imported({"NetworkAcls": [NETWORK_ACL]}).judges(
        [*connection(segment(A, B, 80)), segment("10.1.1.1", B, 80), echo(A6, B6)[0]],
        [segment("10.1.0.6", B, 80), segment("10.1.1.1", B, 80).reply(), echo(A6, B6)[1]],
    )
