"""Who may watch the page, and who may change the stream.

Another site can make a browser send requests here in two ways. Under its own origin, it cannot add
our header without a permission that is never given. By pointing its own name at this machine it
can, but then that name is in the Host header.
"""

from __future__ import annotations

import ipaddress
import secrets
from email.message import Message
from urllib.parse import urlsplit

_TOKEN_HEADER = "Irsr-Token"
# Nobody can register a name under these, so only the local network can give one out.
_LOCAL_DOMAINS = (".local", ".lan", ".home", ".home.arpa", ".internal", ".localdomain")


class Access:
    """Judges requests to a server that listens at an IP `address`, and is called `name`."""

    def __init__(self, address: str, name: str) -> None:
        self._name, self._is_private = name.lower(), ipaddress.ip_address(address).is_loopback
        self.token = None if self._is_private else secrets.token_urlsafe(12)

    def may_load(self, headers: Message) -> bool:
        """Return whether to give out the page's own files, which tell nothing of the stream."""
        return not self._is_private or self._is_our_name(headers)

    def may_watch(self, headers: Message) -> bool:
        origin = headers.get("Origin")
        if _TOKEN_HEADER not in headers or (origin and urlsplit(origin).netloc != headers["Host"]):
            return False
        return self._is_our_name(headers) or self._has_token(headers)

    def may_change(self, headers: Message) -> bool:
        return self.may_watch(headers) and (self._is_private or self._has_token(headers))

    def _has_token(self, headers: Message) -> bool:
        given = headers.get(_TOKEN_HEADER, "").encode(errors="replace")
        return self.token is not None and secrets.compare_digest(given, self.token.encode())

    def _is_our_name(self, headers: Message) -> bool:
        host = urlsplit(f"//{headers.get('Host', '')}").hostname or "localhost"
        try:
            return ipaddress.ip_address(host).is_loopback or not self._is_private
        except ValueError:
            if self._is_private:
                return host == "localhost"
            return host == self._name or "." not in host or host.endswith(_LOCAL_DOMAINS)
