"""Keeps credentials out of messages."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

_SECRET_NAME = re.compile("key|secret|token|pass|credential|connection_string|auth|sig", re.I)
_URL_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*):([^/\s]*)@")
_URL_PARAMETER = re.compile(r"([?&][\w-]*(?:token|sig|credential|key|secret)[\w-]*=)[^&\s]+", re.I)
# Masking anything shorter would garble the message, and spell the secret out by doing so.
_SHORTEST_SECRET = 4


def redact(text: str, uri: str = "", options: Mapping[str, Any] | None = None) -> str:
    """`text` without URL credentials, or the secrets found in `uri` and `options`."""
    text = _URL_PARAMETER.sub(r"\1***", _URL_PASSWORD.sub(r"\1:***@", text))
    secrets = {*_secret_values(options or {})}
    for _, password in _URL_PASSWORD.findall(uri):
        secrets |= {password, unquote(password)}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", "***", text)
    return text


def _secret_values(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secret_values(value)
        elif isinstance(value, str) and _SECRET_NAME.search(str(name)):
            yield value
