"""Failures that are expected, and so are shown as one message with no traceback."""


class ApplianceError(Exception):
    """Its text says what is wrong, where, and what to do. It never holds a secret."""

    exit_code = 1


class ConfigError(ApplianceError):
    """The configuration is invalid, so restarting will not help."""

    exit_code = 78


class UsageError(ApplianceError):
    """The arguments do not fit together."""

    exit_code = 2
