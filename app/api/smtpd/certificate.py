"""The door's TLS certificate, read again whenever its files change."""

import ssl
from pathlib import Path

import structlog

from app.base.settings import SettingsError

log = structlog.get_logger()


class Certificate:
    def __init__(self, certificate: str, key: str) -> None:
        self._files = Path(certificate), Path(key)
        self._changed_at: list[int] = []
        try:
            self._read_if_changed()
        except OSError as error:
            cause = f"must be a certificate and its key, as PEM files: {error.strerror}"
            raise SettingsError(f"SMTPD_TLS_CERT and SMTPD_TLS_KEY {cause}") from None

    def context(self) -> ssl.SSLContext:
        try:
            self._read_if_changed()
        except OSError as error:
            # A renewal may have written only one of the two files so far.
            log.warning("smtpd_certificate_not_renewed", error=error.strerror)
        return self._context

    def _read_if_changed(self) -> None:
        changed_at = [file.stat().st_ctime_ns for file in self._files]
        if changed_at != self._changed_at:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            # With no password, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(*self._files, password="")
            self._context, self._changed_at = context, changed_at
