"""The live page. A browser asks for one frame at a time, so a slow one holds nothing up."""

from __future__ import annotations

import ipaddress
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import cv2
import msgspec
import numpy as np

from irsr.runtime.arrays import resize
from irsr.runtime.errors import IrsrError
from irsr.runtime.streaming.sinks import Result

_LONGEST_WAIT = 2.0  # seconds, after which a browser is told that nothing new has come


class LivePage:
    def __init__(self, address: str) -> None:
        """`address` is a port on loopback, or HOST:PORT."""
        host, _, port = address.rpartition(":")
        self._changed = threading.Condition()
        self._newest: Result | None = None
        try:
            place = host or "127.0.0.1", int(port)
            self._server = ThreadingHTTPServer(place, partial(_Handler, self))
        except (OSError, ValueError, OverflowError) as error:
            raise IrsrError(f"cannot serve on {address} (PORT or HOST:PORT): {error}") from error
        host, self.port = str(self._server.server_address[0]), self._server.server_port
        self.url = f"http://{host}:{self.port}/"
        self.is_private = ipaddress.ip_address(host).is_loopback
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def write(self, result: Result) -> None:
        with self._changed:
            self._newest = result
            self._changed.notify_all()

    def result_after(self, seen: int) -> Result | None:
        def fresh() -> Result | None:
            return self._newest if self._newest and self._newest.stats.frames != seen else None

        with self._changed:
            return self._changed.wait_for(fresh, _LONGEST_WAIT)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, page: LivePage, *connection: Any) -> None:
        self._page = page
        with suppress(ConnectionError):  # a tab was closed
            super().__init__(*connection)

    def do_GET(self) -> None:
        path, _, seen = self.path.partition("?")
        host = urlsplit(f"//{self.headers.get('Host', '')}").hostname
        # Another site could point its own name at loopback, and watch the camera through a browser.
        if self._page.is_private and not _is_local(host or "localhost"):
            self.send_error(403)
        elif path == "/":
            page = files("irsr.runtime.streaming").joinpath("live_page.html").read_bytes()
            self._send(page, {"Content-Type": "text/html; charset=utf-8"})
        elif path != "/frame.jpg":
            self.send_error(404)
        elif result := self._page.result_after(int(seen) if seen.isdecimal() else 0):
            stats = msgspec.json.encode(result.stats).decode()
            self._send(_before_and_after(result), {"Content-Type": "image/jpeg", "Stats": stats})
        else:
            self._send(b"", {}, status=204)

    def _send(self, body: bytes, headers: dict[str, str], status: int = 200) -> None:
        self.send_response(status)
        private = {"Cache-Control": "no-store", "Cross-Origin-Resource-Policy": "same-origin"}
        for name, value in {**headers, **private, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each frame would bury the stream's own messages."""


def _is_local(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _before_and_after(result: Result) -> bytes:
    """One picture, so that the two halves always show the same frame."""
    bicubic = resize(result.before, len(result.after) // len(result.before), cv2.INTER_CUBIC)
    levels = result.levels(np.hstack([bicubic, result.after]))
    picture = (
        result.palette.gray(levels) if result.palette.is_grey else result.palette.bgr24(levels)
    )
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
