"""A stream with a live page in this process, and a link to it that can go silent."""

import http.client
import json
import select
import socket
import threading
import time
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from irsr.runtime.streaming.controls import Controls
from irsr.runtime.streaming.live_page import LivePage
from irsr.runtime.streaming.session import stream
from irsr.runtime.streaming.sources import Source
from tests.frames import scene

PATIENCE = 60  # seconds, for a machine that is busy


def until(condition):
    """Wait for `condition` to give something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)
    return outcome


class Curved:
    """A calibration that is not linear: 7,000 counts are about 20 degrees Celsius."""

    ZEROS = {"celsius": 273.15, "kelvin": 0}

    def degrees(self, counts, units):
        return (3.5 * np.sqrt(counts, dtype=float) - self.ZEROS[units]).astype(np.float32)

    def counts(self, degrees, units):
        roots = (degrees + self.ZEROS[units]) / 3.5
        return np.where(roots < 0, np.nan, roots**2)


def marked_scene(width=80, height=60):
    """Its hottest pixel is at (30, 20), and its coldest at (55, 40)."""
    frame = scene(width, height).clip(6800, 7600)
    frame[19:22, 29:32], frame[39:42, 54:57] = 7800, 6600
    frame[20, 30], frame[40, 55] = 7900, 6500
    return frame


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: dict

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def facts(self):
        return json.loads(self.headers["Irsr-Frame"])


def ask(port, path, change=None, **headers):
    """Make a request as the page does. A header that is None is left out."""
    headers = {name.replace("_", "-"): v for name, v in {"Irsr_Token": "none", **headers}.items()}
    body = json.dumps(change) if isinstance(change, dict) else change
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as link:
        given = {name: value for name, value in headers.items() if value is not None}
        link.request("GET" if body is None else "POST", path, body, given)
        reply = link.getresponse()
        return Answer(reply.status, reply.read(), dict(reply.headers))


class Served:
    """Gives `frame` again and again while `flowing` is set. `newest` is the last result."""

    def __init__(
        self, upscaler, frame=None, address="0", name="test", calibration=None, fps=10, **options
    ):
        self.frame, self.newest = marked_scene() if frame is None else frame, None
        self.controls = Controls(history=1)  # so that one frame always gives one result
        self.flowing, self._ended = threading.Event(), threading.Event()
        self.flowing.set()
        source = Source(name, self._frames(fps), calibration=calibration)
        self.page = LivePage(address, upscaler, source, self.controls, **options)
        self.port = int(self.page.url.split(":")[2].strip("/"))
        results = stream(upscaler, source, live=True, controls=self.controls)
        self._thread = threading.Thread(target=self._run, args=[results])
        self._thread.start()
        until(lambda: self.newest)

    def _frames(self, fps):
        while not self._ended.wait(1 / fps):
            if self.flowing.is_set():
                yield self.frame

    def _run(self, results):
        for result in results:
            self.page.write(result)
            self.newest = result

    def wait_for_frames(self, count=5):
        """By default, enough that a change has reached the newest."""
        wanted = self.newest.stats.frames + count
        return until(lambda: self.newest.stats.frames >= wanted and self.newest)

    def ask(self, path, change=None, **headers):
        return ask(self.port, path, change, **headers)

    def close(self):
        if not self._ended.is_set():
            self._ended.set()
            self._thread.join()
            self.page.close()


class Link:
    """Forwards a port. A connection that meets a silence stays open, and never speaks again."""

    def __init__(self, port):
        self.is_silent, self.delay, self._target = False, 0, ("127.0.0.1", port)
        self._listener, self._sockets = socket.create_server(("127.0.0.1", 0)), []
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += ends
                threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, viewer, server):
        with suppress(OSError, ValueError):
            while True:
                ready = select.select([viewer, server], [], [])[0][0]
                data = ready.recv(1 << 20)
                if self.is_silent:
                    return
                if not data:
                    viewer.shutdown(socket.SHUT_RDWR)
                    return
                time.sleep(self.delay * (ready is viewer))
                (server if ready is viewer else viewer).sendall(data)

    def close(self):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
