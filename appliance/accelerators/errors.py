"""The failures of an accelerator."""

from appliance.errors import ApplianceError


class AcceleratorError(ApplianceError):
    """It cannot be used, and the text says what to do about that."""


class AcceleratorCrashError(AcceleratorError):
    """Its native code died or hung."""
