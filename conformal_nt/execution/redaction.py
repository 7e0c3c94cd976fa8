"""Text from a broker or an adapter, without anything that could be a key."""

import os
import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "[hidden]"
SHORTEST_SECRET, LONGEST_TEXT = 4, 400
_NAME = r"key|secret|token|passw|passphrase|signature|credential|authoriz"
_LABELLED = re.compile(rf"((?:{_NAME})\w*[\"']?\s*[=:]\s*(?:bearer |basic )?)\S+", re.IGNORECASE)
_IN_ADDRESS = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=\w\?)\S+=\S+")
_LONG_RUN = re.compile(r"[A-Za-z0-9+/=_-]{16,}")
_WORDS = re.compile(r"(?:(?:(?:[A-Z]?[a-z]{2,14}+){1,6}+|[A-Z]{1,14}+|v?\d{1,6}+)(?:[/=_-]|$)|/)++")


def redacted(text: str, settings: Mapping[str, Any]) -> str:
    """Hide the values that `settings` and the environment name as secrets, and whatever is shaped like one.

    >>> redacted("INSUFFICIENT_MARGIN for 4fJq81LmZx0aB7cDe2 at https://me:hunter2@host/v5?sign=ab, token: abc", {})
    'INSUFFICIENT_MARGIN for [hidden] at https://[hidden]@host/v5?[hidden] token: [hidden]'
    """
    secrets = [
        value
        for name, value in (*os.environ.items(), *settings.items())
        if isinstance(value, str) and len(value) >= SHORTEST_SECRET and re.search(_NAME, name, re.IGNORECASE)
    ]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    text = _LABELLED.sub(rf"\1{HIDDEN}", _IN_ADDRESS.sub(HIDDEN, text))
    text = _LONG_RUN.sub(lambda run: run[0] if _WORDS.fullmatch(run[0]) else HIDDEN, text)
    return "".join(letter if letter.isprintable() else " " for letter in text)[:LONGEST_TEXT]
