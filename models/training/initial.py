"""What the recipe starts from: the network that ships, and the heads of release 0.1.0."""

from functools import cache
from pathlib import Path

from appliance.accelerators.cpu import Cpu
from appliance.inference.heads import Heads


@cache
def cpu() -> Cpu:
    return Cpu()


@cache
def initial_heads() -> Heads:
    """Never the shipped heads, so that a second rebuild starts where the first did."""
    return Heads.load(Path(__file__).with_name("initial_heads.npz"))
