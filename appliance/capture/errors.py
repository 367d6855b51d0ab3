"""The failure of a source."""

from appliance.errors import ApplianceError


class CaptureError(ApplianceError):
    """A source gives no pictures. The text is one line and holds no password."""


class LoginError(CaptureError):
    """The camera refused the login. Trying again soon would get this address locked out."""
