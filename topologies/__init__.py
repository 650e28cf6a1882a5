"""Mininet's networks and nodes. The package ships this folder as `mobius.topologies`."""
