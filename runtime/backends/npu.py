"""The RK3588's NPU, through librknnrt."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Union

from irsr.runtime.arrays import Output, Tensor
from irsr.runtime.backends import rknn_api as api
from irsr.runtime.backends import system
from irsr.runtime.backends.by_size import BySize
from irsr.runtime.backends.npu_graph import NpuGraph, Observer, npu_traits, open_context
from irsr.runtime.backends.older_library import require_self_test
from irsr.runtime.bundle import RKNN_ENTRY, Bundle
from irsr.runtime.errors import BackendError

CORES = 3
#: How many of the NPU's cores to use, from core 0 up, or the ids of those to use.
Cores = Union[int, Sequence[int]]


class NpuBackend(BySize[NpuGraph]):
    """Runs a bundle on the NPU, with a graph for each of its sizes."""

    def __init__(
        self,
        bundle: Bundle,
        cores: Cores = CORES,
        *,
        layer_times: bool = False,
        for_self_test: bool = False,
    ) -> None:
        """Open the NPU. `layer_times` collects each layer's time, which slows every run.

        A library older than the bundle's compiler must first pass each graph's self-test, unless
        the caller opens it `for_self_test`.
        """
        ids, library = core_ids(cores), _open_library()
        self.observer: Observer | None = None
        self.versions = versions = _versions(library, bundle)
        if problem := system.library_version_problem(versions["librknnrt"]):
            raise BackendError(problem)
        note = system.library_note(versions["librknnrt"], bundle.manifest.tools["rknn-toolkit2"])

        def open_size(sized: Bundle) -> NpuGraph:
            graph = NpuGraph(library, sized, ids, api.COLLECT_LAYER_TIMES if layer_times else 0)
            with ExitStack() as on_failure:
                on_failure.callback(graph.close)
                if note and not for_self_test:
                    require_self_test(sized, graph, f"{versions} {ids}", note)
                on_failure.pop_all()
            return graph

        super().__init__(bundle, open_size, npu_traits(ids))

    def run(self, inputs: list[Tensor]) -> Sequence[Output]:
        return self.backend_for(inputs).run(inputs, self.observer)

    def allocated_bytes(self) -> int:
        """Return the memory of the sizes that have been opened, by the library's count."""
        return sum(graph.allocated_bytes() for graph in self.opened)

    def layer_table(self, inputs: list[Tensor]) -> str:
        """Return the library's own table of one run. It needs `layer_times`."""
        return self.backend_for(inputs).layer_table(inputs)


def core_ids(cores: Cores) -> list[int]:
    """Check a choice of cores, and return their ids."""
    if not isinstance(cores, Sequence):
        if cores not in range(1, CORES + 1):
            raise BackendError(f"the NPU has 1 to {CORES} cores to use, not {cores}")
        return list(range(cores))
    if not cores or len(set(cores) & set(range(CORES))) < len(cores):
        raise BackendError(f"choose from the NPU's cores 0, 1 and 2, each once, not {list(cores)}")
    return sorted(cores)


def _open_library() -> api.Library:
    path = system.find_library()
    if problem := system.library_problem(path):
        raise BackendError(system.driver_problem() or problem)
    assert path
    return api.Library(path)


def _versions(library: api.Library, bundle: Bundle) -> dict[str, str]:
    """Ask with the smallest graph. An NPU that cannot be opened is then found before any frame."""
    model = min((each.entries[RKNN_ENTRY] for each in bundle.by_size()), key=len)
    with open_context(library, model) as context:
        versions = library.query(context, api.Query.VERSIONS, api.Versions())
    return {"librknnrt": versions.library.decode(), "driver": versions.driver.decode()}
