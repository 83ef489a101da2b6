"""The stand-in library's arithmetic: onnxruntime, reached over a Unix socket."""

import ctypes
import math
import shutil
import socketserver
import struct
import subprocess
import tempfile
import threading
from functools import lru_cache
from pathlib import Path

import numpy as np

from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.bundle import ONNX_ENTRY, RKNN_ENTRY
from irsr.runtime.bundle.selftest import self_test_inputs

FLOAT16, INT8 = 1, 2


class StandIn:
    """A freshly compiled library, with its own counters and faults, and the server behind it."""

    def __init__(self, compiler="gcc", version="2.5.0"):
        self.folder = Path(tempfile.mkdtemp(prefix="npu-", dir="/tmp"))  # socket paths are short
        self.library = self.folder / "librknnrt.so"
        source = Path(__file__).with_name("librknnrt.c")
        definitions = [f'-DFOLDER="{self.folder}"', f'-DVERSION="{version}"']
        flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-pthread"]
        subprocess.run(
            [compiler, *flags, *definitions, source, "-o", self.library, "-lm"], check=True
        )
        self._server = socketserver.ThreadingUnixStreamServer(str(self.folder / "socket"), Handler)
        self._server.daemon_threads, self._server.models = True, []
        self._server.contexts, self._server.lock = 0, threading.Lock()
        self.on_load(lambda busy: None)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def register(self, bundle):
        """Nothing here can read an .rknn file, so each is known by the bundle that it came in."""
        self._server.models.extend(bundle.by_size())
        return bundle

    def on_load(self, callback):
        """`callback(True)` when a program opens the NPU, and `callback(False)` when it lets go."""
        self._server.callback = callback

    def set(self, **settings):
        for name, value in settings.items():
            (self.folder / name).write_text(str(value))

    def counter(self, name, length=1):
        values = (ctypes.c_int * length).in_dll(ctypes.CDLL(str(self.library)), f"standin_{name}")
        return list(values) if length > 1 else values[0]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        shutil.rmtree(self.folder)


class Model:
    def __init__(self, bundle):
        self.graph, inputs = bundle.entries[ONNX_ENTRY], self_test_inputs(bundle)
        self.input_shapes = tuple(x.shape for x in inputs)
        outputs = self.run(b"".join(x.tobytes() for x in inputs))
        self.counts = len(inputs), len(outputs)
        self.description = b"".join(
            describe(x, bundle.manifest.precision) for x in inputs + outputs
        )

    def run(self, content):
        return computed(self.graph, self.input_shapes, content)


# Every deploy runs the same self-tests, so these caches save the tests minutes.
@lru_cache(16)
def computed(graph, shapes, content):
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = np.split(np.frombuffer(content, np.float32), ends[:-1])
    return session(graph).run([part.reshape(shape) for part, shape in zip(parts, shapes)])


session, MODELS = lru_cache(2)(OnnxBackend), {}


def model_of(bundle):
    key = bundle.entries[RKNN_ENTRY], bundle.entries[ONNX_ENTRY]
    if key not in MODELS:
        MODELS[key] = Model(bundle)
    return MODELS[key]


def describe(tensor, precision):
    if precision != "int8":
        return struct.pack("6if", *tensor.shape, FLOAT16, 0, 1.0)
    low, high = 1.5 * min(tensor.min(), 0), 1.5 * tensor.max()
    scale = (high - low) / 255
    return struct.pack("6if", *tensor.shape, INT8, round(-128 - low / scale), scale)


class Handler(socketserver.StreamRequestHandler):
    def setup(self):
        super().setup()
        self.count(+1)

    def finish(self):
        self.count(-1)
        super().finish()

    def count(self, change):
        with self.server.lock:
            self.server.contexts += change
            self.server.callback(self.server.contexts > 0)

    def handle(self):
        number, size = struct.unpack("2i", self.rfile.read(8))
        if size:
            rknn = self.rfile.read(size)
            known = [bundle.entries[RKNN_ENTRY] for bundle in self.server.models]
            if rknn not in known:
                return
            number = known.index(rknn)
        model = model_of(self.server.models[number])
        self.wfile.write(struct.pack("3i", number, *model.counts) + model.description)
        while self.rfile.peek(1):
            content = self.rfile.read(4 * sum(map(math.prod, model.input_shapes)))
            for output in model.run(content):
                self.wfile.write(output.tobytes())
