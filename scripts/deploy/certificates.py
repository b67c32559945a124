"""Throwaway authorities and certificates."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from .session import SCRATCH, run

NEW_KEY = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"


class Authority:
    def __init__(self) -> None:
        self._home = Path(tempfile.mkdtemp(dir=SCRATCH))
        self._key, self._certificate = self._home / "ca.key", self._home / "ca.crt"
        subject = f"/CN=Authority {self._home.name}"
        files = ("-keyout", self._key, "-out", self._certificate)
        run(*NEW_KEY.split(), "-days", "365", "-subj", subject, *files)

    def issue(self, names: Sequence[str], days: int = 90) -> dict[str, str]:
        """The files of a TLS Secret. Each name starts with DNS: or IP:."""
        key, certificate = self._home / "tls.key", self._home / "tls.crt"
        run(
            *NEW_KEY.split(),
            *("-days", str(days), "-subj", "/CN=Slotwise", "-keyout", key, "-out", certificate),
            *("-CA", self._certificate, "-CAkey", self._key),
            *("-addext", f"subjectAltName={','.join(names)}"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-addext", "extendedKeyUsage=serverAuth,clientAuth"),
        )
        return {file.name: file.read_text() for file in (key, certificate, self._certificate)}
