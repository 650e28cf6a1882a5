"""What the compiler said of each TNA program."""

from functools import cache
from importlib.resources import files

from google.protobuf import text_format

from mobius._shared.messages import p4i


@cache
def committed_p4info(program):
    text = (files("mobius.pipeline") / f"tna_{program}.txtpb").read_text()
    return text_format.Parse(text, p4i.P4Info())
