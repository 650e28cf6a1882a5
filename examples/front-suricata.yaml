# A bump in the wire between ports 1 and 2, with a stock Suricata or Zeek on each of ports 3 and 4.
# The sensors get plain frames, each flow whole and at one of them. See docs/sensor.md.
version: 1

ports:
  pairs: [[1, 2]]

services:
  sensors:
    cores: [3, 4]
    key: addresses # a flow's fragments, and FTP's data connections, go where the flow goes

shed:
  tls: true
  ssh: true
  quic: true
  # after_bytes: 1048576 # also all of a flow past Suricata's default reassembly depth
