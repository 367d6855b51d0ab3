"""Expected failures, which are shown as one message with no traceback."""


class ApplianceError(Exception):
    """Its text says what is wrong, where, and what to do. It never holds a secret."""

    exit_code = 1


class ConfigError(ApplianceError):
    """The configuration is invalid, so restarting will not help."""

    exit_code = 78


class UsageError(ApplianceError):
    """The arguments do not fit together."""

    exit_code = 2


class AcceleratorError(ApplianceError):
    """An accelerator cannot be used, and the text says what to do about that."""


class AcceleratorCrashError(AcceleratorError):
    """An accelerator's native code crashed or hung."""


class CaptureError(ApplianceError):
    """A source gives no pictures. The text is one line and holds no password."""


class LoginError(CaptureError):
    """The camera refused the login. Trying again soon would get this address locked out."""


class NewerFormatError(Exception):
    """A later release wrote the file, which must be left as it is. Its store tells the user."""
