"""One compiled graph on the NPU: a context for each core, with buffers allocated once."""

from __future__ import annotations

import ctypes
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from irsr.runtime.arrays import Output, Tensor
from irsr.runtime.backends import rknn_api as api
from irsr.runtime.backends import system
from irsr.runtime.backends.native_tensor import NativeTensor
from irsr.runtime.backends.protocol import Traits
from irsr.runtime.bundle import RKNN_ENTRY, Bundle
from irsr.runtime.bundle.manifest import TensorSpec
from irsr.runtime.errors import BackendError

#: Is told each run's seconds on the NPU, and those spent around that.
Observer = Callable[[float, float], None]


def npu_traits(core_ids: Sequence[int]) -> Traits:
    return Traits("npu", len(core_ids), exact=False, off_host=True)


class NpuGraph:
    """Runs the graph of a bundle's main size. The contexts share its weights."""

    def __init__(
        self, library: api.Library, bundle: Bundle, core_ids: Sequence[int], flags: int = 0
    ) -> None:
        self.traits, self._library = npu_traits(core_ids), library
        self._model = bundle.entries[RKNN_ENTRY]  # kept, in case the library points into it
        self._changed, self._closed = threading.Condition(), False

        with ExitStack() as stack:
            contexts = [stack.enter_context(open_context(library, self._model, flags))]
            for _ in core_ids[1:]:
                contexts.append(api.Context())
                library.create("rknn_dup_context", contexts[0], contexts[-1])
                stack.callback(library.call, "rknn_destroy", contexts[-1])
            self._cores = [
                _Core(library, context, number, bundle, stack)
                for number, context in zip(core_ids, contexts)
            ]
            self._idle = list(self._cores)
            # Also when it is dropped unclosed: one for each frame would use up the NPU's memory.
            self._release = weakref.finalize(self, stack.pop_all().close)

    def run(self, inputs: list[Tensor], observer: Observer | None = None) -> Sequence[Output]:
        """Run on the next idle core, and tell `observer` how long that took."""
        # Convert before taking a core, so that another frame can use it meanwhile.
        start = time.perf_counter()
        encoded = self._encoded(inputs)
        with self._borrowed() as core:
            results, npu_seconds = core.run(encoded)
        outputs = [form.decode(result) for form, result in zip(core.outputs, results)]
        if observer:
            observer(npu_seconds, time.perf_counter() - start - npu_seconds)
        return outputs

    def allocated_bytes(self) -> int:
        """Add up the weights, and each core's feature maps and buffers, as the library counts."""
        with self._borrowed() as core:
            sizes = self._library.query(core.context, api.Query.MEMORY, api.MemorySize())
        buffers = sum(form.size for form in core.inputs + core.outputs)
        return int(sizes.weights + len(self._cores) * (sizes.internal + buffers))

    def layer_table(self, inputs: list[Tensor]) -> str:
        """Return the library's table of one run. It needs the flag `COLLECT_LAYER_TIMES`."""
        with self._borrowed() as core:
            core.run(self._encoded(inputs))
            table = self._library.query(core.context, api.Query.LAYER_TIMES, api.LayerTimes())
            return str((table.text or b"").decode(errors="replace"))

    def close(self) -> None:
        """Free the contexts, once any runs under way have finished with their buffers."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: len(self._idle) == len(self._cores))
            self._release()

    def _encoded(self, inputs: list[Tensor]) -> list[Tensor]:
        return [form.encode(tensor) for form, tensor in zip(self._cores[0].inputs, inputs)]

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


@contextmanager
def open_context(library: api.Library, model: bytes, flags: int = 0) -> Iterator[api.Context]:
    """Load a compiled model, or say why the NPU cannot be reached."""
    context = api.Context()
    try:
        library.create("rknn_init", context, model, len(model), flags, None)
    except BackendError as error:
        # The library says the same for no driver as for no permission.
        if cause := system.driver_problem() or system.device_problem():
            raise BackendError(f"cannot open the NPU, because {cause}") from error
        raise
    try:
        yield context
    finally:
        library.call("rknn_destroy", context)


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
