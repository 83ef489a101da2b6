"""Regenerate every figure in docs/performance.md. Run it from the checkout's root:

python -m irsr.benchmarks.figures FRAMES_DIR [options] [--only SECTION ...]
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tabulate import tabulate

from irsr.benchmarks import bursts, peers, plots, reports, single_frame, table5, video
from irsr.benchmarks.ablation import ablation
from irsr.benchmarks.estimator_error import accuracy, fit, read_tables
from irsr.benchmarks.fidelity import dials, fidelity
from irsr.evaluation.report import as_table
from irsr.evaluation.scoring import evaluate
from irsr.runtime import Upscaler

_PAGE, _IMAGES = Path("docs/performance.md"), Path("docs/images")
_SHOWN = (
    "upscale_one or all_host_work or three_cores or mosaic or 12000 or (clean_up_adds and 320x256)"
    " or (1000_files and tiff-160x120) or (many_frames and (map-256x192 or stream-640x480))"
    " or (hand_held_video and stream)"
)


def _table(rows: Iterable[Any], headers: str, *formats: str) -> str:
    return tabulate(rows, headers.split("|"), tablefmt="pipe", floatfmt=formats or "g")


def _routes(results: Iterable[Iterable[Any]]) -> str:
    headers = "Model|Route|Precision|NPU ms (estimated)|dB over bicubic (measured)|Worst frame"
    return _table(results, headers, "", "", "", ".1f", "+.3f", "+.2f")


def _camera(arguments: argparse.Namespace) -> str:
    results = list(peers.on_camera_frames(arguments.frames))
    points = [each[:5] for each in results if each.gain_db > 0]
    (_IMAGES / "peers.png").write_bytes(plots.quality_plot(points))
    scores = single_frame.unsharp_mask(arguments.frames)
    unsharp = "Bicubic and an unsharp mask", "", "", None, *scores
    table = _routes([*results, unsharp])
    return f"{table}\n\n![Quality against estimated time, where it beats bicubic](images/peers.png)"


def _sources(arguments: argparse.Namespace) -> str:
    upscaler = Upscaler(backend="onnx")
    return as_table(evaluate(upscaler.planes, upscaler.contract, arguments.frames), "pipe")


def _piunet_opt(arguments: argparse.Namespace) -> str:
    rows = []
    for precision in ("int8", "fp16"):
        row, result = bursts.piunet_opt(arguments.frames, precision)
        score = result.overall
        gains = score.gain_db, score.worst_gain_db
        npu, *host = (row.figures[f"{x}_ms"].value or 0 for x in ("npu", "prepare", "finish"))
        rows.append((precision, npu, sum(host), *gains, score.coverage[90]))
    curves = {name: score.coverage for name, score in result.sources.items()}
    (_IMAGES / "reliability.png").write_bytes(plots.reliability_plot(curves))
    headers = (
        "Precision|NPU ms (estimated)|Host ms (measured)|dB over bicubic (measured)|Worst burst"
        "|In the 90% interval"
    )
    table = _table(reversed(rows), headers, "", ".1f", ".0f", "+.2f", "+.2f", ".1%")
    return f"{table}\n\n![How often the error lies within each interval](images/reliability.png)"


def _scales(arguments: argparse.Namespace) -> str:
    headers = "Model|Scale|NPU ms (estimated)|Camera, dB|Worst frame|Pooled, dB|Worst frame"
    return _table(single_frame.scales(arguments.frames), headers, "", "", ".1f", *["+.2f"] * 4)


def _alike(arguments: argparse.Namespace) -> str:
    rows = single_frame.trained_alike(arguments.training, arguments.frames)
    return _table(rows, "Model|Camera, dB over bicubic|Pooled", "", "+.2f", "+.2f")


def _dials(arguments: argparse.Namespace) -> str:
    headers = "`--sharpen`|`--denoise`|Edge slope over bicubic's|White noise left|Camera, dB"
    return _table(dials(arguments.frames), headers, "g", "g", ".2f", ".0%", "+.2f")


def _ablation(arguments: argparse.Namespace) -> str:
    headers = "Model|Without|dB over bicubic (measured)|PSNR lost, %|In the paper, %"
    return _table(
        ablation(arguments.training, arguments.frames), headers, "", "", "+.2f", "+.2f", ".2f"
    )


def _sequences(arguments: argparse.Namespace) -> str:
    headers = "Sequence|Burst, dB over bicubic|Its reference alone|In the 90% interval"
    return _table(bursts.sequences(arguments.sequences), headers, "", "+.2f", "+.2f", ".0%")


def _variants(arguments: argparse.Namespace) -> str:
    rows = bursts.small_variants(arguments.training, arguments.frames)
    return _table(rows, "Model|dB gained (measured)|Worst burst", "", "+.2f", "+.2f")


def _video(arguments: argparse.Namespace) -> str:
    headers = "Way|dB over bicubic (measured)|Worst clip"
    gains = _table(video.gains(arguments.frames), headers, "", "+.2f", "+.2f")
    headers = "Check (measured)|`--history 1`|Cleaned up"
    return f"{gains}\n\n" + _table(video.steadiness(arguments.clips), headers, "", ".2f", ".2f")


def _table5(precision: str) -> str:
    bundles = table5.bundles(["eirsr-t-opt"], precision=precision)
    rows = [table5.estimate(bundle, table5.Protocol(seconds=5)) for bundle in bundles]
    return reports.as_text(rows, markdown=True)


def _estimator(arguments: argparse.Namespace) -> str:
    tables = read_tables(arguments.timings)
    costs = _table(fit(tables.values()).items(), "Cost|Microseconds")
    headers = (
        "Network|Precision|Layers|Measured / estimated|The same, left out of the fit"
        "|Median error of a layer, left out"
    )
    return f"{costs}\n\n" + _table(accuracy(tables), headers, "", "", "", ".2f", ".2f", ".0%")


def _suites(_: argparse.Namespace) -> str:
    with tempfile.NamedTemporaryFile(suffix=".json") as results:
        options = "-q", "benchmarks/suites", "-k", _SHOWN, f"--benchmark-json={results.name}"
        subprocess.run([sys.executable, "-m", "pytest", *options])  # a missed target is a result
        benchmarks = json.loads(Path(results.name).read_text())["benchmarks"]
    rows = []
    for each in benchmarks:
        name = each["name"].removeprefix("test_").replace("_", " ").replace("[", ": ").rstrip("]")
        notes = (f"{key}: {str(value).strip('[]')}" for key, value in each["extra_info"].items())
        rows.append((name, each["stats"]["min"], "; ".join(notes)))
    return _table(rows, "Benchmark|Seconds (least)|Result", "", ".3g", "")


SECTIONS: dict[str, Callable[[argparse.Namespace], str]] = {
    "camera": _camera,
    "peers": lambda arguments: _routes(peers.on_pooled_frames(arguments.frames)),
    "sources": _sources,
    "alike": _alike,
    "scales": _scales,
    "dials": _dials,
    "ablation": _ablation,
    "fidelity": lambda arguments: _table(fidelity(arguments.frames), "Check|Measured"),
    "table5-fp16": lambda _: _table5("fp16"),
    "table5-int8": lambda _: _table5("int8"),
    "video": _video,
    "piunet-opt": _piunet_opt,
    "sequences": _sequences,
    "piunet": lambda arguments: _table(bursts.piunet(*arguments.piunet), "Figure|Value"),
    "variants": _variants,
    "estimator": _estimator,
    "suites": _suites,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path, help="frames that no model was trained on")
    parser.add_argument("--timings", type=Path, help="a CSV of per-layer times from boards")
    parser.add_argument("--training", type=Path, help="frames for the short training runs")
    parser.add_argument("--sequences", type=Path, help="a folder of videos, or of frames' folders")
    parser.add_argument("--clips", type=Path, help="TIFFs of video from a fixed camera")
    parser.add_argument("--piunet", type=Path, nargs=2, metavar=("BUNDLE", "PROBA_V_SCENES"))
    parser.add_argument("--only", nargs="+", choices=list(SECTIONS), metavar="SECTION")
    arguments = parser.parse_args()
    needs = {"estimator": "timings", "piunet": "piunet", "sequences": "sequences", "video": "clips"}
    needs |= dict.fromkeys(("variants", "alike", "ablation"), "training")
    for name in arguments.only or SECTIONS:
        if name in needs and not getattr(arguments, needs[name]):
            print(f"{name}: left as it is, for want of --{needs[name]}", file=sys.stderr)
            continue
        text = SECTIONS[name](arguments)
        before, _, after = re.split(rf"<!-- /?{name} -->", _PAGE.read_text())
        _PAGE.write_text(f"{before}<!-- {name} -->\n{text}\n<!-- /{name} -->{after}")
        print(text, end="\n\n")


if __name__ == "__main__":
    main()
