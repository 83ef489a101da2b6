"""Repeat a bundle's checks: checksums, placement on the NPU, and parity with its source model."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from irsr.cli import options

if TYPE_CHECKING:
    from irsr.runtime import Bundle
    from irsr.runtime.bundle.manifest import Check


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", nargs="?", help="a file or a shipped name (default: enhance)")
    parser.add_argument(
        "--backend",
        choices=["onnx", "npu"],
        help="run the self-test on this alone, which needs no compiler",
    )
    parser.add_argument(
        "--size", action="append", help="one of the bundle's; may be repeated (default: all)"
    )
    options.add_cores(parser)
    options.add_simulators_calibration(parser)
    options.add_timeout(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    bundle = options.load_bundle(arguments.bundle)
    if arguments.backend:
        checks, findings = list(_self_tests(bundle, arguments)), []
        passed = all(check.passed for check in checks)
    else:
        from irsr.export import verify

        result = verify(bundle, **options.given(arguments, "size", "timeout", "calibration"))
        checks, findings, passed = result.checks, result.findings, result.passed

    if arguments.json:
        options.print_json({"passed": passed, "checks": checks, "findings": findings})
    else:
        print(f"Against {bundle.manifest.parity.reference}:", *checks, *findings, sep="\n")
        print("passed" if passed else "FAILED")
    return 0 if passed else 1


def _self_tests(bundle: Bundle, arguments: argparse.Namespace) -> Iterator[Check]:
    """Test one size at a time, so that they do not all take memory at once."""
    from irsr.runtime.backends import open_backend
    from irsr.runtime.bundle.selftest import self_test, size_label
    from irsr.runtime.contract import Size

    name, cores = arguments.backend, options.given(arguments, "cores")
    for part in bundle.by_size([Size.parse(size) for size in arguments.size or []]):
        with closing(open_backend(part, name, **cores, for_self_test=True)) as backend:
            check = self_test(part, backend, size_label(bundle, part))
        yield check
