"""From a model to a checked bundle: export, rewrite, compile, audit, compare, save."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from irsr.export.any_size import any_size_entries
from irsr.export.auditing import examine
from irsr.export.auditing.compiler_rules import CPU_LAYER
from irsr.export.auditing.finding import Subject
from irsr.export.auditing.other_sizes import with_size_advice
from irsr.export.errors import BuildError
from irsr.export.from_onnx import OwnGraph
from irsr.export.graph import Graph, label
from irsr.export.passes import optimise
from irsr.export.passes.resizes import rewrite_resizes
from irsr.export.quality import DEFAULT_MAX_LOSS_DB, measure_quality
from irsr.export.quantisation import compiler_options
from irsr.export.samples import Samples, scene_mosaic
from irsr.export.simulator import calibration_entries
from irsr.export.source import GivenSize, Source, graph_sizes
from irsr.export.toolkit import DEFAULT_TIMEOUT, Toolkit
from irsr.runtime.arrays import Tensor
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.bundle import ONNX_ENTRY, RKNN_ENTRY, Bundle, Manifest
from irsr.runtime.bundle.manifest import AuditSummary, Check, Parity, TensorSpec
from irsr.runtime.bundle.selftest import (
    frame_test_entries,
    graph_test_entries,
    self_test,
    self_test_error,
)
from irsr.runtime.contract import Size
from irsr.runtime.io.ownership import check_outputs
from irsr.runtime.progress import clock
from irsr.runtime.stages import host_stages
from irsr.runtime.upscaler import upscale

_TOOLS = ("irsr", "onnx", "onnxsim", "onnxruntime", "torch")
# INT8 is judged by the quality that it loses. Its limit is for a board, against the simulator.
_INT8_MARGIN = 1.5
_log = logging.getLogger(__name__)


def build(
    model: str | Path,
    output: str | Path | None = None,
    *,
    size: GivenSize | Sequence[GivenSize] | None = None,
    scale: int | None = None,
    frames: int | None = None,
    precision: str = "fp16",
    weights: str | Path | None = None,
    calibration: str | Path | None = None,
    input_range: tuple[float, float] | None = None,
    max_loss_db: float = DEFAULT_MAX_LOSS_DB,
    allow_cpu_layers: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    overwrite: bool = False,
) -> Bundle:
    """Build a registered model, or an `.onnx` file, for frames of `size` (width, height).

    With a list of sizes, the bundle holds a graph for each, and the first is its main one.
    The bundle is written to `output`, if one is given, only once every check has passed. It
    replaces an earlier bundle, and any other file only with `overwrite`. A layer off the NPU fails
    the build, unless `allow_cpu_layers` is set.
    """
    options = compiler_options(precision)
    source_at = partial(_source, model, scale, frames, weights, input_range)
    if output is not None:
        _check_output(Path(output), [Path(each) for each in (model, weights) if each], overwrite)
    built: list[Bundle] = []
    sizes: Sequence[Size | None] = graph_sizes(size)
    for each in sizes or [None]:
        # Started first, so that the toolkit's slow import overlaps the export.
        with Toolkit(timeout) as toolkit:
            _log.info("exporting %s%s", model, f" at {each}" if len(sizes) > 1 else "")
            with clock("exporting"):
                source = source_at(each)
                samples = Samples.load(Path(calibration) if calibration else None, source.contract)
            if any(other.manifest.padded_size == source.padded_size for other in built):
                _log.info("%s needs no graph of its own: an earlier size pads to the same", each)
                continue
            bundle = _compile(source, samples, precision, options, toolkit, allow_cpu_layers)
            _check_audit(bundle.manifest, source_at)
            bundle.entries.update(_self_test(source))
            if not built:  # one serves every size
                bundle.entries.update(any_size_entries(source, bundle.manifest.contract))
            _log.info("comparing %s, onnxruntime and the simulator", source.reference_name)
            built.append(_compare(bundle, source, samples, toolkit, max_loss_db))
    bundle = Bundle.joined(built)
    if output is not None:
        bundle.save(Path(output))
    return bundle


def _check_output(output: Path, inputs: list[Path], overwrite: bool) -> None:
    if output.suffix != ".irsr" or output.is_dir():
        raise BuildError(f"{output}: the output is a file whose name ends in .irsr")
    check_outputs(inputs, [output], overwrite)


def _source(
    model: str | Path,
    scale: int | None,
    frames: int | None,
    weights: str | Path | None,
    input_range: tuple[float, float] | None,
    size: Size | None,
) -> Source:
    if Path(model).suffix.lower() == ".onnx":
        if weights or frames:
            raise BuildError("--weights and --frames are for registered models, not ONNX graphs")
        return OwnGraph(Path(model), scale, input_range).source(size)
    if Path(model).suffix:
        raise BuildError(f"{model} is no model's name and no .onnx file: give weights as --weights")
    if input_range:
        raise BuildError("--input-range is for ONNX graphs: a registered model knows its own")
    from irsr.export.from_torch import registered_source  # only this route needs torch

    changes = {} if frames is None else {"frames": frames}
    return registered_source(str(model), size, scale, weights, **changes)


def _compile(
    source: Source,
    samples: Samples,
    precision: Any,
    options: dict[str, object],
    toolkit: Toolkit,
    allow_cpu_layers: bool,
) -> Bundle:
    graph, tile = source.graph, source.padded_size
    with clock("rewriting the graph"):
        outcomes, contract = optimise(graph, source.contract)
        inputs = samples.graph_inputs(contract, tile)
    calibration = inputs if precision == "int8" else []

    _log.info("compiling for the RK3588 in %s", precision.upper())
    compiled = toolkit.compile(graph.serialised(), calibration, options)
    subject = Subject(graph, compiled.report, inputs, allow_cpu_layers)
    origins = filter(None, map(subject.origin_of, compiled.report.cpu_layers))
    if (resized := rewrite_resizes(graph, on_cpu=[label(node) for node in origins])).applied:
        outcomes.append(resized)
        compiled = toolkit.compile(graph.serialised(), calibration, options)
    audit = examine(replace(subject, report=compiled.report))

    manifest = Manifest(
        model=source.name,
        contract=contract,
        precision=precision,
        size=source.size,
        padded_size=tile,
        inputs=[TensorSpec(name, list(graph.shape(name))) for name in graph.inputs],
        outputs=[TensorSpec(name, list(graph.shape(name))) for name in graph.outputs],
        tools={"rknn-toolkit2": toolkit.version(), **{name: version(name) for name in _TOOLS}},
        compiler_options=options,
        passes=[each for each in outcomes if each.applied or each.declined],
        audit=AuditSummary(audit.layers, audit.findings),
        estimate=audit.estimate,
        parity=Parity(source.reference_name, host_stages(contract).parity_limits(), [], None),
    )
    entries = {
        ONNX_ENTRY: graph.serialised(),
        RKNN_ENTRY: compiled.rknn,
        **calibration_entries(samples, calibration),
    }
    return Bundle(manifest, entries)


def _check_audit(manifest: Manifest, source_at: Callable[[Size], Source]) -> None:
    def graph_at(size: Size) -> Graph:
        source = source_at(size)
        optimise(source.graph, source.contract)
        return source.graph

    findings = with_size_advice(manifest.audit, manifest.size, graph_at, manifest.precision)
    if errors := [each for each in findings if each.level == "error"]:
        lines = [*map(str, errors)]
        if all(each.rule == CPU_LAYER for each in errors):
            lines.append("--allow-cpu-layers builds it anyway")
        heading = f"{manifest.model} is not fit for the NPU at {manifest.size}:"
        raise BuildError("\n".join([heading, *lines]))


def _self_test(source: Source) -> dict[str, bytes]:
    frame = scene_mosaic(source.padded_size)
    if not source.contract.is_burst:
        answer = upscale(frame, source.contract, source.padded_size, source.reference)
        return frame_test_entries(frame, answer)
    # Never the user's calibration frames, which must not travel with the bundle.
    generated = Samples.load(None, source.contract)
    sample = generated.graph_inputs(source.contract, source.padded_size)[0]
    inputs = [_repeating(tensor) for tensor in sample]
    return graph_test_entries(frame, inputs, [*map(np.asarray, source.reference.run(inputs))])


def _repeating(tensor: Tensor) -> Tensor:
    """A small window over and over, which packs small."""
    rows, columns = tensor.shape[2:]
    window = tensor[..., :40, :64]
    return np.tile(window, (rows // 40 + 1, columns // 64 + 1))[..., :rows, :columns].copy()


def _compare(
    bundle: Bundle, source: Source, samples: Samples, simulator: Toolkit, max_loss_db: float
) -> Bundle:
    manifest, exact = bundle.manifest, OnnxBackend(bundle.entries[ONNX_ENTRY])
    error, limits = self_test_error(bundle, simulator), manifest.parity.limits
    if manifest.precision == "int8":
        limits = structs.replace(limits, int8=_INT8_MARGIN * error)
    checks = [self_test(bundle, exact), Check("simulator", error, limits.int8 or limits.fp16)]
    if failed := [check for check in checks if not check.passed]:
        raise BuildError(
            f"at {source.size}, the graph does not agree with {source.reference_name}. {failed[0]}"
        )

    quality = measure_quality(manifest, samples, exact, simulator)
    if not quality.loss_db <= max_loss_db:
        for_int8 = "build in FP16, give --calibration frames from your camera, or "
        advice = for_int8 if manifest.precision == "int8" else ""
        raise BuildError(
            f"{manifest.precision.upper()} loses {quality.loss_db:.2f} dB on {quality.scored_on} "
            f"({quality.simulator_gain_db:+.2f} dB over bicubic, where float has "
            f"{quality.float_gain_db:+.2f}), "
            f"and the limit is {max_loss_db:g}: {advice}accept it with --max-loss"
        )
    parity = Parity(source.reference_name, limits, checks, quality)
    return replace(bundle, manifest=structs.replace(manifest, parity=parity))
