"""HTTP for the live page: its files, and the requests under /api/ that `Access` lets through."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from pathlib import PurePath
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec

from irsr.runtime.errors import IrsrError
from irsr.runtime.streaming.live_page.access import Access

_MOST_CONNECTIONS, _LONGEST_BODY = 64, 1024
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PRIVATE = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class RefusedError(Exception):
    """A request is refused with an HTTP status, and a sentence for the viewer."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Request(NamedTuple):
    query: dict[str, str]
    body: bytes
    may_change: bool


class Reply(NamedTuple):
    body: bytes = b""
    media_type: str = "text/plain; charset=utf-8"
    status: int = 200
    headers: Mapping[str, str] = {}

    @classmethod
    def json(cls, value: object) -> Reply:
        return cls(msgspec.json.encode(value), "application/json")


class Server(ThreadingTCPServer):
    """Serves on threads of its own. `routes` are by their method, and their name under /api/."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = _MOST_CONNECTIONS

    def __init__(
        self, address: str, routes: Mapping[tuple[str, str], Callable[[Request], Reply]]
    ) -> None:
        host, _, port = address.rpartition(":")
        try:
            super().__init__((host or "127.0.0.1", int(port)), _Handler)
        except (OSError, ValueError, OverflowError) as error:
            raise IrsrError(f"cannot serve on {address} (PORT or HOST:PORT): {error}") from error
        bound, bound_port = self.socket.getsockname()
        name = socket.gethostname() if bound == "0.0.0.0" else bound
        self.url, self.routes = f"http://{name}:{bound_port}/", routes
        self.access = Access(bound, name if bound == "0.0.0.0" else host)
        self.files = _page_files()
        self._connections: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self._connections.add(request)
        return len(self._connections) <= _MOST_CONNECTIONS

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def _page_files() -> dict[str, Reply]:
    replies = {
        f"/{file.name}": Reply(file.read_bytes(), f"{media_type}; charset=utf-8")
        for file in files("irsr.runtime.streaming").joinpath("page").iterdir()
        if (media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix))
    }
    return {**replies, "/": replies["/index.html"]}


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version, disable_nagle_algorithm, timeout = "HTTP/1.1", True, 10

    def handle(self) -> None:
        with suppress(OSError):  # a tab was closed, or its link was lost
            super().handle()

    def do_GET(self) -> None:
        try:
            reply = self._answer()
        except (RefusedError, IrsrError, ValueError, msgspec.DecodeError) as error:
            reply = Reply(str(error).encode(errors="replace"), status=getattr(error, "status", 400))
            self.close_connection = True  # since its body may not have been read
        self.send_response(reply.status)
        content = {"Content-Type": reply.media_type, "Content-Length": str(len(reply.body))}
        ending = {"Connection": "close"} if self.close_connection else {}
        for name, value in {**content, **ending, **_PRIVATE, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def do_POST(self) -> None:
        self.do_GET()

    def _answer(self) -> Reply:
        server, headers = self.server, self.headers
        if not 0 <= (length := int(headers.get("Content-Length", 0))) <= _LONGEST_BODY:
            raise RefusedError(413, "The request is too long.")
        body, (path, _, query) = self.rfile.read(length), self.path.partition("?")
        if not server.access.may_load(headers):
            raise RefusedError(403, "Open this page as localhost.")
        if self.command == "GET" and path in server.files:
            return server.files[path]
        if not (route := server.routes.get((self.command, path.removeprefix("/api/")))):
            raise RefusedError(404, "There is no such page.")
        if not server.access.may_watch(headers):
            raise RefusedError(403, "Open this page by its IP address, or give irsr's token.")
        may_change = server.access.may_change(headers)
        if self.command == "POST" and not may_change:
            raise RefusedError(403, "A change needs the token that irsr printed.")
        return route(Request(dict(parse_qsl(query)), body, may_change))

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each frame would bury the stream's own messages."""
