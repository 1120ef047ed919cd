"""TLS for whatever listens."""

import ssl
from pathlib import Path

from heeler.errors import HeelerError


def server_tls(table: str, cert_file: Path | None, key_file: Path | None) -> ssl.SSLContext | None:
    if cert_file is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert_file, key_file, password="")  # never ask at a terminal
    except OSError as error:
        unread = "they must be a certificate and its key, in PEM, with no password"
        reason = unread if isinstance(error, ssl.SSLError) else error.strerror
        raise HeelerError(f"cannot use {table}.cert_file and {table}.key_file: {reason}") from None
    return context
