from mobius._shared.batch import Record, pack, unpack


def test_records_survive_a_round_trip():
    records = [Record(1, b"abc", 5), Record(510, b"", 2**63), Record(0, bytes(9000))]
    assert list(unpack(pack(records))) == records
