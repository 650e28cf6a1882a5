# Has the rules search the bodies of encrypted flows, which the switch otherwise keeps from them.
# See "Released flows" in docs/streams.md.
version: 1

shed:
  tls: false
  ssh: false
  quic: false
