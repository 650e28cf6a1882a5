"""What the suite runs on. The rig itself is mobius.testing."""

import os

import on_tofino
from mobius.compiler.profile import V1MODEL
from mobius.testing.dataplane import PATIENCE as PATIENCE

TARGET = os.environ.get("TARGET", "embedded")
PROFILE = on_tofino.program() if TARGET == "tofino" else V1MODEL
