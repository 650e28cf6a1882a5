"""What the suite runs on. The rig itself is mobius.testing."""

import os

from mobius.compiler.profile import TOFINO, V1MODEL
from mobius.testing.dataplane import PATIENCE as PATIENCE

TARGET = os.environ.get("TARGET", "embedded")
PROFILE = TOFINO if TARGET == "tofino" else V1MODEL
