"""Keeping URLs out of messages. A camera's password may be in any part but the host and port."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from irsr.runtime.errors import IrsrError

_URL = re.compile(r"[a-z][a-z0-9+]*://.*", re.I | re.S)
# An @ after the host may end a password that holds a slash, so then the host is not known.
_PLAIN_URL = re.compile(
    r"(?P<scheme>[a-z]+://)(?:[^/?#]*@)?(?P<host>([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?)([/?][^@]*)?",
    re.I,
)
_PART_OF_A_URL = re.compile(
    r"""
    :// | ^\W*([a-z]{2,}:[/\\] | (r[st][st]p|rtmp|http)s?([:;]|//))  # a scheme, however typed
    | ^[^/]*:.*@                                                    # user:password@
    | ^(\d+(\.\d+){3}|[\w.-]+:\d+)/(?!.*\.(mkv|mp4|avi)$)           # a host, then no video's name
    | [?&]\w+=                                                      # a query
    """,
    re.I | re.S | re.X,
)
_LONGEST_URL = 4096


def is_url(text: str) -> bool:
    """Return whether `text` starts with a scheme, such as `rtsp://`."""
    return bool(_URL.fullmatch(text))


def may_be_url(text: str) -> bool:
    """Return whether `text` is a URL, or looks like a mistyped one."""
    return bool(_PART_OF_A_URL.search(text))


def public_name(url: str) -> str:
    """Return the scheme, host and port of `url`, or none of it if they are in doubt."""
    parts = _PLAIN_URL.fullmatch(url)
    return parts["scheme"] + parts["host"] if parts else "the URL"


def hide_urls(message: str, arguments: Iterable[str]) -> str:
    """Rewrite a message that may quote a command's arguments, so that it shows no URL whole."""
    words = list(arguments)
    values = [word.partition("=")[2] if word.startswith("--") else word for word in words]
    urls = [word for word in (*values, *words) if may_be_url(word)]
    # A message may quote one as it was typed, as a path, or as a Python string.
    names = {form: public_name(url) for url in urls for form in _quoted_forms(url)}
    for form in sorted(names, key=len, reverse=True):
        message = message.replace(form, names[form])
    return message


def _quoted_forms(text: str) -> tuple[str, ...]:
    return text, str(Path(text)), repr(text)[1:-1]


def checked_url(text: str, origin: str) -> str:
    """Return the one URL that `text` holds. `origin` says where it came from, for the refusal."""
    lines = text.strip().splitlines()
    if len(lines) != 1 or not lines[0].isprintable() or not is_url(lines[0]):
        raise IrsrError(f"{origin} must hold one URL, such as rtsp://HOST:PORT/PATH")
    return lines[0]


def read_url(path: Path) -> str:
    """Read a URL from a file that holds nothing else."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return checked_url(file.read(_LONGEST_URL), str(path))
