"""The RK3588's NPU: a context for each core, on shared weights, with buffers allocated once."""

from __future__ import annotations

import ctypes
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from irsr.runtime import system
from irsr.runtime.arrays import Tensor
from irsr.runtime.backends import rknn_api as api
from irsr.runtime.backends.native_tensor import NativeTensor
from irsr.runtime.bundle import RKNN_ENTRY, Bundle, TensorSpec
from irsr.runtime.errors import BackendError

CORES = 3


class NpuBackend:
    any_size = False

    def __init__(self, bundle: Bundle, cores: int = CORES, *, layer_times: bool = False) -> None:
        """`layer_times` slows every run."""
        if cores not in range(1, CORES + 1):
            raise BackendError(f"the NPU has 1 to {CORES} cores to use, not {cores}")
        self.concurrency = cores
        #: If set, it is told each run's seconds on the NPU, and those spent around that.
        self.observer: Callable[[float, float], None] | None = None
        self._model = bundle.entries[RKNN_ENTRY]  # kept, in case the library points into it
        toolkit = bundle.manifest.tools["rknn-toolkit2"]
        self._library = _open_library(toolkit)
        self._changed, self._closed = threading.Condition(), False

        with ExitStack() as stack:
            first = self._initialise(api.COLLECT_LAYER_TIMES if layer_times else 0)
            stack.callback(self._library.call, "rknn_destroy", first)
            versions = self._library.query(first, api.Query.VERSIONS, api.Versions())
            self.versions = {
                "librknnrt": versions.library.decode(),
                "driver": versions.driver.decode(),
            }
            if problem := system.library_problem(self.versions["librknnrt"], toolkit):
                raise BackendError(problem)
            contexts = [first]
            for _ in range(cores - 1):
                contexts.append(api.Context())
                self._library.call("rknn_dup_context", first, contexts[-1])
                stack.callback(self._library.call, "rknn_destroy", contexts[-1])
            self._cores = [
                _Core(self._library, context, number, bundle, stack)
                for number, context in enumerate(contexts)
            ]
            self._idle = list(self._cores)
            # Also when it is dropped unclosed: one for each frame would use up the NPU's memory.
            self._release = weakref.finalize(self, stack.pop_all().close)

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        # Converting happens outside the loan, so that another frame can have the core meanwhile.
        start = time.perf_counter()
        encoded = self._encoded(inputs)
        with self._borrowed() as core:
            results, npu_seconds = core.run(encoded)
        outputs = [form.decode(result) for form, result in zip(core.outputs, results)]
        if self.observer:
            self.observer(npu_seconds, time.perf_counter() - start - npu_seconds)
        return outputs

    def allocated_bytes(self) -> int:
        """The weights once, and each core's feature maps and buffers, by the library's count."""
        with self._borrowed() as core:
            sizes = self._library.query(core.context, api.Query.MEMORY, api.MemorySize())
        buffers = sum(form.size for form in core.inputs + core.outputs)
        return int(sizes.weights + self.concurrency * (sizes.internal + buffers))

    def layer_table(self, inputs: list[Tensor]) -> str:
        """The library's own table of one run. It needs `layer_times`."""
        with self._borrowed() as core:
            core.run(self._encoded(inputs))
            table = self._library.query(core.context, api.Query.LAYER_TIMES, api.LayerTimes())
            return str((table.text or b"").decode(errors="replace"))

    def close(self) -> None:
        """Waits for runs under way: their buffers cannot be freed beneath them."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: len(self._idle) == len(self._cores))
            self._release()

    def _encoded(self, inputs: list[Tensor]) -> list[Tensor]:
        return [form.encode(tensor) for form, tensor in zip(self._cores[0].inputs, inputs)]

    def _initialise(self, flags: int) -> api.Context:
        context = api.Context()
        try:
            self._library.call("rknn_init", context, self._model, len(self._model), flags, None)
        except BackendError as error:
            # The library says the same for no driver as for no permission.
            if cause := system.driver_problem() or system.device_problem():
                raise BackendError(f"cannot open the NPU, because {cause}") from error
            raise
        return context

    @contextmanager
    def _borrowed(self) -> Iterator[_Core]:
        core = None
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._idle or self._closed)
                if self._closed:
                    raise BackendError("the NPU back end has been closed")
                core = self._idle.pop(0)
            yield core
        finally:
            if core:
                with self._changed:
                    self._idle.append(core)
                    self._changed.notify_all()


class _Core:
    def __init__(
        self,
        library: api.Library,
        context: api.Context,
        number: int,
        bundle: Bundle,
        stack: ExitStack,
    ) -> None:
        self._library, self.context = library, context
        library.call("rknn_set_core_mask", context, 1 << number)
        inputs, outputs = bundle.manifest.inputs, bundle.manifest.outputs
        counts = library.query(context, api.Query.TENSOR_COUNTS, api.TensorCounts())
        if (counts.inputs, counts.outputs) != (len(inputs), len(outputs)):
            raise BackendError("the compiled graph's inputs and outputs are not the manifest's")
        self.inputs = self._describe(api.Query.NATIVE_INPUT, inputs)
        self.outputs = self._describe(api.Query.NATIVE_OUTPUT, outputs)
        for form in self.inputs:
            form.attributes.pass_through = 1
        self._input_buffers = [self._bind(form, stack) for form in self.inputs]
        self._output_buffers = [self._bind(form, stack) for form in self.outputs]

    def run(self, inputs: list[Tensor]) -> tuple[list[Tensor], float]:
        for buffer, native in zip(self._input_buffers, inputs):
            buffer[:] = native
        start = time.perf_counter()
        self._library.call("rknn_run", self.context, None)  # it also syncs the buffers' caches
        seconds = time.perf_counter() - start
        return [buffer.copy() for buffer in self._output_buffers], seconds

    def _describe(self, side: api.Query, specs: list[TensorSpec]) -> list[NativeTensor]:
        blanks = [api.TensorAttributes(index=index) for index in range(len(specs))]
        answers = [self._library.query(self.context, side, blank) for blank in blanks]
        return [NativeTensor(answer, spec.shape) for answer, spec in zip(answers, specs)]

    def _bind(self, form: NativeTensor, stack: ExitStack) -> Tensor:
        memory = self._library.allocate(self.context, form.size)
        stack.callback(self._library.call, "rknn_destroy_mem", self.context, memory)
        self._library.call("rknn_set_io_mem", self.context, memory, form.attributes)
        buffer = (ctypes.c_uint8 * form.size).from_address(memory.contents.virt_addr)
        return np.ctypeslib.as_array(buffer)


def _open_library(toolkit: str) -> api.Library:
    path = system.find_library()
    if path is None or not path.is_file():
        raise BackendError(system.driver_problem() or system.library_problem(None, toolkit))
    version = system.library_version(path)
    if version and (problem := system.library_problem(version, toolkit)):
        raise BackendError(problem)
    return api.Library(path)
