"""A private certificate authority, made with OpenSSL."""

import shutil
import subprocess

import pytest

_NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2"]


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
