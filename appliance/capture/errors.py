"""The failure of a source."""

from appliance.errors import ApplianceError


class CaptureError(ApplianceError):
    """A source gives no pictures. The text is one line and holds no password."""
