"""A private certificate authority, made with OpenSSL."""

import shutil
import subprocess

import pytest

_NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2"]


def as_mosquitto_tls_says(folder, host):
    """The commands of mosquitto-tls(7): a CA without key usage, and no extension on the server's.

    Returns the paths of the CA's certificate, and of the server's and its key.
    """
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key = " ".join(_NEW_KEY)
    for command in (
        f"req -new -x509 {key} -subj /CN=ca -extensions v3_ca -keyout ca.key -out ca.crt",
        f"req -new {key} -subj /CN={host} -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 2",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder / "ca.crt", folder / "server.crt", folder / "server.key"


class Authority:
    def __init__(self, folder):
        if not shutil.which("openssl"):
            pytest.skip("needs openssl")
        folder.mkdir()
        self._folder = folder
        self.cert, self._key = self._make("ca", "-addext", "keyUsage=keyCertSign")

    def issue(self, name, address="127.0.0.1"):
        """Returns the paths of a certificate and its key."""
        extensions = [f"subjectAltName=IP:{address}", "basicConstraints=CA:FALSE"]
        options = [word for extension in extensions for word in ("-addext", extension)]
        return self._make(name, "-CA", self.cert, "-CAkey", self._key, *options)

    def _make(self, name, *options):
        cert, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        subject = f"/CN={self._folder.name}-{name}"
        command = ["openssl", "req", "-x509", *_NEW_KEY, "-subj", subject, *options]
        subprocess.run([*command, "-out", cert, "-keyout", key], check=True, capture_output=True)
        return cert, key
