"""Repeat a bundle's checks: checksums, placement on the NPU, and parity with its source model."""

from __future__ import annotations

import argparse
from contextlib import closing
from dataclasses import asdict

from irsr.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", nargs="?", help="a file or a shipped name (default: enhance)")
    parser.add_argument(
        "--backend",
        choices=["onnx", "npu"],
        help="run the self-test on this alone, which needs no compiler",
    )
    options.add_simulators_calibration(parser)
    options.add_timeout(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    bundle = options.load_bundle(arguments.bundle)
    if arguments.backend:
        from irsr.runtime.backends import open_backend
        from irsr.runtime.selftest import self_test

        with closing(open_backend(bundle, arguments.backend)) as backend:
            checks, findings = [self_test(bundle, arguments.backend, backend)], []
    else:
        from irsr.export import verify

        result = verify(bundle, **options.given(arguments, "timeout", "calibration"))
        checks, findings = result.checks, result.findings

    passed = not findings and all(check.passed for check in checks)
    if arguments.json:
        lists = {"checks": list(map(asdict, checks)), "findings": list(map(asdict, findings))}
        options.print_json({"passed": passed, **lists})
    else:
        print(f"Against {bundle.manifest.parity['reference']}:", *checks, *findings, sep="\n")
        print("passed" if passed else "FAILED")
    return 0 if passed else 1
