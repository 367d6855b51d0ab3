"""What runs the networks: the CPU, a Coral or a Jetson's GPU."""

from appliance.accelerators.select import open_accelerator

__all__ = ["open_accelerator"]
