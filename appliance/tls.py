"""The TLS context of every outgoing connection, to a camera or to the broker."""

import ssl
from pathlib import Path


def client_context(
    ca: Path | None, cert: Path | None = None, key: Path | None = None
) -> ssl.SSLContext:
    """Trusts `ca`, or else the system's CAs. ValueError names a file that is unusable."""
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise ValueError(f"cannot use {ca} as a CA: {_describe(error)}") from None
    # From Python 3.13 the default demands X.509 extensions that many cameras' certificates lack,
    # as does a CA made by mosquitto-tls(7). The chain, the dates and the name are still checked.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cert:
        try:
            # Without a password OpenSSL would wait at the terminal for one.
            context.load_cert_chain(cert, key, password="")
        except OSError as error:
            raise ValueError(
                f"cannot use {cert} with the key in {key or cert}: "
                f"{_describe(error)}; the key must be its own and have no passphrase"
            ) from None
    return context


def _describe(error: OSError) -> str:
    return (
        "not what was expected, in PEM" if isinstance(error, ssl.SSLError) else f"{error.strerror}"
    )
