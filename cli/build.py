"""Compile a model or an ONNX graph for the RK3588, check it, and write a bundle."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from irsr.cli import options

if TYPE_CHECKING:
    from irsr.runtime.bundle import Manifest


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a name from `irsr models`, or an .onnx file")
    parser.add_argument("-o", "--output", type=Path, help="the bundle (default: MODEL.irsr)")
    parser.add_argument("--scale", type=int, help="default: that of the weights, or 2")
    parser.add_argument(
        "--weights", help="from `irsr train`, or `faithful` (default: those shipped)"
    )
    parser.add_argument("--frames", type=int, help="in a burst, for PIUnet and its variants")
    parser.add_argument(
        "--size",
        action="append",
        help="the input's WIDTHxHEIGHT; may be repeated (default: a graph's own, or 640x512)",
    )
    options.add_compilation(parser)
    parser.add_argument(
        "--max-loss",
        type=float,
        dest="max_loss_db",
        metavar="DB",
        help="fail if the precision costs more PSNR than this (default: 1)",
    )
    parser.add_argument(
        "--allow-cpu-layers",
        action="store_true",
        help="build even if some layers run on the CPU, and report what they cost",
    )
    options.add_overwrite(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from msgspec.structs import asdict

    from irsr.export import build

    output = arguments.output or Path(f"{Path(arguments.model).stem}.irsr")
    names = "size", "scale", "precision", "weights", "calibration", "input_range", "timeout"
    given = options.given(
        arguments, *names, "frames", "max_loss_db", "allow_cpu_layers", "overwrite"
    )
    bundle = build(arguments.model, output, **given)
    if arguments.json:
        options.print_json({"bundle": str(output), **asdict(bundle.manifest)})
    else:
        print(report(bundle.manifest, output))


def report(manifest: Manifest, path: Path) -> str:
    """Lay out what a build found, for people."""
    from tabulate import tabulate

    parity, quality, precision = (
        manifest.parity,
        manifest.parity.quality,
        manifest.precision.upper(),
    )
    assert quality
    findings = [x for each in (manifest, *manifest.other_sizes) for x in each.audit.findings]
    warnings = [each for each in findings if each.level == "warning"]
    rewrites = [f"{each.name} ({len(each.applied)})" for each in manifest.passes if each.applied]
    declined = [f"{at}: {why}" for each in manifest.passes for at, why in each.declined.items()]
    exact, simulated = parity.checks
    # INT8's limit is set from this very error, so it is no verdict.
    baseline = f"simulator: error {simulated.error:.1e}, the baseline that a board is held to"
    model = f"{manifest.model} x{manifest.contract.scale}"
    rows = [
        ("bundle", f"{path}: {model}, {manifest.size}, {precision}"),
        ("passes", ", ".join(rewrites)),
        ("left as is", "\n".join(declined[:4] + ["(--json lists the rest)"] * (len(declined) > 4))),
        ("layers", f"{len(manifest.audit.layers)}, {_on_the_cpu(manifest) or 'all on the NPU'}"),
        ("warnings", f"{len(warnings)}: `irsr audit` explains them" if warnings else ""),
        ("estimated", str(manifest.estimate)),
        (
            f"against {parity.reference}",
            f"{exact}\n{baseline if parity.limits.int8 else simulated}",
        ),
        (
            "quality",
            f"{precision} loses {max(0, quality.loss_db):.3f} dB of float's "
            f"{quality.float_gain_db:+.2f} over bicubic (simulator, on {quality.scored_on})",
        ),
        ("other sizes", "\n".join(map(_other_size, manifest.other_sizes))),
    ]
    return tabulate([row for row in rows if row[1]], tablefmt="plain")


def _on_the_cpu(manifest: Manifest) -> str:
    if not (layers := manifest.audit.cpu_layers):
        return ""
    operators = ", ".join(dict.fromkeys(layer.op for layer in layers))
    milliseconds = sum(layer.estimated_ms for layer in layers)
    return f"with {len(layers)} on the CPU ({operators}): {milliseconds:.2f} ms of the estimate"


def _other_size(manifest: Manifest) -> str:
    return ", ".join(filter(None, [f"{manifest.size}: {manifest.estimate}", _on_the_cpu(manifest)]))
