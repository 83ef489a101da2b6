"""Runs on aarch64, for test_real_library.py: what a librknnrt makes of each bundle, as JSON.

    python3 real_library_probe.py BUNDLE...

`IRSR_RKNN_LIBRARY` names the library, and the mock of its driver is preloaded.
"""

import ctypes
import json
import os
import sys
from contextlib import closing
from ctypes import c_int, c_uint8, c_uint32, c_void_p
from pathlib import Path

import numpy as np

from irsr.runtime import Bundle
from irsr.runtime.backends import rknn_api as api
from irsr.runtime.backends import system
from irsr.runtime.backends.native_tensor import NativeTensor
from irsr.runtime.backends.npu import NpuBackend
from irsr.runtime.backends.npu_graph import open_context
from irsr.runtime.bundle import RKNN_ENTRY

FLOAT32, INT8 = 0, 2


class Input(ctypes.Structure):
    _fields_ = (
        ("index", c_uint32),
        ("buffer", c_void_p),
        ("size", c_uint32),
        ("pass_through", c_uint8),
        ("type", c_int),
        ("layout", c_int),
    )


class Output(ctypes.Structure):
    _fields_ = (
        ("want_float", c_uint8),
        ("is_preallocated", c_uint8),
        ("index", c_uint32),
        ("buffer", c_void_p),
        ("size", c_uint32),
    )


def counter(name):
    return c_int.in_dll(ctypes.CDLL(None), f"rknpu_{name}")


def run_on_each_core(bundle):
    inputs = [np.zeros(spec.shape, np.float32) for spec in bundle.manifest.inputs]
    runs = []
    # The mock computes nothing, so no self-test could pass.
    with closing(NpuBackend(bundle, for_self_test=True)) as backend:
        for _ in range(backend.traits.concurrency):
            counter("tasks").value = counter("cores").value = 0
            shapes = [list(output.shape) for output in backend.run(inputs)]
            assert shapes == [spec.shape for spec in bundle.manifest.outputs]
            runs.append({"tasks": counter("tasks").value, "cores": counter("cores").value})
    return runs


def forms(library, context, bundle):
    sides = {api.Query.NATIVE_INPUT: "inputs", api.Query.NATIVE_OUTPUT: "outputs"}
    return [
        [
            NativeTensor(
                library.query(context, side, api.TensorAttributes(index=index)), spec.shape
            )
            for index, spec in enumerate(getattr(bundle.manifest, name))
        ]
        for side, name in sides.items()
    ]


def layouts(library, bundle):
    with open_context(library, bundle.entries[RKNN_ENTRY]) as context:
        inputs, outputs = forms(library, context, bundle)
    described = [form.attributes for form in inputs + outputs]
    return [[a.fmt, a.type, a.dims[: a.n_dims], a.w_stride, a.size_with_stride] for a in described]


def trial_input(rng, form, spec):
    """For INT8, values go past both ends. None is near halfway, where either code would do."""
    if form.attributes.type != INT8:
        return rng.uniform(-2, 2, spec.shape).astype(np.float32)
    codes = rng.integers(-140, 140, spec.shape) + rng.uniform(-0.45, 0.45, spec.shape)
    return ((codes - form.attributes.zp) * form.attributes.scale).astype(np.float32)


def differing(ours, theirs):
    assert np.std(theirs) > 0
    return int(np.count_nonzero(np.abs(np.subtract(ours, theirs)) > 1e-6 * np.abs(theirs)))


def converter_differences(library, bundle):
    """For each tensor, count the values on which the library's converter and ours differ.

    The library's copying calls convert to and from buffers that it gets from the mock.
    """
    rng, manifest = np.random.default_rng(0), bundle.manifest
    with open_context(library, bundle.entries[RKNN_ENTRY]) as context:
        inputs, outputs = forms(library, context, bundle)
        counter("allocations").value = 0
        given = [trial_input(rng, form, spec) for form, spec in zip(inputs, manifest.inputs)]
        last = [np.ascontiguousarray(tensor.transpose(0, 2, 3, 1)) for tensor in given]
        requests = (Input * len(last))(
            *(
                Input(i, x.ctypes.data, x.nbytes, 0, FLOAT32, api.Layout.NHWC)
                for i, x in enumerate(last)
            )
        )
        library.call("rknn_inputs_set", context, len(last), requests)
        library.call("rknn_run", context, None)
        assert counter("allocations").value == len(inputs + outputs)
        handles = (c_int * len(inputs + outputs)).in_dll(ctypes.CDLL(None), "rknpu_handles")

        counts = []
        for form, handle, tensor in zip(inputs, handles, given):
            theirs = np.frombuffer(os.pread(handle, form.size, 0), np.uint8)
            # Decoded again, since what the padding holds does not matter.
            counts.append(differing(form.decode(form.encode(tensor)), form.decode(theirs)))

        # With the top bit of FP16's exponent clear, no value is NaN.
        natives = [rng.integers(0, 256, form.size, np.uint8) & 0xBF for form in outputs]
        for handle, native in zip(handles[len(inputs) :], natives):
            os.pwrite(handle, native, 0)
        results = [np.empty(spec.shape, np.float32) for spec in manifest.outputs]
        requests = (Output * len(results))(
            *(Output(1, 1, i, x.ctypes.data, x.nbytes) for i, x in enumerate(results))
        )
        library.call("rknn_outputs_get", context, len(results), requests, None)
        for form, native, theirs in zip(outputs, natives, results):
            counts.append(differing(form.decode(native), theirs))
    return counts


def main(*paths):
    library, graphs, nice = api.Library(system.find_library()), {}, os.nice(0)
    for path in map(Path, paths):
        for bundle in Bundle.load(path).by_size():
            graphs[f"{path.stem} {bundle.manifest.size}"] = {
                "runs": run_on_each_core(bundle),
                "differences": converter_differences(library, bundle),
                "layouts": layouts(library, bundle),
            }
    print(json.dumps({"graphs": graphs, "change of nice": os.nice(0) - nice}))


if __name__ == "__main__":
    main(*sys.argv[1:])
